#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "batch/batch_builder.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// A column of some rows. A tensor of one dimension is also a list for each row.
struct ColumnRows {
  ColumnRows(const Batch& batch, size_t column);
  explicit ColumnRows(const TokenLists& lists);

  /// A row's slots at the next depth, in ColumnBuffers' terms. A null row has none.
  Range ItemsOf(size_t row) const {
    if (!view.offsets.empty()) {
      return {static_cast<uint64_t>(view.offsets[0][row]),
              static_cast<uint64_t>(view.offsets[0][row + 1])};
    }
    return {row * row_values, (row + (IsNull(row) ? 0 : 1)) * row_values};
  }
  bool IsNull(size_t row) const { return !view.valid.empty() && view.valid[row] == 0; }
  /// The size of a row's outermost dimension.
  uint64_t LengthOf(size_t row) const { return ItemsOf(row).size() / item_values; }

  ColumnView view;
  /// Of a fixed column.
  uint64_t row_values = 0;
  uint64_t item_values = 1;
};

/// Rows of one source, with the columns that steps are made from.
struct SourceRows {
  size_t source = 0;
  std::shared_ptr<const Batch> batch;
  std::span<const uint64_t> ids;
  std::vector<TokenLists> tokens;
  std::vector<ColumnRows> columns;
};

/// A row of a step; with packing, some of its tokens and their place.
struct RowPick {
  const SourceRows* rows = nullptr;
  size_t row = 0;
  Range tokens;
  uint64_t at = 0;
};

/// Writes steps from rows of the sources of a mix, which must outlive it.
class Composition {
 public:
  virtual ~Composition() = default;

  /// Of the steps. With a tokenizer, its types are known only once it has given values.
  virtual std::shared_ptr<const BatchFormat> format() const = 0;
  /// For one thread at a time.
  virtual std::unique_ptr<SourceRows> Open(size_t source, std::shared_ptr<const Batch> batch) = 0;
  /// What packing or buckets go by. Throws kUsage if the row cannot be delivered.
  virtual uint64_t LengthOf(const SourceRows& rows, size_t row) const = 0;
  /// Fills and seals the batch. Thread-safe.
  virtual void Write(std::span<const RowPick> picks, BatchBuilder& batch) const = 0;
};

// These throw kUsage if the sources' columns do not suit.
std::unique_ptr<Composition> NewRowJoiner(const Mixture& mix, const LoaderOptions& options);
std::unique_ptr<Composition> NewPacker(const Mixture& mix, const LoaderOptions& options);

/// Its index among a source's columns. Throws kUsage, naming those that there are.
size_t ColumnOfSource(const Mixture& mix, size_t source, const std::string& name);
/// The same for one whose rows have a length.
size_t ListColumnOfSource(const Mixture& mix, size_t source, const std::string& name);
/// "sample 7", or "sample 7 of source 1".
std::string NameOfRow(const Mixture& mix, const SourceRows& rows, size_t row);
/// Appends a column of int32 that the loader makes, before any masks of structs.
size_t AddIndexColumn(std::vector<Column>& columns, const std::string& name,
                      std::vector<int64_t> shape);

}  // namespace pqfeed
