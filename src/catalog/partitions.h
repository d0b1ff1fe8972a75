#pragma once

#include <vector>

#include "catalog/tables.h"

/// Columns that have one value in each file.
namespace pqfeed {

/// The `key=value` folder names that the options ask for. Where the files have a column of a key's
/// name, that is used, and gets the key's value in those that lack it.
std::vector<Candidate> FindPartitions(const Tables& tables, const std::vector<std::string>& paths,
                                      const DatasetOptions& options,
                                      std::vector<Candidate>& stored);

/// The keys in a path's folder names, outermost first.
std::vector<std::string> PartitionKeys(std::string_view path);

/// Gives the candidate the constants of the table's column `index`.
void AddTableConstants(const Tables& tables, const TablePlan& table, size_t index,
                       Candidate& candidate);

/// Throws kUnsupported for a number that does not fit.
void ConvertConstants(DType dtype, std::vector<Leaf>& leaves);

}  // namespace pqfeed
