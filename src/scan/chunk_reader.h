#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "scan/page_loader.h"

namespace pqfeed {

/// A page has contradicted the page index, which is now forgotten. The task must start again.
struct IndexContradicted {};

/// Reads some rows of one column chunk. For one thread, and for one go.
class ChunkReader {
 public:
  /// What all of a task's chunks have in common.
  struct Context {
    ScanState& scan;
    const ScanState::Limits& limits;
    ByteSource& source;
    Access access;
  };

  /// `runs` are in one row group, and under random access they ascend.
  ChunkReader(const Context& context, GroupTables& tables, size_t field,
              std::span<const RowRun> runs);

  /// Goes as far as it can without starting a read, and adds what it will need next to `wanted`.
  /// Returns true if that is all. It only saves Read from waiting for one read after another.
  bool Prepare(std::vector<ByteRange>& wanted);
  void Read(ColumnWriter& out, RouteTally& routes);
  /// Puts the dictionary and every page into the cache, unless a task has come to the chunk.
  /// After a failure it leaves nothing there, and the task meets the same failure.
  void DecodeAhead();

  /// Shows `visit` every page, for describing the chunk.
  void Survey(const std::function<void(const PagePlace&, const LoadedPage&)>& visit);
  ByteRange dictionary_range();

 private:
  class PageValues;

  /// Says where, if `work` fails.
  template <typename Work>
  auto Explaining(const Work& work);
  /// Places the pages of the rows before `end_row`. With `wanted`, it returns false rather than
  /// start a read.
  bool Locate(uint64_t end_row, std::vector<ByteRange>* wanted = nullptr);
  bool Satisfy(const PageTable::Need& need, std::vector<ByteRange>* wanted);
  /// Up to a request's end, if the pages are too many and too small for a request per header.
  std::optional<ByteRange> SmallPagesFrom(ByteRange within);
  /// If the header that begins `within` is not on its way, adds it and those that probably follow.
  bool WantsHeaders(ByteRange within, std::vector<ByteRange>& wanted);
  void ChargeTable(size_t pages);
  /// Throws IndexContradicted if the table has started again since this reader last looked.
  std::unique_lock<std::mutex> LockTable();
  PagePlace PageOf(uint64_t row);
  /// The page after this one, if it has rows before `end_row`.
  std::optional<PagePlace> PageAfter(const PagePlace& page, uint64_t end_row);
  bool PreparePage(PagePlace& place, uint64_t begin, uint64_t end, std::vector<ByteRange>& wanted);

  void RequireHeader(PagePlace& place);
  template <typename Loading>
  std::shared_ptr<LoadedPage> Cached(uint64_t key, const Loading& load);
  std::shared_ptr<LoadedPage> Load(PagePlace& place, bool whole);
  std::shared_ptr<LoadedPage> Open(PagePlace& place, bool whole);
  void RequireDictionary(const LoadedPage& page, bool only_user);
  void AwaitDecodeAhead();
  /// Notes which pages the runs begin in; they must have been placed. Once those hold half of the
  /// chunk's rows, expanding it at most doubles what is read.
  bool IsDueToExpand();
  /// Null if the rows are to be read page by page.
  std::shared_ptr<const ExpandedChunk> Expanded(const ColumnWriter& out);
  std::shared_ptr<LoadedPage> Expand(const ColumnWriter& out);
  void ReadPages(ColumnWriter& out, RouteTally& routes);
  PageToCopy ToCopy(const PagePlace& place, const LoadedPage& page, PageValues& values);

  ScanState& scan_;
  const Context& context_;
  GroupTables& tables_;
  GroupTables::OfChunk& shared_;
  const size_t field_;
  const std::span<const RowRun> runs_;
  PageLoader loader_;
  /// Someone reads the chunk in order to its end, and so meets any damage to its totals.
  const bool in_order_;
  std::optional<uint64_t> key_;
  std::shared_ptr<LoadedPage> dictionary_;
  /// For messages.
  uint64_t page_offset_;
};

}  // namespace pqfeed
