#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/store.h"
#include "io/text.h"

/// Which of the files in a folder are data.
namespace pqfeed {

/// Hidden files, and what Spark and Hadoop leave beside their output (_SUCCESS, _temporary).
/// A partition of a column whose name starts with an underscore (_day=3) is data.
bool IsBookkeeping(std::string_view name);
/// .parquet, .parq or .pq, in either case, and perhaps a codec's name after that.
bool HasParquetSuffix(const FileInfo& file);
/// Keeps those with such a suffix, and those with a name like Hive's that begin as Parquet does.
void KeepParquet(Store& store, std::vector<FileInfo>& files);

/// All of a card or a log. Throws kUnsupported past 256 MiB.
std::string ReadWholeFile(Store& store, const FileInfo& file);

}  // namespace pqfeed
