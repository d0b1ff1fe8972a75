#pragma once

#include <cstdint>
#include <ctime>

namespace pqfeed {

inline uint64_t ReadClock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
}

inline uint64_t NowNanoseconds() { return ReadClock(CLOCK_MONOTONIC); }
inline uint64_t ThreadCpuNanoseconds() { return ReadClock(CLOCK_THREAD_CPUTIME_ID); }
inline uint64_t ProcessCpuNanoseconds() { return ReadClock(CLOCK_PROCESS_CPUTIME_ID); }

}  // namespace pqfeed
