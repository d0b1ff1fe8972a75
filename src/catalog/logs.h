#pragma once

#include <string>
#include <vector>

#include "catalog/walk.h"
#include "pqfeed/reader.h"

/// Folders whose files count only as far as a log says so.
namespace pqfeed {

struct LoggedFolder {
  enum class Kind { kDelta, kIceberg, kHudi, kSparkStream };

  Kind kind = Kind::kDelta;
  /// With a last slash, and as RealFolder gives it.
  std::string root;
};

/// The one that the location is, or lies in.
std::optional<LoggedFolder> FindLogAround(Store& store, const Location& location, const Walk& walk);

/// Throws for a table, which is TableNeedsPlan where a plan would help.
void RefuseTable(const LoggedFolder& folder, Interface interface);

/// Drops the files that Spark or Databricks never committed, or has replaced. Refuses tables that
/// lie below the location and hold any of the files.
void KeepCommitted(Store& store, const Location& location, const Walk& walk,
                   const std::optional<LoggedFolder>& around, Interface interface,
                   std::vector<FileInfo>& files);

}  // namespace pqfeed
