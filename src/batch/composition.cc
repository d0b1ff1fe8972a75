#include "batch/composition.h"

#include <algorithm>

#include "base/fail.h"

namespace pqfeed {

ColumnRows::ColumnRows(const Batch& batch, size_t column) : view(batch.column(column)) {
  if (const Column& type = batch.columns()[column]; type.is_fixed()) {
    row_values = type.row_values();
    item_values = type.shape.empty() || row_values == 0 ? 1 : row_values / type.shape[0];
  }
}

ColumnRows::ColumnRows(const TokenLists& lists)
    : view{.values = lists.values, .offsets = {lists.offsets}} {}

size_t ColumnOfSource(const Mixture& mix, size_t source, const std::string& name) {
  const std::vector<Column>& columns = mix.sources[source].reader->dataset().columns;
  std::string names;
  for (size_t index = 0; index < columns.size() && !columns[index].masks_struct; ++index) {
    if (columns[index].name == name) {
      return index;
    }
    names += Cat(index > 0 ? ", '" : "'", columns[index].name, "'");
  }
  Fail(ErrorKind::kUsage, mix.sources.size() > 1 ? Cat("source ", source) : "the dataset",
       " has no column '", name, "', only ", names);
}

size_t ListColumnOfSource(const Mixture& mix, size_t source, const std::string& name) {
  const size_t index = ColumnOfSource(mix, source, name);
  if (const Column& column = mix.sources[source].reader->dataset().columns[index];
      column.is_fixed() && column.shape.empty()) {
    Fail(ErrorKind::kUsage, "column '", name, "' is ", column.TypeName(),
         ", whose rows have no length; name a column of lists or strings");
  }
  return index;
}

std::string NameOfRow(const Mixture& mix, const SourceRows& rows, size_t row) {
  return Cat("sample ", rows.ids[row],
             mix.sources.size() > 1 ? Cat(" of source ", rows.source) : "");
}

size_t AddIndexColumn(std::vector<Column>& columns, const std::string& name,
                      std::vector<int64_t> shape) {
  if (std::ranges::find(columns, name, &Column::name) != columns.end()) {
    Fail(ErrorKind::kUsage, "a batch would have two columns named '", name, "'");
  }
  const auto added = columns.insert(
      std::ranges::find_if(columns, &Column::masks_struct),
      {.name = name, .dtype = DType::kInt32, .shape = std::move(shape), .path = {{.name = name}}});
  return added - columns.begin();
}

}  // namespace pqfeed
