#pragma once

#include <memory>

#include "decode/loaded_page.h"
#include "decode/page_table.h"
#include "format/page_reader.h"

namespace pqfeed {

/// All that a ChunkDecoder is given: bytes, memory, and what other decoders of its chunk have done.
/// No call waits. Where one says no, the decoder leaves those rows, and is run on them again later.
class ChunkInput : public PageBytes {
 public:
  /// A data page's slot is kFirstPage plus its number. kWalk holds nothing, and is claimed by
  /// whoever is finding the pages.
  static constexpr uint32_t kWalk = 0;
  static constexpr uint32_t kDictionary = 1;
  static constexpr uint32_t kFirstPage = 2;

  /// Into a batch, once Have has said yes.
  virtual void Copy(ByteRange range, std::byte* out) = 0;
  /// Asks for a range that will probably be needed. False if there is no room for more.
  virtual bool Expect(ByteRange range) = 0;
  /// The ranges that Have has said yes to will not be needed again.
  virtual void Forget() = 0;
  /// While it is set, small reads are for headers far from the rows that are being read.
  virtual void SetPassingOver(bool passing_over) = 0;
  /// How many chunks' pages are being found at once.
  virtual size_t walks() const = 0;

  /// Whether it may use this much memory in all, until it asks again.
  virtual bool Reserve(uint64_t bytes) = 0;
  /// A page is being loaded, of which so many bytes are read.
  virtual void CountLoad(uint64_t stored_bytes) = 0;
  /// For the tables of the page that is being loaded.
  virtual void ChargePage(uint64_t bytes) = 0;
  virtual void ChargeTable(size_t pages) = 0;

  struct DecodedValues {
    /// From the value of the group's first row on. Empty if there is no room for them now.
    SharedMemory memory;
    size_t stride = 0;
  };
  /// Where the chunk's scalars can be kept, as in FieldPlace.
  virtual DecodedValues RoomForValues() = 0;

  /// The chunk's table is this decoder's until it is given back.
  virtual PageTable& BorrowTable() = 0;
  virtual void ReturnTable() = 0;

  struct Found {
    std::shared_ptr<const LoadedPage> page;
    /// It is for this decoder to load. If neither is set, another is loading it.
    bool claimed = false;
  };
  virtual Found Find(uint32_t slot) = 0;
  /// Ends a claim. The page may be null.
  virtual void Publish(uint32_t slot, const std::shared_ptr<const LoadedPage>& page) = 0;
  /// Nobody will want it again.
  virtual void Drop(uint32_t slot) = 0;

 protected:
  ~ChunkInput() = default;
};

}  // namespace pqfeed
