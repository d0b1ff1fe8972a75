#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "batch/composition.h"
#include "batch/with_width.h"

namespace pqfeed {

namespace {

bool IsFlatList(const Column& column) {
  return !column.is_bytes() && column.shape.size() + column.ragged_depth == 1;
}

/// Widens `joined` so that it can hold the rows of `other` too. False if it cannot.
bool WidenColumn(Column& joined, const Column& other) {
  if (joined.dtype != other.dtype || joined.temporal != other.temporal ||
      joined.class_names != other.class_names) {
    return false;
  }
  if (joined.shape != other.shape || joined.ragged_depth != other.ragged_depth) {
    if (!IsFlatList(joined) || !IsFlatList(other)) {
      return false;
    }
    joined.shape.clear();
    joined.ragged_depth = 1;
  }
  joined.nullable |= other.nullable;
  joined.nullable_items.resize(std::max(joined.nullable_items.size(), other.nullable_items.size()));
  for (size_t level = 0; level < other.nullable_items.size(); ++level) {
    joined.nullable_items[level] = joined.nullable_items[level] || other.nullable_items[level];
  }
  return true;
}

void CopyMask(const ColumnView& from, size_t depth, Range slots, ColumnBuffers& out, uint64_t at,
              const Charge& charge) {
  if (depth <= from.item_valid.size()) {
    if (const auto mask = depth == 0 ? from.valid : from.item_valid[depth - 1];
        !mask.empty() && slots.size() > 0) {
      std::copy_n(mask.data() + slots.begin, slots.size(), out.RequireMask(depth, charge) + at);
    }
  }
}

void JoinFixed(std::span<const RowPick> picks, size_t column, uint64_t row_values,
               ColumnBuffers& out, const Charge& charge) {
  WithWidth(row_values * out.width(), [&](auto bytes) {
    for (size_t at = 0; at < picks.size() && bytes > 0; ++at) {
      const ColumnView& from = picks[at].rows->columns[column].view;
      const size_t row = picks[at].row;
      std::memcpy(out.values() + at * bytes, from.values.data() + row * bytes, bytes);
      if (!from.valid.empty() || !from.item_valid.empty()) {
        CopyMask(from, 0, {row, row + 1}, out, at, charge);
        CopyMask(from, 1, {row * row_values, (row + 1) * row_values}, out, at * row_values, charge);
      }
    }
  });
}

/// A depth at a time, so that each is sized before it is written.
void JoinVariable(std::span<const RowPick> picks, size_t column, ColumnBuffers& out,
                  const Charge& charge) {
  std::vector<Range> slots;
  slots.reserve(picks.size());
  for (const RowPick& pick : picks) {
    slots.push_back({pick.row, pick.row + 1});
  }
  for (size_t depth = 0; depth <= out.levels(); ++depth) {
    uint64_t at = 0;
    uint64_t items = 0;
    for (size_t index = 0; index < picks.size(); ++index) {
      const ColumnRows& from = picks[index].rows->columns[column];
      const Range own = slots[index];
      CopyMask(from.view, depth, own, out, at, charge);
      if (depth == out.levels()) {
        std::ranges::copy(
            from.view.values.subspan(own.begin * out.width(), own.size() * out.width()),
            out.values() + at * out.width());
      } else if (depth == 0) {
        slots[index] = from.ItemsOf(own.begin);
        out.offsets(0)[at + 1] = static_cast<int64_t>(slots[index].size());
      } else {
        const int64_t* offsets = from.view.offsets[depth].data() + own.begin;
        std::transform(offsets + 1, offsets + 1 + own.size(), offsets, out.offsets(depth) + at + 1,
                       std::minus());
        slots[index] = {static_cast<uint64_t>(offsets[0]),
                        static_cast<uint64_t>(offsets[own.size()])};
      }
      at += own.size();
      items += slots[index].size();
    }
    if (depth < out.levels()) {
      out.Resize(depth + 1, items, charge);
    }
  }
}

/// Whole rows, with all their columns.
class RowJoiner final : public Composition {
 public:
  RowJoiner(const Mixture& mix, const LoaderOptions& options)
      : mix_(mix), bucket_(options.bucket), indices_(mix.sources.size()) {
    BatchFormat format;
    std::optional<size_t> first;
    for (size_t source = 0; source < mix.sources.size(); ++source) {
      if (mix.sources[source].weight > 0) {
        const DatasetInfo& dataset = mix.sources[source].reader->dataset();
        format.columns = first ? format.columns : dataset.columns;
        first = first.value_or(source);
        Join(format.columns, *first, source);
        format.sample_bytes = std::max(format.sample_bytes, dataset.sample_bytes);
      }
    }
    if (bucket_ && first) {
      measured_ = ListColumnOfSource(mix, *first, bucket_->column);
    }
    if (!mix.source_column.empty()) {
      source_column_ = AddIndexColumn(format.columns, mix.source_column, {});
    }
    format_ = std::make_shared<BatchFormat>(format.Gathered());
  }

  std::shared_ptr<const BatchFormat> format() const override { return format_; }

  std::unique_ptr<SourceRows> Open(size_t source, std::shared_ptr<const Batch> batch) override {
    auto rows = std::make_unique<SourceRows>(SourceRows{.source = source, .ids = batch->ids()});
    for (const size_t index : indices_[source]) {
      rows->columns.emplace_back(*batch, index);
    }
    rows->batch = std::move(batch);
    return rows;
  }

  uint64_t LengthOf(const SourceRows& rows, size_t row) const override {
    if (!bucket_) {
      return 0;
    }
    const uint64_t length = rows.columns[measured_].LengthOf(row);
    if (length > bucket_->max_tokens) {
      Fail(ErrorKind::kUsage, NameOfRow(mix_, rows, row), " has ", length, " values in column '",
           bucket_->column, "', which is more than max_tokens, ", bucket_->max_tokens,
           "; raise that, or leave such rows out with a filter or a view");
    }
    return length;
  }

  void Write(std::span<const RowPick> picks, BatchBuilder& batch) const override {
    batch.Begin(picks.size());
    std::ranges::transform(picks, batch.RoomForIds().begin(),
                           [](const RowPick& pick) { return pick.rows->ids[pick.row]; });
    batch.BeginPart(picks.size());
    for (size_t index = 0; index < format_->columns.size(); ++index) {
      const Column& column = format_->columns[index];
      const size_t from = index < source_column_ ? index : index - 1;
      ColumnBuffers& out = batch.OfColumn(index);
      if (index == source_column_) {
        std::ranges::transform(
            picks, reinterpret_cast<int32_t*>(out.values()),
            [](const RowPick& pick) { return static_cast<int32_t>(pick.rows->source); });
      } else if (column.is_fixed()) {
        JoinFixed(picks, from, column.row_values(), out, batch.charge());
      } else {
        JoinVariable(picks, from, out, batch.charge());
      }
    }
    batch.EndPart();
    batch.Seal();
  }

 private:
  void Join(std::vector<Column>& joined, size_t first, size_t source) {
    const std::vector<Column>& columns = mix_.sources[source].reader->dataset().columns;
    const auto find = [](const std::vector<Column>& among, const Column& wanted, size_t has,
                         size_t lacks) {
      const auto found = std::ranges::find_if(among, [&](const Column& column) {
        return column.name == wanted.name && column.masks_struct == wanted.masks_struct;
      });
      if (found == among.end()) {
        Fail(ErrorKind::kUsage, "source ", has, " has ",
             wanted.masks_struct ? "null structs in " : "", "the column '", wanted.name,
             "', and source ", lacks, " has not; open the sources of a mix with the same columns");
      }
      return static_cast<size_t>(found - among.begin());
    };
    for (const Column& column : columns) {
      find(joined, column, source, first);
    }
    for (Column& column : joined) {
      const Column& own =
          columns[indices_[source].emplace_back(find(columns, column, first, source))];
      if (!WidenColumn(column, own)) {
        Fail(ErrorKind::kUsage, "column '", own.name, "' is ", column.TypeName(), " in source ",
             first, " and ", own.TypeName(), " in source ", source,
             column.TypeName() == own.TypeName() ? ", with another meaning; leave it out"
                                                 : "; cast them to one type");
      }
    }
  }

  const Mixture& mix_;
  const std::optional<BucketOptions> bucket_;
  /// By source, where it has each column.
  std::vector<std::vector<size_t>> indices_;
  size_t measured_ = 0;
  size_t source_column_ = SIZE_MAX;
  std::shared_ptr<const BatchFormat> format_;
};

}  // namespace

std::unique_ptr<Composition> NewRowJoiner(const Mixture& mix, const LoaderOptions& options) {
  return std::make_unique<RowJoiner>(mix, options);
}

}  // namespace pqfeed
