#pragma once

#include <memory>
#include <optional>
#include <span>

#include "scan/byte_source.h"
#include "scan/scan_state.h"

namespace pqfeed {

/// Turns the pages of one column chunk into LoadedPages, and decides how much of each to keep.
/// For one thread.
class PageLoader {
 public:
  /// `runs` is how many separate stretches of the chunk's rows are wanted.
  PageLoader(ScanState& scan, const ScanState::Limits& limits, ByteSource& source, size_t group,
             size_t field, Access access, size_t runs);

  const Chunk& chunk() const { return chunk_; }
  const RowGroup& group() const { return group_; }
  const Field& field() const { return field_; }
  const PageRules& rules() const { return rules_; }

  /// What is read first for a header that begins `within`, along with what probably follows.
  ByteRange HeaderRange(ByteRange within) const;
  PageHeader ReadHeader(ByteRange within);
  /// Only the page's levels are loaded, and its values are fetched as they are wanted.
  bool ReadsInParts(const PageHeader& header) const;
  /// The same, or it is loaded whole once, and later rows fetch their own part again.
  bool ReadsAgain(const PageHeader& header) const;
  /// Whether reading the dictionary again is cheaper than keeping it.
  bool RereadsDictionary(uint64_t bytes) const;

  /// `place` has its header. With `read_whole`, all rows will be decoded at once.
  std::shared_ptr<LoadedPage> LoadData(const PagePlace& place, bool read_whole);
  std::shared_ptr<LoadedPage> LoadDictionary(ByteRange range);
  /// Whether it pays to decode the chunk whole, for rows that will be picked from it later.
  bool MayExpand() const;
  /// From now on, pages are loaded only to be expanded.
  void BeginExpanding() { expanding_ = true; }

 private:
  bool KeepsForLong() const { return access_ == Access::kRandom && !long_rows_; }
  /// If it sets `page.split`, it returns the body as stored.
  SharedBytes LoadBody(ByteRange range, const PageHeader& header, bool to_keep, LoadedPage& page);
  SharedBytes LoadLevels(ByteRange range, const PageHeader& header);
  Route RouteOf(const PageHeader& header, const LoadedPage& page) const;

  ScanState& scan_;
  const ScanState::Limits& limits_;
  ByteSource& source_;
  const Chunk chunk_;
  const RowGroup& group_;
  const Field& field_;
  const PageRules rules_;
  const bool has_strip_;
  const Access access_;
  const size_t runs_;
  /// A row is worth a read of its own.
  const bool long_rows_;
  bool expanding_ = false;
};

}  // namespace pqfeed
