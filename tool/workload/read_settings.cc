#include "workload/read_settings.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/machine.h"
#include "base/units.h"
#include "common/text.h"
#include "io/store.h"

namespace pqfeed {
namespace {

// Resident memory that no budget sees: library code as it is paged in, allocators' slack and the
// result; each thread's stack and share of the heap; the S3 client.
constexpr uint64_t kLibraryBytes = 24 * kMiB;
constexpr uint64_t kThreadBytes = 128 * kKiB;
constexpr uint64_t kHttpClientBytes = 32 * kMiB;

constexpr std::array<std::string_view, 4> kPageCacheModes = {"evict", "keep", "map", "bypass"};

}  // namespace

std::string_view Name(PageCacheMode mode) { return kPageCacheModes.at(static_cast<size_t>(mode)); }

PageCacheMode ParsePageCacheMode(std::string_view name) {
  const auto* found = std::ranges::find(kPageCacheModes, name);
  if (found == kPageCacheModes.end()) {
    Fail(ErrorKind::kUsage, "expected evict, keep, map or bypass, not '", name, "'");
  }
  return static_cast<PageCacheMode>(found - kPageCacheModes.begin());
}

PageCacheMode ReadSettings::PageCacheFor(const Workload& workload) const {
  return page_cache.value_or(workload.DirectIo() ? PageCacheMode::kBypass : PageCacheMode::kEvict);
}

uint64_t ReadSettings::MemoryFor(const Placement& placement) const {
  return memory_bytes != 0
             ? memory_bytes
             : std::min(DefaultMemoryBudget(), UsableMemoryBytes() / 2 / placement.host_size);
}

std::vector<std::string> ReadSettings::Arguments() const {
  std::vector<std::string> words;
  const auto add = [&words](bool given, std::string word) {
    if (given) {
      words.push_back(std::move(word));
    }
  };
  const auto size = [](uint64_t bytes) {
    return bytes % kMiB == 0 ? FormatBudget(bytes) : Cat(bytes);
  };
  add(!columns.empty(), "--columns=" + Join(columns, ","));
  add(!ragged.empty(), "--ragged=" + Join(ragged, ","));
  add(!split.empty(), "--split=" + split);
  add(!config.empty(), "--config=" + config);
  add(partitions, "--partitions");
  add(decode_npy, "--decode=npy");
  add(skip_checksums, "--no-checksums");
  add(memory_bytes != 0, "--memory=" + size(memory_bytes));
  add(cache_bytes != 0, "--cache=" + size(cache_bytes));
  add(!disk_cache.empty(), "--disk-cache=" + disk_cache);
  add(!disk_cache.empty(), "--disk-cache-size=" + size(disk_cache_bytes));
  if (page_cache) {
    words.push_back(Cat("--page-cache=", Name(*page_cache)));
  }
  return words;
}

ReaderOptions MakeReaderOptions(ReaderKind kind, const std::string& data, const Workload& workload,
                                const ReadSettings& settings, const Placement& placement,
                                uint64_t threads) {
  ReaderOptions options;
  options.kind = kind;
  options.dataset.columns = settings.columns.empty() ? workload.ColumnsToRead() : settings.columns;
  options.dataset.ragged = settings.ragged;
  options.dataset.split = settings.split;
  options.dataset.config = settings.config;
  options.dataset.partitions = settings.partitions ? std::optional(true) : std::nullopt;
  options.dataset.interface = Interface::kCommandLine;
  options.dataset.decode_npy = settings.decode_npy;
  if (workload.Specifies("dataset.num_files_train")) {
    options.dataset.max_files = workload.num_files_train;
  }
  options.storage.direct_io = settings.PageCacheFor(workload) == PageCacheMode::kBypass;
  options.storage.map_cached = settings.PageCacheFor(workload) == PageCacheMode::kMap;
  options.storage.s3 = workload.s3;
  options.storage.wait_out_outages = false;  // a measurement would be void, and has a time limit
  options.memory_bytes = settings.MemoryFor(placement);
  // Rounded, so that the amount named in a refusal also serves the next start.
  options.process_bytes = (ResidentBytes() / (8 * kMiB) + 1) * 8 * kMiB + kLibraryBytes +
                          threads * kThreadBytes + (IsRemoteAddress(data) ? kHttpClientBytes : 0);
  options.cache_bytes = settings.cache_bytes;
  options.disk_cache = settings.disk_cache;
  options.disk_cache_bytes = settings.disk_cache_bytes;
  options.verify_checksums = !settings.skip_checksums;
  return options;
}

LoaderOptions MakeLoaderOptions(const Workload& workload) {
  LoaderOptions options;
  options.batch_size = workload.batch_size;
  options.shuffle = workload.shuffle();
  options.window_bytes = workload.shuffle_buffer_bytes;
  options.seed = workload.seed;
  options.seed_change_epoch = workload.seed_change_epoch;
  options.drop_last = true;
  options.dlio_order = true;
  options.workers = std::max<uint64_t>(workload.read_threads, 1);  // DLIO's 0 is its main thread
  options.prefetch = workload.prefetch_size;
  options.max_steps = workload.total_training_steps;
  return options;
}

}  // namespace pqfeed
