#include "engine/open_reader.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "engine/paged_reader.h"
#include "io/disk_cache/disk_cache.h"
#include "plan/requests.h"

namespace pqfeed {

namespace {

/// The chosen columns' chunks and page indexes in a file, ascending.
std::vector<Range> RangesToRead(const Catalog& catalog, size_t file) {
  std::vector<ByteRange> ranges;
  const std::span<const RowGroup> groups = catalog.groups();
  for (const RowGroup& group : std::ranges::equal_range(groups, file, {}, &RowGroup::file)) {
    for (size_t field = 0; field < catalog.fields().size(); ++field) {
      const Chunk chunk = catalog.chunk(&group - groups.data(), field);
      ranges.push_back({chunk.offset, chunk.end()});
      ranges.push_back({chunk.index_offset, chunk.index_offset + chunk.index_bytes});
    }
  }
  std::erase_if(ranges, [](const ByteRange& range) { return range.size() == 0; });
  std::vector<Range> merged;
  for (const ByteRange& range : MergeRanges(std::move(ranges), 0)) {
    merged.push_back({range.begin, range.end});
  }
  return merged;
}

/// Returns the memory that the cache then takes.
uint64_t Prepare(DiskCache& cache, Catalog& catalog, const MemoryBudget& budget) {
  const uint64_t buffer_bytes = std::min(budget.limit() / 8, 512 * kMiB);
  const auto ranges = [&](size_t file) { return RangesToRead(catalog, file); };
  return cache.Expect(catalog.handles().files(), ranges, buffer_bytes) ? buffer_bytes : 0;
}

}  // namespace

std::shared_ptr<RowSource> OpenReader(const std::shared_ptr<Store>& store,
                                      const std::vector<std::string>& paths,
                                      ReaderOptions options) {
  const bool is_paged = options.kind == ReaderKind::kPaged;
  if (!is_paged && &kPqfeedMakeBaseline == nullptr) {
    Fail(ErrorKind::kUsage, "the ", Name(options.kind),
         " reader is not in this program: link it with pqfeed::baselines");
  }
  if (!is_paged && DeliversSamples(options.kind) && !options.dataset.codes.empty()) {
    Fail(ErrorKind::kUsage, "the ", Name(options.kind), " reader makes no codes; use paged");
  }
  auto budget = std::make_shared<MemoryBudget>(options.memory_bytes > 0 ? options.memory_bytes
                                                                        : DefaultMemoryBudget());
  const std::shared_ptr<DiskCache> cache =
      options.disk_cache.empty() || !store->traits().remote
          ? nullptr
          : DiskCache::Around(store, options.disk_cache, options.disk_cache_bytes);
  auto catalog = std::make_shared<Catalog>(cache ? cache : store, paths, options.dataset, budget);
  if (cache && is_paged) {
    options.process_bytes += Prepare(*cache, *catalog, *budget);
  }
  store->ExpectOutages();
  std::shared_ptr<RowSource> reader =
      is_paged ? std::make_shared<PagedReader>(std::move(catalog), options, std::move(budget))
               : kPqfeedMakeBaseline(std::move(catalog), options, std::move(budget));
  KeepThreads(reader->DefaultWorkers() - (reader->blocks() ? 0 : 1));
  return reader;
}

std::shared_ptr<Reader> Reader::Open(const std::string& path, const ReaderOptions& options) {
  return OpenReader(OpenStore(path, options.storage), {path}, options);
}

std::shared_ptr<Reader> Reader::OpenAll(const std::vector<std::string>& paths,
                                        const ReaderOptions& options) {
  if (paths.empty()) {
    Fail(ErrorKind::kUsage, "no files were named");
  }
  for (const std::string& path : paths) {
    if (StoreNameOf(path) != StoreNameOf(paths[0])) {
      Fail(ErrorKind::kUsage, PublicAddress(paths[0]), " and ", PublicAddress(path),
           " are not on the same kind of storage");
    }
  }
  ReaderOptions of_list = options;
  of_list.dataset.is_list = true;
  return OpenReader(OpenStore(paths[0], options.storage), paths, of_list);
}

}  // namespace pqfeed
