#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "write/source_files.h"

namespace pqfeed {

/// The name in a sample of a dataset's file of this number. Of its path only the partitions stay,
/// since the rest could make a reader skip the copy, or take it for a split or a stray shard.
std::string SampleName(std::string_view path, size_t number);

/// The first row groups of files spread over `files`, with about `bytes` of these columns in all,
/// stored or uncompressed, whichever is more. Empty only if the files have no rows.
std::vector<SourceFile> ChooseSample(Store& store, const std::vector<SourceFile>& files,
                                     const std::vector<std::string>& columns, uint64_t bytes);

}  // namespace pqfeed
