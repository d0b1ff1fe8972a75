#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace pqfeed {

/// Counts bytes against a limit. Thread-safe, and it never waits: work is held back before
/// it starts (see engine/grants.h), and a charge that still does not fit throws.
class MemoryBudget {
 public:
  explicit MemoryBudget(uint64_t limit) : limit_(limit) {}

  uint64_t limit() const { return limit_; }
  uint64_t used() const { return used_; }
  uint64_t peak() const { return peak_; }

  /// `reclaim` frees something and returns true, or returns false. It must not charge the budget.
  /// Setting it waits for a call in progress, so its owner can withdraw it and then die.
  void SetReclaimer(std::function<bool()> reclaim);

 private:
  friend class Reservation;

  bool TryCharge(uint64_t bytes);
  void Charge(uint64_t bytes);
  void Release(uint64_t bytes) { used_ -= bytes; }

  const uint64_t limit_;
  std::atomic<uint64_t> used_ = 0;
  std::atomic<uint64_t> peak_ = 0;
  std::mutex reclaim_mutex_;
  std::function<bool()> reclaim_;
};

/// Bytes charged to a budget until this is dropped. For one thread at a time.
class Reservation {
 public:
  Reservation() = default;
  /// Throws kMemory, as Resize does.
  explicit Reservation(std::shared_ptr<MemoryBudget> budget, uint64_t bytes = 0);
  ~Reservation();
  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept;

  uint64_t bytes() const { return bytes_; }
  void Resize(uint64_t bytes);

 private:
  std::shared_ptr<MemoryBudget> budget_;
  uint64_t bytes_ = 0;
};

}  // namespace pqfeed
