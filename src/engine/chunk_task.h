#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "decode/chunk_decoder.h"
#include "engine/task_bytes.h"

namespace pqfeed {

/// Takes chunk decoders through some fields of some runs. In each round it does all that it can,
/// and starts the reads for the rest together. For one thread at a time.
class ChunkTask final : private ChunkInput {
 public:
  /// Where the rows go.
  class Target {
   public:
    virtual bool Wants(size_t /*field*/) const { return true; }
    /// Calls `decode` with the field's output.
    virtual void Write(size_t field,
                       const std::function<void(const ChunkDecoder::Output&)>& decode) = 0;
    /// The group's table must be held until the work is over, to remember that its index is wrong.
    virtual void Distrusts(std::shared_ptr<GroupPages> group) = 0;

   protected:
    ~Target() = default;
  };

  /// All of these must outlive it.
  ChunkTask(PagedState& state, JobQueue& queue, const Reading& reading, Target& target)
      : state_(state),
        queue_(queue),
        reading_(reading),
        target_(target),
        bytes_(state, reading.costs) {}

  /// Does nothing while it is under way.
  void Begin(std::span<const RowRun> runs, Slice fields, uint64_t priority);
  /// True when it is done. Otherwise it has been suspended, and `again` must call this again.
  /// Throws IndexContradicted, and errors that name their place. It then holds nothing.
  bool Run(const JobQueue::Job& again);
  /// The bytes of the pages that it has loaded since this was last asked.
  uint64_t TakeLoadedBytes() { return std::exchange(loaded_bytes_, 0); }

 private:
  /// Some rows of one chunk.
  struct Visit {
    std::shared_ptr<GroupPages> group;
    size_t field = 0;
    RowsLeft rows;
    /// ChunkPages::distrusted, once it has looked.
    std::optional<bool> distrusted;
  };
  struct SlotOfChunk {
    std::shared_ptr<GroupPages> group;
    ChunkPages* chunk = nullptr;
    uint32_t slot = 0;
  };

  void Round();
  void Decode(Visit visit);
  [[noreturn]] void Explain(uint64_t page_offset);
  /// False if it can go on at once.
  bool Suspend(const JobQueue::Job& again);
  void Release();
  bool Ask(ByteRange range, bool essential);
  bool Raise(Grants::Amount wanted, bool essential);
  std::unique_lock<std::mutex> LockChunk();

  bool Have(ByteRange range) override;
  SharedBytes View(ByteRange range) override { return bytes_.View(range); }
  Bytes AtHand(uint64_t offset) override { return bytes_.AtHand(offset).bytes; }
  SharedMemory Allocate(size_t size) override {
    return state_.pool.Take(size, /*huge=*/reading_.values_fit && !reading_.forwards);
  }
  void Copy(ByteRange range, std::byte* out) override { bytes_.Copy(range, out); }
  bool Expect(ByteRange range) override;
  void Forget() override { bytes_.Forget(held_before_visit_); }
  void SetPassingOver(bool passing_over) override { passing_over_ = passing_over; }
  size_t walks() const override { return state_.walks; }
  bool Reserve(uint64_t bytes) override;
  void CountLoad(uint64_t stored_bytes) override;
  void ChargePage(uint64_t bytes) override;
  void ChargeTable(size_t pages) override {
    state_.pages.ChargeTable(*visit_.group, *chunk_, pages);
  }
  DecodedValues RoomForValues() override;
  PageTable& BorrowTable() override;
  void ReturnTable() override { chunk_->mutex.unlock(); }
  Found Find(uint32_t slot) override;
  void Publish(uint32_t slot, const std::shared_ptr<const LoadedPage>& page) override;
  void Drop(uint32_t slot) override { state_.pages.Drop(*chunk_, slot, slot + 1); }

  PagedState& state_;
  JobQueue& queue_;
  const Reading& reading_;
  Target& target_;
  TaskBytes bytes_;
  Grants::Grant grant_;

  bool under_way_ = false;
  uint64_t priority_ = 0;
  Slice fields_;
  /// The runs that it has not come to, and the next field of their first group.
  std::span<const RowRun> runs_;
  size_t next_field_ = 0;
  std::vector<Visit> left_;
  std::vector<SlotOfChunk> walks_;
  /// Started in the last round.
  uint64_t read_bytes_ = 0;
  uint64_t loaded_bytes_ = 0;
  uint64_t hits_ = 0;
  uint64_t misses_ = 0;

  // Of this round: what it has asked for, and what has held it up.
  uint64_t page_bytes_ = 0;
  uint64_t asked_bytes_ = 0;
  bool lacks_bytes_ = false;
  std::optional<Grants::Amount> refused_;
  std::optional<SlotOfChunk> busy_;

  // Of this visit.
  Visit visit_;
  ChunkPages* chunk_ = nullptr;
  std::vector<RowsLeft> rows_left_;
  size_t held_before_visit_ = 0;
  bool passing_over_ = false;
  Reservation page_charge_;
};

}  // namespace pqfeed
