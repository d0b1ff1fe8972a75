#include "catalog/column_mapping.h"

#include <algorithm>

#include "base/fail.h"
#include "catalog/file_names.h"

namespace pqfeed {
namespace {

bool IsField(const PathStep& step) { return step.kind == PathStep::Kind::kField; }

std::vector<std::string> FieldNames(const std::vector<PathStep>& path) {
  std::vector<std::string> names;
  for (const PathStep& step : path) {
    if (IsField(step)) {
      names.push_back(step.name);
    }
  }
  return names;
}

std::string DottedName(const std::vector<PathStep>& path) {
  std::string name;
  for (const std::string& field : FieldNames(path)) {
    name += field + '.';
  }
  name.pop_back();
  return name;
}

/// Extends the key of a struct to that of a field in it.
void AddField(std::string& key, const std::string& name, std::optional<int32_t> id) {
  key = (id ? Cat(*id) : key + name) + '\0';
}

}  // namespace

ColumnMapping::ColumnMapping(const TablePlan& table) {
  for (const TablePlan::Column& column : table.columns) {
    const std::vector<std::string> names = FieldNames(column.path);
    std::string key;
    for (size_t field = 0; field < column.field_ids.size(); ++field) {
      AddField(key, names.at(field), column.field_ids[field]);
      by_id_.try_emplace(key, names.begin(), names.begin() + static_cast<int>(field) + 1);
    }
    for (const std::string& stored : column.stored_names) {
      size_t end = 0;
      for (auto last = names.begin(); last != names.end();) {
        end = stored.find('\0', end) + 1;
        const std::vector<std::string>& own =
            by_name_[stored.substr(0, end)] = {names.begin(), ++last};
        by_name_.emplace(LowerCase(stored.substr(0, end)), own);
      }
    }
  }
}

std::optional<SchemaLeaf> ColumnMapping::Rename(SchemaLeaf leaf) const {
  const bool by_id = leaf.field_ids[0] && !by_id_.empty();
  if (!by_id && by_name_.empty()) {
    Fail(ErrorKind::kUnsupported, "column '", leaf.name,
         "' has no field id, and the table has no name mapping");
  }
  const auto& known = by_id ? by_id_ : by_name_;
  std::string key;
  size_t fields = 0;
  bool dropped = false;
  for (PathStep& step : leaf.path) {
    if (!IsField(step)) {
      continue;
    }
    AddField(key, step.name, by_id ? leaf.field_ids[fields] : std::nullopt);
    ++fields;
    auto found = known.find(key);
    found = found == known.end() ? known.find(LowerCase(key)) : found;
    dropped = dropped || found == known.end();
    if (dropped && fields == 1) {
      return std::nullopt;
    }
    if (!dropped && found->second.size() != fields) {
      Fail(ErrorKind::kUnsupported, "column '", leaf.name, "' is nested otherwise in the table");
    }
    step.name = dropped ? step.name + " (dropped)" : found->second.back();
  }
  leaf.name = DottedName(leaf.path);
  return leaf;
}

SchemaLeaf LeafOf(const TablePlan::Column& column) {
  SchemaLeaf leaf{.name = DottedName(column.path),
                  .path = column.path,
                  .type = {.dtype = column.dtype},
                  .temporal = column.temporal,
                  .uuid = column.uuid};
  leaf.nesting.item_definition.resize(column.path.size() -
                                      std::ranges::count_if(column.path, IsField));
  return leaf;
}

}  // namespace pqfeed
