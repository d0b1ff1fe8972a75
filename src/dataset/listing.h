#pragma once

#include <string>
#include <vector>

#include "storage/store.h"

namespace pqfeed {

/// The Parquet files that `path` stands for, in path order: a file, a glob, or a folder (its
/// train/, where it has one). Throws kNotFound, saying why, if there are none.
std::vector<FileInfo> ListDataFiles(Store& store, const std::string& path);

}  // namespace pqfeed
