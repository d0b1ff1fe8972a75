#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "plan/cursor.h"

namespace pqfeed {

class Loop;

/// Which epoch a loader's next loop takes, and which position it reports, for a loader that is
/// simply looped over again and again. It does no I/O. It and its loops are for one thread at a
/// time.
///
/// Each loop is a new epoch, even if the one before was left early, unless SetEpoch or Load says
/// otherwise. A loop that is dropped after one batch was only a look, and leaves no trace.
class Progress {
 public:
  explicit Progress(uint64_t epoch = 1) : next_epoch_(epoch) {}

  /// A loaded state of this epoch keeps its place, and so does a loop that is in the midst of it.
  void SetEpoch(uint64_t epoch);
  /// The next loop goes on from here, or is the following epoch if nothing is left of this one.
  void Load(const LoaderState& saved, bool epoch_is_over);

  uint64_t next_epoch() const { return next_epoch_; }
  /// SetEpoch chose it.
  bool is_chosen() const { return chosen_; }
  /// What the next loop goes on from. Empty if it begins its epoch.
  std::optional<LoaderState> to_resume() const;
  /// A state that was loaded and that no loop has used, even one with nothing left.
  const std::optional<LoaderState>& loaded() const { return loaded_; }

  /// The epoch that is under way, or between loops the next.
  uint64_t epoch() const;
  /// Whether a loop that has delivered more than a look is alive and has not ended.
  bool is_under_way() const;
  /// The place after the last batch delivered. Empty at the start of next_epoch().
  std::optional<LoaderState> position() const;

 private:
  friend class Loop;

  void Follow(const Loop& loop);
  void Forget(const Loop& loop);

  uint64_t next_epoch_;
  bool chosen_ = false;
  std::optional<LoaderState> loaded_;
  /// How often Load, either of Load and SetEpoch, and a Loop's constructor have been called.
  uint64_t loads_ = 0;
  uint64_t choices_ = 0;
  uint64_t loops_ = 0;

  /// The last loop to deliver more than a look, while it lives, and where it was then.
  const Loop* followed_ = nullptr;
  std::optional<LoaderState> reached_;
  /// The living loops that have since delivered no more than a look, the latest last.
  std::vector<const Loop*> looks_;
};

/// One loop over a loader, which reports to its Progress.
class Loop {
 public:
  /// Starts at `start`. Up to `look_steps` make one batch in the consumer's eyes.
  Loop(std::shared_ptr<Progress> progress, const Cursor& start, uint64_t look_steps);
  ~Loop() { progress_->Forget(*this); }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  const Cursor& cursor() const { return cursor_; }
  /// It has delivered nothing, and a loop made now would be meant in its place: another epoch has
  /// been chosen for it, or another loop has taken its epoch.
  bool is_outdated() const;

  /// The cursor's batch has been delivered.
  void Advance();
  /// See Cursor::Learn. The bookmark is kept until the loop has come as far.
  void Learn(Bookmark bookmark, std::optional<uint64_t> steps);
  /// So many of the rank's steps have been delivered since the start, by whichever processes.
  void SetDelivered(uint64_t steps);
  void Finish();

 private:
  friend class Progress;

  bool is_look() const { return delivered_ <= look_steps_ && !cursor_.finished(); }

  const std::shared_ptr<Progress> progress_;
  Cursor cursor_;
  const uint64_t first_step_;
  const uint64_t look_steps_;
  uint64_t delivered_ = 0;
  Bookmark learnt_;
  /// The progress's counts when it was made.
  const uint64_t loads_;
  const uint64_t choices_;
  const uint64_t number_;
};

}  // namespace pqfeed
