#include "catalog/partitions.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace pqfeed {
namespace {

constexpr std::string_view kHiveNull = "__HIVE_DEFAULT_PARTITION__";

std::string UrlDecode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

template <typename Visit>
void EachPartition(std::string_view path, const Visit& visit) {
  for (size_t slash = 0; (slash = path.find('/')) != path.npos; path.remove_prefix(slash + 1)) {
    if (const size_t equals = path.find('='); equals > 0 && equals < slash) {
      visit(UrlDecode(path.substr(0, equals)), path.substr(equals + 1, slash - equals - 1));
    }
  }
}

std::optional<int64_t> ParseInteger(const std::string& text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

Candidate ReadPartition(const Tables& tables, const std::string& key) {
  Candidate candidate;
  Column& column = candidate.field.column;
  column = {.name = key, .dtype = DType::kInt64, .path = {{.name = key}}};
  std::vector<Leaf>& leaves = candidate.source.partition;
  leaves.resize(tables.files.size(), Leaf{.ordinal = -1});
  for (size_t file = 0; file < leaves.size(); ++file) {
    std::optional<std::string>& value = leaves[file].partition_value;
    EachPartition(tables.path(file), [&](const std::string& name, std::string_view text) {
      if (name == key) {
        value = text == kHiveNull ? std::nullopt : std::optional(UrlDecode(text));
      }
    });
    column.nullable |= !value && tables.files[file].rows() > 0;
    column.dtype = value && !ParseInteger(*value) ? DType::kString : column.dtype;
  }
  candidate.source.has_null_values = column.nullable;
  const bool integers = column.dtype == DType::kInt64;
  for (Leaf& leaf : leaves) {
    leaf.type = {.physical = integers ? PhysicalType::kInt64 : PhysicalType::kByteArray,
                 .dtype = column.dtype};
    if (integers && leaf.partition_value) {
      const int64_t number = ParseInteger(*leaf.partition_value).value_or(0);
      leaf.partition_value.emplace(reinterpret_cast<const char*>(&number), sizeof number);
    }
  }
  return candidate;
}

}  // namespace

std::vector<std::string> PartitionKeys(std::string_view path) {
  std::vector<std::string> keys;
  EachPartition(path, [&](std::string key, std::string_view) { keys.push_back(std::move(key)); });
  return keys;
}

std::vector<Candidate> FindPartitions(const Tables& tables, const DatasetOptions& options,
                                      const std::vector<Candidate>& stored) {
  std::set<std::string> wanted(options.columns.begin(), options.columns.end());
  for (const Stack& stack : options.stacks) {
    wanted.insert(stack.columns.begin(), stack.columns.end());
  }
  std::set<std::string> taken;
  for (const Candidate& candidate : stored) {
    taken.insert({candidate.field.column.name, candidate.field.column.path[0].name});
  }
  std::vector<Candidate> candidates;
  for (const FileInfo& file : *tables.listed) {
    for (const std::string& key : PartitionKeys(file.path)) {
      if (((options.partitions && !options.stacks_only) || wanted.contains(key)) &&
          taken.insert(key).second) {
        candidates.push_back(ReadPartition(tables, key));
      }
    }
  }
  return candidates;
}

}  // namespace pqfeed
