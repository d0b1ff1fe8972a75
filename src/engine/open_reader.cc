#include "engine/open_reader.h"

#include "base/fail.h"
#include "base/machine.h"
#include "engine/paged_reader.h"

namespace pqfeed {

std::shared_ptr<RowSource> OpenReader(const std::shared_ptr<Store>& store,
                                      const std::vector<std::string>& paths,
                                      const ReaderOptions& options) {
  if (options.kind != ReaderKind::kPaged && &kPqfeedMakeBaseline == nullptr) {
    Fail(ErrorKind::kUsage, "the ", Name(options.kind),
         " reader is not in this program: link it with pqfeed::baselines");
  }
  auto budget = std::make_shared<MemoryBudget>(options.memory_bytes > 0 ? options.memory_bytes
                                                                        : DefaultMemoryBudget());
  auto catalog = std::make_shared<Catalog>(store, paths, options.dataset, budget);
  store->ExpectOutages();
  std::shared_ptr<RowSource> reader =
      options.kind == ReaderKind::kPaged
          ? std::make_shared<PagedReader>(std::move(catalog), options, std::move(budget))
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
