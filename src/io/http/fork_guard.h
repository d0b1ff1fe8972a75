#pragma once

#include <cstdint>

namespace pqfeed {

/// While one lives, fork() on another thread waits. Held around calls into libcurl and OpenSSL, so
/// that a child never inherits one of their global locks in the locked state. May be nested.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

/// Differs between a process and the children that it forks. Cheaper than getpid.
uint64_t ForkGeneration();

}  // namespace pqfeed
