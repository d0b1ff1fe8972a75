#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "common/json.h"
#include "common/outputs.h"
#include "job/collective.h"
#include "workload/read_settings.h"
#include "workload/workload.h"

namespace pqfeed {

constexpr uint64_t kMostAccelerators = 4096;

/// The words DATA... and KEY=VALUE..., and -w.
class WorkloadFlags {
 public:
  void Declare(Flags& flags, const std::string& data_help);

  /// The words that are not overrides.
  std::vector<std::string> paths() const;
  std::vector<std::string> overrides() const;
  /// Rank 0 prints the warnings. In a child process, starts from the parent's workload.
  /// `default_source` stands in for a missing -w.
  Workload Load(const Collective& ranks, const std::string& default_source = "");
  /// The same without the overrides, once it is loaded.
  const Workload& named() const { return named_; }
  /// The one DATA or, where a workload was named and DATA was not, its folder. Throws kUsage.
  std::string OnePath(const Workload& workload) const;

 private:
  std::string source_;
  std::vector<std::string> words_;
  Workload named_;
};

/// --decode.
void DeclareDecodeFlag(Flags& flags, bool& decode_npy);
/// --columns, --ragged, --split, --config, --partitions, --decode and --no-checksums.
void DeclareColumnFlags(Flags& flags, ReadSettings& settings);
/// --memory.
void DeclareMemoryFlag(Flags& flags, ReadSettings& settings);
/// All of those, --cache and --page-cache.
void DeclareReadFlags(Flags& flags, ReadSettings& settings);

void DeclareJsonFlag(Flags& flags, bool& json);
/// -o. See NewResultsFolder for the default.
void DeclareOutputFlag(Flags& flags, std::string& folder);

void DeclareForceFlag(Flags& flags, Outputs& outputs);

/// On standard output.
/// Write nothing to standard error afterwards: mpirun would mix the two streams.
void PrintJson(const Json& result);

}  // namespace pqfeed
