#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "run/record.h"

namespace pqfeed {

inline const Usage kNoUsage = {
    .kernel_bytes = 0, .device_reads = 0, .device_bytes = 0, .core_wait_s = 0, .unclaimed_s = 0};

/// Adds everything but the wall time.
void AddUsage(const Usage& usage, bool with_device, Usage& sum);
void AddReaderStats(const ReaderStats& own, ReaderStats& sum);

/// Sums over some ranks, accelerators and epochs. Ranks run side by side, so their wall time is the
/// longest. What any of them could not count is empty.
struct Totals {
  /// Of each accelerator.
  uint64_t steps = 0;
  uint64_t longest_epoch_steps = 0;
  uint64_t samples = 0;
  uint64_t payload_bytes = 0;
  double open_s = 0;
  double first_open_s = 0;
  /// The longest wait for the first batch of the first epoch.
  double first_batch_s = 0;
  double compute_s = 0;
  double batch_wait_s = 0;
  double barrier_wait_s = 0;
  double digest_cpu_s = 0;
  double late_s = 0;
  /// Its CPU time is without `digest_cpu_s`.
  Usage usage = kNoUsage;
  std::optional<uint64_t> supplied_bytes = 0;
  std::optional<uint64_t> resident_bytes = 0;
  /// For each epoch with a measured interval: AU is the accelerators' mean, a rate their sum.
  std::vector<double> au_percent;
  std::vector<double> samples_per_s;
  std::vector<double> bytes_per_s;
};

/// Opening included.
Totals TotalOf(const std::vector<RankRecord>& ranks);
Totals TotalOfEpoch(const std::vector<RankRecord>& ranks, size_t epoch_index);
/// Without `usage`, which accelerators share.
Totals TotalOfAccelerator(const RankRecord& rank, size_t index);

ReaderStats TotalOfReaders(const std::vector<RankRecord>& ranks);

/// Whether storage supplied under 95% of what an epoch's samples occupy; empty if unknown.
std::optional<bool> IsCached(std::optional<uint64_t> supplied_bytes, uint64_t stored_bytes);

}  // namespace pqfeed
