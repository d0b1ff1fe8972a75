#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/json.h"
#include "workload/workload.h"

namespace pqfeed {

// What an evaluation measured, and nothing that can be worked out from it. The members bear the
// names of their keys in results.json.

/// One thing to measure on a case, in a process of its own.
struct Task {
  enum class Kind {
    kVerify,
    kMicrobench,
    kWarmUp,
    kTraining,        // at the pace of the demand
    kNoCompute,       // as fast as the reader goes
    kProbe,           // the same two, for a count of the capacity search
    kProbeNoCompute,  //
    kHarness,         // the do-nothing reader with many accelerators
  };

  Kind kind = Kind::kTraining;
  std::string reader = "null";
  /// From 1, for kTraining and kNoCompute.
  uint64_t repeat = 0;
  /// Per process.
  uint64_t accelerators = 0;

  bool operator==(const Task&) const = default;
  bool is_run() const { return kind != Kind::kVerify && kind != Kind::kMicrobench; }
  bool is_probe() const { return kind == Kind::kProbe || kind == Kind::kProbeNoCompute; }
  bool is_paced() const { return kind != Kind::kNoCompute && kind != Kind::kProbeNoCompute; }
};

struct Measurement {
  enum class Status { kDone, kTimedOut, kNoMemory, kInterrupted };

  Task task;
  Status status = Status::kDone;
  std::string error;
  /// The dataset was too small, and was read more than once in an epoch.
  bool reread = false;
  /// What the process printed, as docs/results.md describes it. May be null unless it was done.
  std::shared_ptr<const Json> result = std::make_shared<Json>();
  /// The compute time of all its steps, and its time limit; 0 where they were not recorded.
  double nominal_s = 0;
  double time_limit_s = 0;
  /// What our own S3 server used meanwhile.
  double server_cpu_s = 0;

  /// The part of the result at a JSON pointer such as "/io/reads"; null if there is none.
  const Json& At(const std::string& pointer) const;
  std::optional<double> Find(const std::string& pointer) const { return NumberOf(At(pointer)); }
  double Number(const std::string& pointer) const { return Find(pointer).value_or(0); }
  bool IsRemote() const { return At("/backend/kind").is_string() && At("/backend/kind") != "file"; }
  /// Where the counts of the reads that reached the storage are.
  std::string storage_pointer() const { return IsRemote() ? "/io" : "/storage/device"; }
  /// The time in epochs, without opening.
  double seconds() const { return Number("/wall_s") - Number("/open_s"); }
  /// Of the longest epoch. Each starts with nothing read ahead, so short ones do not add up.
  uint64_t steps() const;
};

/// What is asked of one accelerator.
struct Target {
  /// Empty unless the samples, the pace and the threshold are that workload's.
  std::string workload;
  uint64_t batch_size = 1;
  /// 0 where there is no demand.
  double computation_time_s = 0;
  double au_percent = 0;
  uint64_t workers = 0;
  uint64_t prefetch = 0;
  uint64_t epochs = 1;
  std::string order;
  uint64_t window_bytes = 0;

  /// Samples/s at full utilization and at the threshold; 0 where there is no demand.
  double full_rate() const {
    return computation_time_s > 0 ? static_cast<double>(batch_size) / computation_time_s : 0;
  }
  double pass_rate() const { return full_rate() * au_percent / 100; }
};

/// Without a name.
Target TargetOf(const Workload& workload);

struct DatasetFacts {
  /// Made by the evaluation, from random values or as a sample of the user's rows.
  bool generated = false;
  /// For a sample: the words after "pqfeed" that rewrite the whole dataset in the same way.
  std::vector<std::string> rewrite;
  uint64_t files = 0;
  uint64_t rows = 0;
  uint64_t group_rows = 0;
  uint64_t sample_bytes = 0;
  uint64_t stored_bytes = 0;
  std::string compression;
};

struct StorageFacts {
  std::string file_system;
  std::string io_mode;
  std::string page_cache;
  bool in_memory = false;
  /// An S3 server that the evaluation started on this host.
  bool own_server = false;
  /// That server is read through a LatencyRelay.
  bool distant = false;

  bool keeps_page_cache() const { return page_cache == "keep" || page_cache == "map"; }
};

/// One layout on one backend.
struct Case {
  std::string backend;
  /// The swept KEY=VALUE words, joined by spaces; empty without a sweep.
  std::string layout;
  std::vector<std::string> readers;
  std::vector<std::string> capacity_readers;
  Target target;
  DatasetFacts dataset;
  StorageFacts storage;
  /// Why its data could not be made, if it could not.
  std::string obstacle;
  std::vector<Measurement> measurements;

  const Measurement* Find(const Task& task) const;
  /// What verification or the microbenchmark printed; null if nothing.
  const Json& ResultOf(Task::Kind kind) const;
  bool samples_differ() const;
};

/// The first host's description, and totals over all hosts.
struct Machine {
  std::string cpu;
  std::string kernel;
  uint64_t hosts = 1;
  uint64_t ranks = 1;
  uint64_t cores = 0;
  uint64_t memory_bytes = 0;
  bool equal_ranks_per_host = true;
};

/// The reader of results that DLIO itself wrote.
constexpr const char* kDlioReader = "DLIO";

struct Record {
  /// What a report calls it among others. These two are saved only in a plan's results.
  std::string name;
  std::string description;
  /// Made from one run of pqfeed or DLIO, which verifies nothing.
  bool single_run = false;
  bool complete = false;
  /// The error that stopped it, if one did.
  std::string failure;
  std::string started;
  /// The words after "pqfeed", without secrets and without the flags that only place the output.
  std::vector<std::string> arguments;
  /// A digest of all that decides what is measured. Only the same evaluation may resume this one.
  std::string identity;
  Machine machine;
  std::map<std::string, std::string> versions;
  /// Per process.
  uint64_t accelerators = 1;
  uint64_t max_accelerators = 1;
  uint64_t repeats = 1;
  bool no_warm_up = false;
  /// The first is on the base layout, and the cases of a layout follow one another.
  std::vector<Case> cases;

  uint64_t total_accelerators() const { return accelerators * machine.ranks; }
  bool warmed_up() const { return repeats > 1 && !no_warm_up; }
};

Json RecordJson(const Record& record);
/// Throws Error or one of the JSON library's exceptions if it is not what RecordJson wrote.
Record ParseRecord(const Json& json);
/// Throws kCorrupt for values that no evaluation gives.
void CheckRecord(const Record& record);

}  // namespace pqfeed
