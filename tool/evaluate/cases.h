#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "evaluate/demand.h"
#include "evaluate/record.h"
#include "workload/read_settings.h"
#include "workload/workload.h"
#include "write/rewrite.h"

namespace pqfeed {

/// Where a case's data is: the user's own, or made on one of the backends that we can make.
enum class Place { kGiven, kDisk, kDirect, kTmpfs, kS3, kS3WithLatency };

inline bool IsS3(Place place) { return place == Place::kS3 || place == Place::kS3WithLatency; }

std::string_view Name(Place place);
/// Of the backends that we can make. Throws kUsage.
Place ParsePlace(std::string_view name);

struct Sweep {
  std::string key;
  std::vector<std::string> values;
};

/// From KEY=V1,V2,... The key's last part will do where that is unique. Throws kUsage.
Sweep ParseSweep(const std::string& text);

struct EvaluationSettings {
  std::vector<std::string> data;
  std::vector<Place> backends;
  Workload workload;
  /// The same before the KEY=VALUE words.
  Workload named_workload;
  std::optional<StatedDemand> demand;
  ReadSettings read;
  std::vector<Sweep> sweeps;
  /// On the base layout, on the other layouts, and in the capacity search.
  std::vector<ReaderKind> readers;
  std::vector<ReaderKind> sweep_readers;
  std::vector<ReaderKind> capacity_readers;
  /// Per process.
  uint64_t accelerators = 1;
  uint64_t max_accelerators = 256;
  uint64_t repeats = 1;
  /// Runs with no compute time, where that is more than `repeats`.
  uint64_t top_rate_repeats = 1;
  bool skip_warm_up = false;
  bool skip_microbench = false;
  /// 0 for as many as fit in half of the runtime.
  uint64_t verify_samples = 0;
  /// For each run; 0 for a limit that suits the workload.
  double time_limit_s = 0;
  /// The length of a run with compute time, if the user gave one.
  std::optional<double> runtime_s;
  /// The least time that a top rate is measured over, if the user gave one.
  std::optional<double> min_time_s;
  /// Where generated data goes, but for tmpfs.
  std::string data_folder;
  bool keep_data = false;

  double runtime() const { return runtime_s.value_or(20); }
};

/// How to measure a case.
struct CasePlan {
  /// The case as it stands before anything is measured.
  Case blank;
  Place place = Place::kGiven;
  Workload workload;
  ReadSettings read;
  /// The user's data as it was given, which may hold a secret.
  std::string data;
  /// Cases with the same name share their generated data. Empty for the user's data.
  std::string dataset_name;
  /// Where that data is a sample of the user's: its source, and how to rewrite that.
  std::string source;
  RewriteOptions rewrite;
  /// About the user's data.
  std::vector<std::string> warnings;
  /// What opening it took, which every measurement does again.
  double open_s = 0;
};

/// The cases in the order of Record::cases. Opens the user's data, so that any fault in it shows
/// before the first measurement. Throws kUsage for settings that do not go together.
std::vector<CasePlan> PlanCases(const EvaluationSettings& settings, uint64_t ranks);

/// Throws kIo if `folder` has no room for some case's data.
void RequireRoom(const std::vector<CasePlan>& plans, const std::string& folder);

/// Reads the footers at `data`, and checks them against the workload.
std::shared_ptr<Reader> OpenDataset(const std::string& data, Workload& workload,
                                    const ReadSettings& read);

/// Sets what `measured` says of its dataset, but for the size of a sample, and of its storage.
void DescribeData(const std::string& data, const DatasetInfo& info, const Workload& workload,
                  const ReadSettings& read, Case& measured);

}  // namespace pqfeed
