#include "catalog/partitions.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "catalog/file_names.h"
#include "format/cast.h"
#include "io/address.h"
#include "io/path.h"

namespace pqfeed {
namespace {

constexpr std::string_view kHiveNull = "__HIVE_DEFAULT_PARTITION__";
/// DuckDB's, up to 1.4. Among strings it cannot be told from the word.
constexpr std::string_view kNullWord = "NULL";

template <typename Visit>
void EachPartition(std::string_view path, const Visit& visit) {
  for (size_t slash = 0; (slash = path.find('/')) != path.npos; path.remove_prefix(slash + 1)) {
    if (const size_t equals = path.find('='); equals > 0 && equals < slash) {
      visit(PercentDecode(path.substr(0, equals)), path.substr(equals + 1, slash - equals - 1));
    }
  }
}

template <typename Number>
std::string AsBytes(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

template <typename Number, typename... Format>
bool PrintsAs(Number number, std::string_view text, Format... format) {
  std::array<char, 64> printed{};
  const auto [end, error] = std::to_chars(printed.begin(), printed.end(), number, format...);
  return error == std::errc() && std::string_view(printed.begin(), end) == text;
}

template <typename Number>
Number Parse(std::string_view text) {
  Number number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

/// Empty unless the value prints back the same, but for zeros that end a fraction.
std::optional<std::string> ParseAs(DType dtype, std::string_view text) {
  if (dtype == DType::kInt64) {
    const auto number = Parse<int64_t>(text);
    return PrintsAs(number, text) ? std::optional(AsBytes(number)) : std::nullopt;
  }
  if (dtype == DType::kFloat64) {
    const auto number = Parse<double>(text);
    std::string_view plain = text;
    if (text.find('.') != text.npos && text.ends_with('0')) {
      plain = text.substr(0, text.find_last_not_of('0') + 1);
      plain.remove_suffix(plain.ends_with('.') ? 1 : 0);
    }
    const bool same = PrintsAs(number, text) || PrintsAs(number, plain, std::chars_format::fixed);
    // Past this, whole numbers are ids that a float would not keep apart.
    const bool is_id = text.find_first_of(".en") == text.npos && std::fabs(number) >= 0x1p53;
    return same && !is_id ? std::optional(AsBytes(number)) : std::nullopt;
  }
  const bool is_true = text == "true" || text == "True";
  return is_true || text == "false" || text == "False" ? std::optional(AsBytes(is_true))
                                                       : std::nullopt;
}

/// The first type in which each text is a value of its own. Fills in the values, as bytes.
DType ChooseType(std::map<std::string, std::optional<std::string>>& values) {
  for (const DType dtype : {DType::kInt64, DType::kFloat64, DType::kBool}) {
    std::set<std::string> distinct;
    const bool suits = std::ranges::all_of(values, [&](auto& entry) {
      entry.second = ParseAs(dtype, entry.first);
      return entry.second ? distinct.insert(*entry.second).second : entry.first == kNullWord;
    });
    if (suits && (values.empty() || !distinct.empty())) {
      return dtype;
    }
  }
  for (auto& [text, value] : values) {
    value = text;
  }
  return DType::kString;
}

/// With `as_text`, no value is taken for a number.
std::vector<Leaf> ReadPartition(const Tables& tables, const std::string& key, bool as_text) {
  std::vector<Leaf> leaves(tables.files.size(), Leaf{.ordinal = -1});
  std::map<std::string, std::optional<std::string>> values;
  for (size_t file = 0; file < leaves.size(); ++file) {
    std::optional<std::string>& own = leaves[file].constant;
    EachPartition(tables.path(file), [&](const std::string& name, std::string_view text) {
      if (name == key || LowerCase(name) == LowerCase(key)) {
        own = text == kHiveNull ? std::nullopt : std::optional(PercentDecode(text));
      }
    });
    if (own) {
      values.emplace(*own, *own);
    }
  }
  const DType dtype = as_text ? DType::kString : ChooseType(values);
  for (Leaf& leaf : leaves) {
    leaf.type.dtype = dtype;
    leaf.constant = leaf.constant ? values.at(*leaf.constant) : std::nullopt;
  }
  return leaves;
}

Candidate PartitionColumn(const Tables& tables, const std::string& key) {
  Candidate candidate{.source = {.constants = ReadPartition(tables, key, /*as_text=*/false)}};
  const std::vector<Leaf>& leaves = candidate.source.constants;
  Column& column = candidate.field.column;
  column = {.name = key, .dtype = leaves[0].type.dtype, .path = {{.name = key}}};
  for (size_t file = 0; file < leaves.size(); ++file) {
    column.nullable |= !leaves[file].constant && tables.files[file].rows() > 0;
  }
  candidate.source.has_null_values = column.nullable;
  return candidate;
}

void FillFromFolders(const Tables& tables, const std::string& key, Candidate& candidate) {
  const Column& column = candidate.field.column;
  std::vector<Leaf> leaves = ReadPartition(tables, key, column.is_bytes());
  if (column.path.size() > 1 || !column.temporal.empty() ||
      (!column.is_bytes() && leaves[0].type.dtype == DType::kString)) {
    candidate.refusal =
        Cat(tables.path(tables.schemas[candidate.source.stand_ins.begin()->first].file),
            ": column '", column.name, "' is only in the names of the folders, but other files ",
            "store it as ", column.TypeName(), "; open the files apart");
    return;
  }
  ConvertConstants(column.dtype, leaves);
  candidate.source.constants = std::move(leaves);
}

/// The length of the folder that all paths and their files lie in.
size_t SharedFolder(const Tables& tables, const std::vector<std::string>& paths) {
  std::string_view shared = tables.path(0);
  const auto meet = [&](std::string_view path) {
    shared = {shared.begin(), std::ranges::mismatch(shared, path).in1};
  };
  for (const std::string& path : paths) {
    meet(JoinPath(path, ""));
  }
  for (const FileInfo& file : *tables.listed) {
    meet(file.path);
  }
  return FolderOf(shared).size();
}

}  // namespace

std::vector<std::string> PartitionKeys(std::string_view path) {
  std::vector<std::string> keys;
  EachPartition(path, [&](std::string key, std::string_view) { keys.push_back(std::move(key)); });
  return keys;
}

std::vector<Candidate> FindPartitions(const Tables& tables, const std::vector<std::string>& paths,
                                      const DatasetOptions& options,
                                      std::vector<Candidate>& stored) {
  std::set<std::string> named(options.columns.begin(), options.columns.end());
  for (const Stack& stack : options.stacks) {
    named.insert(stack.columns.begin(), stack.columns.end());
  }
  const bool every_key = options.partitions == true && !options.stacks_only;
  const bool keys_below =
      !options.partitions.has_value() && options.columns.empty() && !options.stacks_only;
  const size_t root = SharedFolder(tables, paths);
  std::vector<std::string> keys;
  std::set<std::string> seen;
  std::string_view last_folder;
  for (const FileInfo& file : *tables.listed) {
    if (std::exchange(last_folder, FolderOf(file.path)) == FolderOf(file.path)) {
      continue;
    }
    EachPartition(file.path, [&](const std::string& key, std::string_view text) {
      const bool by_default = keys_below && text.data() > file.path.data() + root &&
                              (key != "split" || options.split.empty());
      if ((every_key || by_default || named.contains(key)) && seen.insert(LowerCase(key)).second) {
        keys.push_back(key);
      }
    });
  }
  std::vector<Candidate> candidates;
  for (const std::string& key : keys) {
    const auto same = std::ranges::find_if(stored, [&](const Candidate& candidate) {
      const Column& column = candidate.field.column;
      return column.name == key || LowerCase(column.path[0].name) == LowerCase(key);
    });
    if (same == stored.end()) {
      candidates.push_back(PartitionColumn(tables, key));
    } else if (same->refusal.empty() && !same->source.stand_ins.empty()) {
      FillFromFolders(tables, key, *same);
    }
  }
  return candidates;
}

void AddTableConstants(const Tables& tables, const TablePlan& table, size_t index,
                       Candidate& candidate) {
  const TablePlan::Column& column = table.columns[index];
  if (column.constants.empty() || candidate.source.stand_ins.empty()) {
    return;
  }
  if (column.path.size() > 1) {
    candidate.refusal =
        Cat(table.root, ": column '", candidate.field.column.name,
            "' is a nested field with a default value, which pqfeed cannot fill in");
  }
  for (const FileInfo& file : *tables.listed) {
    candidate.source.constants.push_back({.ordinal = -1,
                                          .type = {.dtype = column.dtype},
                                          .constant = column.constants[table.Find(file.path)]});
  }
}

void ConvertConstants(DType dtype, std::vector<Leaf>& leaves) {
  for (Leaf& leaf : leaves) {
    if (leaf.constant && dtype < DType::kString && leaf.type.dtype != dtype) {
      std::string converted(ByteWidth(dtype), '\0');
      CastNumbers(leaf.type.dtype, reinterpret_cast<const std::byte*>(leaf.constant->data()), 1,
                  dtype, reinterpret_cast<std::byte*>(converted.data()));
      leaf.constant = std::move(converted);
    }
    leaf.type.dtype = dtype;
  }
}

}  // namespace pqfeed
