#include "cli/shared_flags.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <thread>

#include "base/fail.h"
#include "base/units.h"
#include "common/text.h"
#include "io/address.h"
#include "job/parent.h"
#include "job/progress.h"

namespace pqfeed {
namespace {

/// mpirun keeps one unfinished line for both of a rank's streams. If it meets standard error in the
/// middle of a long output, part of a line goes to the wrong one. So nothing may be left there.
void LetLauncherReadErrors() {
  constexpr int kMostMilliseconds = 2000;
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr || isatty(STDERR_FILENO) != 0) {
    return;
  }
  int unread = 0;
  for (int waited = 0;
       waited < kMostMilliseconds && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0;
       ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

void WorkloadFlags::Declare(Flags& flags, const std::string& data_help) {
  flags.Words("DATA", data_help + ". KEY=VALUE words override the workload's keys", words_);
  flags.Text("-w,--workload", "NAME|FILE",
             Cat("A DLIO YAML file, or one of ", Join(BuiltInWorkloadNames(), ", ")), source_);
}

std::vector<std::string> WorkloadFlags::paths() const {
  std::vector<std::string> paths;
  std::ranges::remove_copy_if(words_, std::back_inserter(paths), IsOverride);
  return paths;
}

std::vector<std::string> WorkloadFlags::overrides() const {
  std::vector<std::string> overrides;
  std::ranges::copy_if(words_, std::back_inserter(overrides), IsOverride);
  return overrides;
}

Workload WorkloadFlags::Load(const Collective& ranks, const std::string& default_source) {
  const Parent* parent = Parent::Get();
  const bool inherited = parent != nullptr && !parent->workload().empty() && source_.empty();
  Workload workload = inherited ? DeserializeWorkload(parent->workload())
                                : LoadWorkload(source_.empty() ? default_source : source_);
  named_ = workload;
  for (const std::string& word : overrides()) {
    ApplyOverride(workload, word);
  }
  CheckWorkload(workload);
  if (ranks.rank() == 0) {
    std::ranges::for_each(workload.warnings, Warn);
  }
  return workload;
}

std::string WorkloadFlags::OnePath(const Workload& workload) const {
  const std::vector<std::string> given = paths();
  if (given.size() > 1) {
    Fail(ErrorKind::kUsage, "expected one DATA, but got '", PublicAddress(given[0]), "' and '",
         PublicAddress(given[1]), "'; quote a glob, and write an override as KEY=VALUE");
  }
  std::string path = given.empty() ? workload.DataPath() : given.front();
  if (path.empty()) {
    Fail(ErrorKind::kUsage, "DATA is missing: give a file, a folder or an address");
  }
  return path;
}

void DeclareDecodeFlag(Flags& flags, bool& decode_npy) {
  flags.Custom("--decode", "npy", "Treat binary columns that hold .npy files as tensors",
               [&decode_npy](const std::string& text) {
                 if (text != "npy") {
                   Fail(ErrorKind::kUsage, "only npy can be decoded, not '", text, "'");
                 }
                 decode_npy = true;
               });
}

void DeclareColumnFlags(Flags& flags, ReadSettings& settings) {
  flags.List("--columns", "A,B", "Read only these columns", settings.columns);
  flags.List("--ragged", "A,B", "List columns whose rows differ in length", settings.ragged);
  flags.Text("--split", "NAME", "Read one split, such as train", settings.split);
  flags.Text("--config", "NAME", "Read one config of a Hugging Face dataset", settings.config);
  flags.Switch("--partitions",
               "Deliver every key=value folder name, above DATA and with --columns too",
               settings.partitions);
  DeclareDecodeFlag(flags, settings.decode_npy);
  flags.Switch("--no-checksums", "Do not verify page checksums", settings.skip_checksums);
}

void DeclareMemoryFlag(Flags& flags, ReadSettings& settings) {
  flags.Custom("--memory", "SIZE",
               "Ceiling for the process, like 2GiB (default: half of the host's memory, shared "
               "among its ranks)",
               [&settings](const std::string& text) {
                 settings.memory_bytes = ParseBytes(text);
                 if (settings.memory_bytes == 0) {
                   Fail(ErrorKind::kUsage, "must be more than 0");
                 }
               });
}

void DeclareReadFlags(Flags& flags, ReadSettings& settings) {
  DeclareColumnFlags(flags, settings);
  DeclareMemoryFlag(flags, settings);
  flags.Size("--cache", "Keep this much decoded data for re-reads", settings.cache_bytes);
  flags.Custom(
      "--page-cache", "evict|keep|map|bypass",
      "Evict the dataset before each epoch (default), leave it, leave it and copy what is cached "
      "from a mapping, or read with O_DIRECT",
      [&settings](const std::string& text) { settings.page_cache = ParsePageCacheMode(text); });
}

void DeclareJsonFlag(Flags& flags, bool& json) {
  flags.Switch("--json", "Print the result as JSON, and nothing else", json);
}

void DeclareOutputFlag(Flags& flags, std::string& folder) {
  flags.Text("-o,--output", "DIR", "Folder for the results (default: a new one in pqfeed-results/)",
             folder);
}

void DeclareForceFlag(Flags& flags, Outputs& outputs) {
  flags.Switch("--force", "Replace files that are in the way, but never an input", outputs.force);
}

void PrintJson(const Json& result) {
  LetLauncherReadErrors();
  std::cout << DumpJson(result) << std::flush;
}

}  // namespace pqfeed
