#pragma once

#include <string>
#include <vector>

#include "io/store.h"

/// Spark's own records of which files in a plain folder count.
namespace pqfeed {

/// Of the files below `folder`, keeps those that the _spark_metadata in `sink` lists.
void KeepStreamed(Store& store, const std::string& sink, const std::string& folder,
                  std::vector<FileInfo>& files);

/// Follows the _started_* and _committed_* marks in each folder of the files.
void KeepCommittedByDatabricks(Store& store, std::vector<FileInfo>& files);

}  // namespace pqfeed
