#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/store.h"

namespace pqfeed {

/// If `root` is a dataset's folder in the Hugging Face Hub's cache, or its snapshots/, the folder
/// of the revision that refs/main names. `files` are all below `root`. Throws kUsage where the
/// revision is not clear, or `root` holds such datasets further down.
std::optional<std::string> FindCachedRevision(Store& store, const std::string& root,
                                              const std::vector<FileInfo>& files);

}  // namespace pqfeed
