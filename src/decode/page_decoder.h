#pragma once

#include <memory>
#include <optional>

#include "base/storage_costs.h"
#include "decode/chunk_input.h"

namespace pqfeed {

/// How a batch reads.
struct Reading {
  StorageCosts costs;
  bool verify_checksums = true;
  /// It goes forwards, and a page is let go of soon. Otherwise pages are kept for later batches.
  bool forwards = false;
  /// The user asked for a cache.
  bool keeps_pages = false;
  /// All of the dataset's pages fit in memory.
  bool pages_fit = false;
  /// And their decoded values beside them.
  bool values_fit = false;
  /// For a window, as in Windows.
  uint64_t rows_together = 0;
  double density = 0;

  bool drops_pages() const { return forwards && !keeps_pages; }
};

/// One field of one row group.
struct ChunkOfGroup {
  Chunk chunk;
  const RowGroup& group;
  const Field& field;
  const Leaf& leaf;
};

/// Turns the pages of one column chunk into LoadedPages, and decides how much of each to keep.
/// Where the input says no, it returns nothing. For one thread.
class PageDecoder {
 public:
  /// `runs` is how many separate stretches of the chunk's rows are wanted.
  PageDecoder(const ChunkOfGroup& of, const Reading& reading, ChunkInput& input, size_t runs);

  const PageRules& rules() const { return rules_; }

  /// What is read first for a header that begins `within`, along with what probably follows.
  ByteRange HeaderRange(ByteRange within) const;
  std::optional<PageHeader> ReadHeader(ByteRange within);
  /// Only the page's levels are loaded, and its values are fetched as they are wanted.
  bool ReadsInParts(const PageHeader& header) const;
  /// The same, or it is loaded whole once, and later rows fetch their own part again.
  bool ReadsAgain(const PageHeader& header) const;
  /// Whether reading the dictionary again is cheaper than keeping it.
  bool RereadsDictionary(uint64_t bytes) const;
  /// The memory that loading a page takes.
  uint64_t BytesToLoad(const PageHeader& header) const;

  // A place has its header.

  /// Reads no more than the page's repetition levels.
  std::optional<RowCount> CountRowsAtStart(const PagePlace& place);
  /// A page with its body, or with as much as ReadsInParts needs, for the next two.
  std::shared_ptr<LoadedPage> LoadBody(const PagePlace& place);
  RowCount CountRowsIn(const PagePlace& place, const LoadedPage& page);
  /// With `read_whole`, all rows will be decoded at once.
  void Open(const PagePlace& place, bool read_whole, LoadedPage& page);

  std::shared_ptr<LoadedPage> LoadDictionary(ByteRange range, const PageHeader& header);

 private:
  bool KeepsForLong() const { return !reading_.forwards && !long_rows_; }
  Charge ChargeTo(LoadedPage& page);
  std::shared_ptr<LoadedPage> LoadWhole(ByteRange range, const PageHeader& header, bool own);
  RowCount Count(const Nesting& nesting, const PageHeader& header, Bytes start);
  Decoding DecodingOf(const PageHeader& header, const LoadedPage& page) const;

  const ChunkOfGroup& of_;
  const Reading& reading_;
  ChunkInput& input_;
  const PageRules rules_;
  const size_t runs_;
  /// A row is worth a read of its own.
  const bool long_rows_;
};

}  // namespace pqfeed
