#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "evaluate/record.h"

namespace pqfeed {

enum class Limit {
  kStorage,
  kCpu,
  kMemory,
  /// Other work on the host took what the reader may have needed.
  kContention,
  kUnclear,
  /// It passed, but only with a cache's help.
  kCache,
  /// Nothing fell behind, or nothing shows what did.
  kNotFound,
};

/// "storage", "cpu", "memory", "contention", "unclear", "cache" or "not_found".
std::string_view Name(Limit limit);

/// Less of the cores, the device or the workers' time than this explains nothing.
constexpr double kNotableShare = 0.2;

/// What a run used and what it waited for. Shares are from 0 to 1.
struct Load {
  double cores = 1;
  /// Of those cores: used by the run, by our own S3 server, and by other work.
  double cpu_share = 0;
  double server_cpu_share = 0;
  std::optional<double> other_cpu_share;
  /// The time that its threads waited for a core, summed, over the run's length.
  double core_wait_ratio = 0;
  /// Of the run's length, the most that one thread ran or was ready to.
  double busiest_thread_share = 0;
  /// Its CPU time over the time that an accelerator waited.
  double cores_while_waiting = 0;
  /// Of the bytes that the device read, those for other programs.
  double other_read_share = 0;
  /// Of the workers' time, that spent waiting for room in the memory budget.
  double memory_share = 0;
  /// Of the rest of their time, that spent idle, waiting for storage.
  double storage_share = 0;
  /// The cores that its CPU time per sample comes to at the pass rate; 0 if unknown.
  double cores_needed = 0;
  /// The data came from tmpfs or the page cache, where a read is itself work for a core.
  bool from_memory = false;
  /// It was stopped, and the workers' times leave out the reads that had not returned.
  bool unfinished = false;
};

/// Empty unless the run measured it.
std::optional<Load> LoadOf(const Measurement& run, const Target& target);

struct Cause {
  Limit limit = Limit::kUnclear;
  /// What shows it: a clause, without a capital or a full stop.
  std::string evidence;
};

/// Why a run reached only the share `achieved` of what it needed to pass.
Cause Diagnose(const std::optional<Load>& load, double achieved);

/// "The limit is storage: the workers ...", as one sentence.
std::string Describe(const Cause& cause);

}  // namespace pqfeed
