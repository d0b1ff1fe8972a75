#include "catalog/table_plan.h"

#include <algorithm>

#include "base/fail.h"

namespace pqfeed {

size_t TablePlan::Find(const std::string& path) const {
  const auto found = std::ranges::lower_bound(files, path, {}, &File::path);
  if (found == files.end() || found->path != path) {
    Fail(ErrorKind::kUsage, path, " is no file of the table ", root);
  }
  return static_cast<size_t>(found - files.begin());
}

}  // namespace pqfeed
