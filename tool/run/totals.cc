#include "run/totals.h"

#include <algorithm>

#include "common/statistics.h"

namespace pqfeed {
namespace {

template <typename Number>
void Add(std::optional<Number> amount, std::optional<Number>& sum) {
  sum = sum && amount ? std::optional(*sum + *amount) : std::nullopt;
}

/// Adds one epoch of some accelerators.
void AddAccelerators(const std::vector<const AcceleratorEpoch*>& accelerators, Totals& sum) {
  std::vector<double> au_percent;
  double samples_per_s = 0;
  double bytes_per_s = 0;
  for (const AcceleratorEpoch* own : accelerators) {
    if (sum.steps == 0) {
      sum.first_batch_s = std::max(sum.first_batch_s, own->first_batch_s);
    }
    sum.samples += own->samples;
    sum.payload_bytes += own->payload_bytes;
    sum.compute_s += own->compute_s;
    sum.batch_wait_s += own->batch_wait_s;
    sum.barrier_wait_s += own->barrier_wait_s;
    sum.digest_cpu_s += own->digest_cpu_s;
    sum.late_s += own->late_s;
    Add<double>(own->core_wait_s, sum.usage.core_wait_s);
    sum.usage.cpu_s -= own->digest_cpu_s;
    au_percent.push_back(own->AuPercent());
    samples_per_s += own->PerMeasuredSecond(own->measured_samples);
    bytes_per_s += own->PerMeasuredSecond(own->measured_payload_bytes);
  }
  const uint64_t steps = accelerators.front()->steps;
  sum.steps += steps;
  sum.longest_epoch_steps = std::max(sum.longest_epoch_steps, steps);
  if (steps > 1) {
    sum.au_percent.push_back(Mean(au_percent));
    sum.samples_per_s.push_back(samples_per_s);
    sum.bytes_per_s.push_back(bytes_per_s);
  }
}

void AddEpoch(const std::vector<RankRecord>& ranks, size_t index, Totals& sum) {
  std::vector<const AcceleratorEpoch*> accelerators;
  double wall_s = 0;
  for (const RankRecord& rank : ranks) {
    const EpochRecord& epoch = rank.epochs.at(index);
    wall_s = std::max(wall_s, epoch.usage.wall_s);
    // The ranks of a host all see the same device.
    AddUsage(epoch.usage, rank.first_on_host, sum.usage);
    Add(epoch.supplied_bytes, sum.supplied_bytes);
    Add(epoch.resident_bytes, sum.resident_bytes);
    for (const AcceleratorEpoch& accelerator : epoch.accelerators) {
      accelerators.push_back(&accelerator);
    }
  }
  sum.usage.wall_s += wall_s;
  AddAccelerators(accelerators, sum);
}

}  // namespace

void AddUsage(const Usage& usage, bool with_device, Usage& sum) {
  sum.cpu_s += usage.cpu_s;
  sum.opens += usage.opens;
  sum.reads += usage.reads;
  sum.bytes += usage.bytes;
  sum.rows += usage.rows;
  sum.stored_bytes += usage.stored_bytes;
  sum.memory_wait_s += usage.memory_wait_s;
  sum.busiest_thread_s += usage.busiest_thread_s;
  Add(usage.core_wait_s, sum.core_wait_s);
  Add(usage.unclaimed_s, sum.unclaimed_s);
  Add(usage.kernel_bytes, sum.kernel_bytes);
  if (with_device) {
    Add(usage.device_reads, sum.device_reads);
    Add(usage.device_bytes, sum.device_bytes);
    sum.device_wait_s += usage.device_wait_s;
  }
}

Totals TotalOf(const std::vector<RankRecord>& ranks) {
  Totals sum;
  for (const RankRecord& rank : ranks) {
    sum.open_s = std::max(sum.open_s, rank.opening.wall_s);
    sum.first_open_s = std::max(sum.first_open_s, rank.first_open_s);
    AddUsage(rank.opening, rank.first_on_host, sum.usage);
  }
  sum.usage.wall_s = sum.open_s;
  for (size_t index = 0; index < ranks.front().epochs.size(); ++index) {
    AddEpoch(ranks, index, sum);
  }
  return sum;
}

Totals TotalOfEpoch(const std::vector<RankRecord>& ranks, size_t epoch_index) {
  Totals sum;
  AddEpoch(ranks, epoch_index, sum);
  return sum;
}

Totals TotalOfAccelerator(const RankRecord& rank, size_t index) {
  Totals sum;
  for (const EpochRecord& epoch : rank.epochs) {
    AddAccelerators({&epoch.accelerators.at(index)}, sum);
  }
  return sum;
}

void AddReaderStats(const ReaderStats& own, ReaderStats& sum) {
  sum.memory_limit_bytes = std::max(sum.memory_limit_bytes, own.memory_limit_bytes);
  sum.memory_peak_bytes = std::max(sum.memory_peak_bytes, own.memory_peak_bytes);
  sum.io.opens += own.io.opens;
  sum.io.reads += own.io.reads;
  sum.io.bytes += own.io.bytes;
  sum.io.retries += own.io.retries;
  sum.io.mapped_reads += own.io.mapped_reads;
  sum.io.mapped_bytes += own.io.mapped_bytes;
  sum.footer_parses += own.footer_parses;
  sum.cache_hits += own.cache_hits;
  sum.cache_misses += own.cache_misses;
  sum.group_overhead_ns += own.group_overhead_ns;
  sum.group_loads += own.group_loads;
  for (const auto& [kind, count] : own.io.requests) {
    sum.io.requests[kind] += count;
  }
  for (const auto& [way, reasons] : own.routes) {
    for (const auto& [reason, bytes] : reasons) {
      sum.routes[way][reason] += bytes;
    }
  }
}

ReaderStats TotalOfReaders(const std::vector<RankRecord>& ranks) {
  ReaderStats sum;
  for (const RankRecord& rank : ranks) {
    AddReaderStats(rank.reader, sum);
  }
  return sum;
}

std::optional<bool> IsCached(std::optional<uint64_t> supplied_bytes, uint64_t stored_bytes) {
  if (!supplied_bytes) {
    return std::nullopt;
  }
  return static_cast<double>(*supplied_bytes) * 100 < static_cast<double>(stored_bytes) * 95;
}

}  // namespace pqfeed
