#pragma once

#include <string>
#include <vector>

#include "io/store.h"
#include "pqfeed/reader.h"

namespace pqfeed {

/// Adds those live files of DatasetOptions::table that `path` stands for, and says which they are.
std::string AddTableFiles(Store& store, const std::string& path, const DatasetOptions& options,
                          std::vector<FileInfo>& files);

}  // namespace pqfeed
