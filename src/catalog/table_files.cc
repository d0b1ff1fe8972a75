#include "catalog/table_files.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/parallel.h"
#include "catalog/table_plan.h"
#include "catalog/walk.h"
#include "catalog/wording.h"

namespace pqfeed {
namespace {

/// A table's splits are the values of its partition `split`.
void KeepSplitOfTable(const TablePlan& table, const DatasetOptions& options, bool below_path,
                      std::vector<size_t>& chosen) {
  const auto column = std::ranges::find_if(table.columns, [](const TablePlan::Column& one) {
    return one.is_partition && one.path[0].name == "split" && one.dtype == DType::kString;
  });
  if (column == table.columns.end()) {
    if (!below_path) {
      Fail(ErrorKind::kUsage, table.root,
           " is a table whose files are not all partitioned by 'split'; leave out ",
           SpellOption(options.interface, "split"));
    }
    return;  // the split chose the table
  }
  std::set<std::string> names;
  std::erase_if(chosen, [&](size_t file) {
    names.insert(column->constants[file].value_or("null"));
    return column->constants[file] != options.split;
  });
  if (chosen.empty()) {
    Fail(ErrorKind::kNotFound, table.root, " has no split '", options.split, "'; it has ",
         ListNames(std::vector(names.begin(), names.end()), 10));
  }
}

}  // namespace

std::string AddTableFiles(Store& store, const std::string& path, const DatasetOptions& options,
                          std::vector<FileInfo>& files) {
  const TablePlan& table = *options.table;
  const std::string name =
      Cat("version ", table.version, " of the ", table.format, " table ", table.root);
  const Location location =
      path == table.root ? Location{Location::Kind::kFolder, path} : Locate(store, path);
  const std::string real = path == table.root ? path : RealFolder(location.root);
  const bool below_path = table.root.starts_with(real) && table.root != real;
  if (!real.starts_with(table.root) && (!below_path || location.kind == Location::Kind::kFile)) {
    Fail(ErrorKind::kUsage, path, " is not in the table ", table.root, "; open them apart");
  }
  if (!options.config.empty() && !below_path) {
    Fail(ErrorKind::kUsage, table.root, " is a table, which has no config; leave out ",
         SpellOption(options.interface, "config"));
  }
  const auto takes = [&](std::string_view file) {
    if (location.kind == Location::Kind::kFolder) {
      return table.root.starts_with(real) || file.starts_with(real);
    }
    return file.starts_with(real) && (location.kind == Location::Kind::kFile
                                          ? file.substr(real.size()) == location.rest
                                          : GlobTakes(location.rest, file.substr(real.size())));
  };
  std::vector<size_t> chosen;
  for (size_t file = 0; file < table.files.size(); ++file) {
    if (takes(table.files[file].path)) {
      chosen.push_back(file);
    }
  }
  if (chosen.empty()) {
    Fail(ErrorKind::kNotFound, path, ": ", name,
         " has no rows there. To read files as they are stored, pass a list of them");
  }
  if (!options.split.empty()) {
    KeepSplitOfTable(table, options, below_path, chosen);
  }
  const size_t first = files.size();
  files.resize(first + chosen.size());
  ParallelFor(chosen.size(), RequestsAtOnce(store), [&](size_t i) {
    const std::string& live = table.files[chosen[i]].path;
    const std::optional<FileInfo> info = store.Stat(live);
    if (!info || info->is_folder) {
      Fail(ErrorKind::kNotFound, live, " is gone, though ", name,
           " lists it; the files of old versions may have been cleaned away");
    }
    files[first + i] = *info;
  });
  return "the live files of " + name;
}

}  // namespace pqfeed
