// Stands in for baselines/group_reader.cc in the wheel's core, so that Arrow is loaded only when a
// reader needs it.

#include <dlfcn.h>

#include <filesystem>

#include "arrow_plugin.h"
#include "base/fail.h"

namespace pqfeed {

std::shared_ptr<RowSource> MakeGroupReader(std::shared_ptr<Catalog> catalog,
                                           const ReaderOptions& options,
                                           std::shared_ptr<MemoryBudget> budget) {
  Dl_info core{};
  dladdr(reinterpret_cast<void*>(&MakeGroupReader), &core);
  const auto path = std::filesystem::path(core.dli_fname).replace_filename("libpqfeed_arrow.so");
  void* const plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);  // and never closed
  void* const entry = plugin != nullptr ? dlsym(plugin, "kPqfeedMakeGroupReader") : nullptr;
  if (entry == nullptr) {
    Fail(ErrorKind::kUnsupported, "cannot load the readers that use Arrow: ", dlerror());
  }
  const auto make = *static_cast<decltype(&kPqfeedMakeGroupReader)>(entry);
  return make(std::move(catalog), options, std::move(budget));
}

}  // namespace pqfeed
