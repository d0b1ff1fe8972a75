#pragma once

#include <map>
#include <string>

#include "catalog/tables.h"

/// Columns that some files lack.
namespace pqfeed {

/// Makes the candidate null in the files of each schema for which it has no slot, or refuses it
/// where those have something else in its place.
void AddStandIns(const Tables& tables, Candidate& candidate);

/// Tells files whose columns have changed from files that are different tables.
class TableComparison {
 public:
  TableComparison(const Tables& tables, const DatasetOptions& options)
      : tables_(tables), options_(options) {}

  /// Why the column `name` of one file cannot be null in another; empty if it can.
  std::string Refusal(const std::string& name, size_t having, size_t lacking);

 private:
  std::string Compare(size_t a, size_t b) const;
  std::string FolderAdvice(size_t a, size_t b) const;

  const Tables& tables_;
  const DatasetOptions& options_;
  std::map<std::pair<size_t, size_t>, std::string> compared_;
};

}  // namespace pqfeed
