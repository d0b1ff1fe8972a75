#include "catalog/column_mapping.h"

#include <algorithm>

#include "base/fail.h"
#include "catalog/file_names.h"

namespace pqfeed {
namespace {

bool IsField(const PathStep& step) { return step.kind == PathStep::Kind::kField; }

std::string JoinFields(const std::vector<PathStep>& path, char after) {
  std::string names;
  for (const PathStep& step : path) {
    names += IsField(step) ? step.name + after : "";
  }
  return names;
}

std::string DottedName(const std::vector<PathStep>& path) {
  std::string name = JoinFields(path, '.');
  name.pop_back();
  return name;
}

/// A map's keys and values have the map's id.
std::string IdKey(int32_t field_id, const std::vector<PathStep>& path) {
  std::string key = Cat(field_id);
  for (size_t step = path.size(); step-- > 1;) {
    if (IsField(path[step])) {
      if (path[step - 1].kind != PathStep::Kind::kMap) {
        break;
      }
      key += "." + path[step].name;
    }
  }
  return key;
}

}  // namespace

ColumnMapping::ColumnMapping(const TablePlan& table) {
  for (const TablePlan::Column& column : table.columns) {
    if (column.field_id) {
      by_id_[IdKey(*column.field_id, column.path)] = &column;
    }
    for (const std::string& name : column.stored_names) {
      by_name_[name] = &column;
      by_name_.emplace(LowerCase(name), &column);
    }
  }
}

std::optional<SchemaLeaf> ColumnMapping::Rename(SchemaLeaf leaf) const {
  const TablePlan::Column* column = nullptr;
  const auto look_up = [&](const auto& columns, const std::string& key) {
    if (const auto found = columns.find(key); column == nullptr && found != columns.end()) {
      column = found->second;
    }
  };
  if (leaf.field_id && !by_id_.empty()) {
    look_up(by_id_, IdKey(*leaf.field_id, leaf.path));
  } else if (by_name_.empty()) {
    Fail(ErrorKind::kUnsupported, "column '", leaf.name,
         "' has no field id, and the table has no name mapping");
  } else {
    look_up(by_name_, JoinFields(leaf.path, '\0'));
    look_up(by_name_, LowerCase(JoinFields(leaf.path, '\0')));
  }
  if (column == nullptr) {
    return std::nullopt;
  }
  if (std::ranges::count_if(leaf.path, IsField) != std::ranges::count_if(column->path, IsField)) {
    Fail(ErrorKind::kUnsupported, "column '", leaf.name, "' is nested otherwise than '",
         DottedName(column->path), "', which it is in the table");
  }
  auto own = column->path.begin();
  for (PathStep& step : leaf.path) {
    if (IsField(step)) {
      own = std::find_if(own, column->path.end(), IsField);
      step.name = own++->name;
    }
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
