#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/fill.h"
#include "engine/paged_state.h"

namespace pqfeed {

/// How one task gets bytes, from one file at a time. It works in rounds: what it lacks in one is
/// read for the next. Bytes that the system has cached are mapped or read at once. For one thread
/// at a time.
class TaskBytes {
 public:
  enum class State {
    kHere,
    kComing,
    /// Nobody has started a read of it.
    kAbsent,
  };

  TaskBytes(PagedState& state, const StorageCosts& costs) : state_(state), costs_(costs) {}

  /// What later calls are about. Unless its reads are `provided_for`, the first looks whether the
  /// system has cached this row.
  void Use(size_t group, uint64_t row, bool provided_for);
  File& file();

  /// Holds the reads that it finds, until Forget or the end of the next round.
  State Look(ByteRange range);
  /// Has an absent range read when the round ends. If it is `alone`, that starts no larger request.
  void Want(ByteRange range, bool alone) { wanted_.push_back({file_index_, alone, range}); }
  // These two take a range that is here.
  SharedBytes View(ByteRange range);
  void Copy(ByteRange range, std::byte* out);
  SharedBytes AtHand(uint64_t offset) const;

  size_t held() const { return held_.size(); }
  /// Lets go of all reads but the first `held` of this round.
  void Forget(size_t held) { held_.resize(held); }
  void ForgetViews() { at_hand_.clear(); }

  /// Starts what is wanted, and returns the reads that the next round waits for.
  std::vector<std::shared_ptr<IoScheduler::Transfer>> EndRound();
  /// Lets go of everything.
  void Clear();

 private:
  struct Wanted {
    size_t file = 0;
    bool alone = false;
    ByteRange range;
  };

  /// Into `found_`. False unless they cover it.
  bool FindEarlier(ByteRange range);
  std::optional<SharedBytes> Map(ByteRange range);
  SharedBytes Load(ByteRange range);
  /// Calls `take` with each part of a range that is here.
  template <typename Take>
  void ForEachPart(ByteRange range, const Take& take);

  PagedState& state_;
  const StorageCosts& costs_;
  size_t file_index_ = 0;
  std::optional<RowPlace> place_;
  std::optional<bool> is_cached_;
  std::shared_ptr<File> file_;
  std::optional<bool> may_map_;
  std::vector<std::pair<uint64_t, SharedBytes>> at_hand_;

  /// Those of the last round, by file and offset; those of this round; and those of the last Look.
  std::vector<IoScheduler::Read> earlier_;
  std::vector<IoScheduler::Read> held_;
  std::vector<IoScheduler::Read> found_;
  std::vector<Wanted> wanted_;
};

}  // namespace pqfeed
