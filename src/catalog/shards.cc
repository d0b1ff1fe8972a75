#include "catalog/shards.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/fail.h"
#include "catalog/wording.h"
#include "io/path.h"

namespace pqfeed {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

struct ShardSet {
  ShardName name;
  /// "'data/train-*-of-00010*'".
  std::string pattern;
  std::multiset<uint64_t> indices;
};

}  // namespace

std::optional<ShardName> ParseShardName(std::string_view name) {
  const size_t of = name.rfind("-of-");
  if (of == name.npos || of == 0) {
    return std::nullopt;
  }
  const size_t dash = name.find_last_not_of(kDecimalDigits, of - 1);
  if (dash == name.npos || name[dash] != '-') {
    return std::nullopt;
  }
  ShardName shard{.prefix = name.substr(0, dash)};
  const auto index = std::from_chars(name.data() + dash + 1, name.data() + of, shard.index);
  const auto total = std::from_chars(name.data() + of + 4, name.data() + name.size(), shard.total);
  shard.total_text = {name.data() + of, total.ptr};
  return index.ec == std::errc() && total.ec == std::errc() ? std::optional(shard) : std::nullopt;
}

void CheckShards(const std::vector<FileInfo>& files) {
  std::map<std::pair<std::string_view, std::string_view>, std::map<uint64_t, ShardSet>> by_place;
  // A set may be spread over folders, as by partitions.
  std::map<std::pair<std::string_view, uint64_t>, std::multiset<uint64_t>> anywhere;
  for (const FileInfo& file : files) {
    if (const auto shard = ParseShardName(BaseName(file.path))) {
      ShardSet& set = by_place[{FolderOf(file.path), shard->prefix}][shard->total];
      if (set.indices.empty()) {
        set = {*shard, Cat("'", FolderOf(file.path), shard->prefix, "-*", shard->total_text, "*'")};
      }
      set.indices.insert(shard->index);
      anywhere[{shard->prefix, shard->total}].insert(shard->index);
    }
  }
  for (const auto& [place, sets] : by_place) {
    if (sets.size() > 1) {
      std::vector<std::string> patterns;
      for (const auto& [total, set] : sets) {
        patterns.push_back(set.pattern);
      }
      Fail(ErrorKind::kUsage, "the sets of shards ", ListNames(patterns, 5),
           " may hold the same rows; remove the stale set, or open one by its pattern");
    }
    const auto& [name, pattern, indices] = sets.begin()->second;
    if (const auto twice = std::ranges::adjacent_find(indices); twice != indices.end()) {
      Fail(ErrorKind::kUsage, "several files are shard ", *twice, " of ", pattern,
           "; remove the stale ones, or open that pattern to read them all");
    }
    const std::multiset<uint64_t>& spread = anywhere.at({name.prefix, name.total});
    if (indices.size() < name.total &&
        (spread.size() != name.total || std::ranges::adjacent_find(spread) != spread.end())) {
      uint64_t missing = indices.contains(name.total) && !indices.contains(0) ? 1 : 0;
      while (indices.contains(missing)) {
        ++missing;
      }
      Fail(ErrorKind::kNotFound, "only ", indices.size(), " of the ", name.total, " shards ",
           pattern, " are there; fetch the missing ones, of which the first is number ", missing,
           ", or open that pattern to read those that are there");
    }
  }
}

}  // namespace pqfeed
