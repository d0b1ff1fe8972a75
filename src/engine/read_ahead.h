#pragma once

#include <cstdint>
#include <mutex>

#include "engine/fill.h"

namespace pqfeed {

/// Keeps storage busy ahead of fills that read forwards, and frees what they have passed. It reads
/// nothing more once it is dropped, and must not outlive its reader or its queue. Thread-safe.
class ReadAhead {
 public:
  /// A position counts samples, from the first that was announced.
  struct Progress {
    /// All before it are complete.
    uint64_t position = 0;
    /// Where the sample at that position lies, or one before it.
    RowPlace next;
    /// How many further ones fills may be at work on.
    uint64_t under_way = 0;
    /// And how many they may be at work on before the next report.
    uint64_t reach = 0;
  };

  /// The fills at a position have that plus this as their priority, which leaves room for jobs that
  /// are more urgent.
  static constexpr uint64_t kFirstPriority = uint64_t{1} << 62;

  virtual ~ReadAhead() = default;

  /// To be called at the start, as the position moves, and when more ids are known. It never waits,
  /// and leaves failures for the fills to meet.
  void Report(const Progress& progress);

 protected:
  /// For one thread at a time.
  virtual void Advance(const Progress& progress) = 0;

 private:
  std::mutex mutex_;
  Progress latest_;
  bool is_new_ = false;
  bool advancing_ = false;
};

}  // namespace pqfeed
