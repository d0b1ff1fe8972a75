#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "decode/page_decoder.h"
#include "decode/row_copy.h"

namespace pqfeed {

/// Rows of one chunk that are yet to be decoded.
struct RowsLeft {
  std::span<const RowRun> runs;
  /// Where the first run goes on, if it has begun: the page, and how the one before ended.
  std::optional<uint32_t> page;
  uint64_t carry = 0;
};

/// Decodes some rows of one column chunk, as far as its input lets it. It does no I/O, and never
/// waits: it asks for all that it lacks, and says which rows that leaves. For one thread and one
/// go.
class ChunkDecoder {
 public:
  using Visit = std::function<void(const PagePlace&, const LoadedPage&)>;

  /// Where the rows go.
  struct Output {
    /// Null if the pages are only to be loaded.
    ColumnWriter* writer = nullptr;
    DecodingTally* decodings = nullptr;
    /// If set, it is shown each page, and no dictionary is loaded.
    const Visit* visit = nullptr;
  };

  /// With `read_through`, someone reads the chunk from its first row to its last, and so meets any
  /// damage to its totals.
  ChunkDecoder(const ChunkOfGroup& of, const Reading& reading, bool read_through, ChunkInput& input,
               const Output& output, const RowsLeft& rows);

  /// Appends what it could not do yet.
  void Decode(std::vector<RowsLeft>& left);
  /// Of the page that it was last busy with, for messages.
  uint64_t page_offset() const { return page_offset_; }

 private:
  class Claim;
  using Page = std::shared_ptr<const LoadedPage>;

  template <typename Use>
  auto WithTable(const Use& use);

  /// Places the pages of all wanted rows.
  bool Locate();
  bool Satisfy(const PageTable::Need& need);
  /// Asks for the headers after this one side by side, or for all bytes if that is quicker.
  void ExpectLaterHeaders(ByteRange rest);
  /// Whether a page whose rows are not counted yet is probably wanted, and so best loaded whole.
  bool WantsAllOf(const PagePlace& place, bool passes_over) const;
  bool LoadUncounted(const PagePlace& uncounted);

  bool Reserve(uint64_t page_bytes);
  Page WithoutSpareBody(const PagePlace& place, std::shared_ptr<LoadedPage> page);
  Page LoadPage(PagePlace& place, std::span<const RowRun> runs, bool only_use);
  bool LoadDictionary();
  /// Null unless it is done.
  Page DecodePage(PagePlace& place, std::span<const RowRun> runs, std::optional<uint64_t> carry);
  bool Write(const PagePlace& place, const LoadedPage& page, std::span<const RowRun> runs);
  bool IsWorthKeeping(const PagePlace& place, const LoadedPage& page) const;
  /// The page after this one, if it has rows before `end_row`.
  std::optional<PagePlace> PageAfter(const PagePlace& place, const LoadedPage& page,
                                     uint64_t end_row);
  void ExpectRest(const PagePlace& place, const RowRun& run);

  const ChunkOfGroup& of_;
  const Reading& reading_;
  const bool read_through_;
  ChunkInput& input_;
  const Output output_;
  const RowsLeft rows_;
  PageDecoder pages_;
  uint64_t end_row_ = 0;
  Page dictionary_;
  /// What the page in use takes.
  uint64_t page_bytes_ = 0;
  /// Another decoder is loading the first page that is not counted.
  bool opened_elsewhere_ = false;
  /// The body of a page that was just loaded, and is kept without it.
  std::optional<SharedBytes> fresh_body_;
  uint64_t page_offset_;
};

/// For a field that the runs' file has as a constant.
void WriteConstants(const Leaf& leaf, std::span<const RowRun> runs,
                    const ChunkDecoder::Output& output);

}  // namespace pqfeed
