#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "io/store.h"

namespace pqfeed {

/// `train-00003-of-00010.parquet`.
struct ShardName {
  std::string_view prefix;
  uint64_t index = 0;
  uint64_t total = 0;
  /// "-of-00010".
  std::string_view total_text;
};

std::optional<ShardName> ParseShardName(std::string_view name);

/// Throws unless the files that are numbered so form whole sets, one for each name.
void CheckShards(const std::vector<FileInfo>& files);

}  // namespace pqfeed
