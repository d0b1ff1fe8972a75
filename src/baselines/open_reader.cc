#include "baselines/open_reader.h"

#include <array>

#include "base/fail.h"
#include "base/machine.h"
#include "baselines/readers.h"
#include "pqfeed/reader.h"
#include "scan/paged_reader.h"

namespace pqfeed {
namespace {

/// In the order of ReaderKind.
constexpr std::array kFactories = {MakeGroupReader, MakeGroupReader, MakeGroupReader,
                                   MakePagedReader, MakeRawReader,   MakeNullReader};

}  // namespace

std::shared_ptr<Reader> OpenReader(const std::shared_ptr<Store>& store,
                                   const std::vector<std::string>& paths,
                                   const ReaderOptions& options) {
  auto budget = std::make_shared<MemoryBudget>(options.memory_bytes > 0 ? options.memory_bytes
                                                                        : DefaultMemoryBudget());
  auto catalog = std::make_unique<Catalog>(store, paths, options.dataset, budget);
  return kFactories[static_cast<size_t>(options.kind)](std::move(catalog), options,
                                                       std::move(budget));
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
    if (IsS3Address(path) != IsS3Address(paths[0])) {
      Fail(ErrorKind::kUsage, paths[0], " and ", path, " are not on the same kind of storage");
    }
  }
  ReaderOptions of_list = options;
  of_list.dataset.is_list = true;
  return OpenReader(OpenStore(paths[0], options.storage), paths, of_list);
}

}  // namespace pqfeed
