#pragma once

#include <string>
#include <string_view>

#include "common/json.h"
#include "pqfeed/schema.h"
#include "probe/backend.h"
#include "workload/workload.h"

namespace pqfeed {

/// The commit that was built, with "-dirty" after changes, or "unknown" outside a checkout.
const char* Commit();
/// The `versions` object of a result.
Json Versions();

/// The keys that every result has (docs/results.md), with `complete` true.
Json NewResult(std::string_view kind, const std::string& data, const DatasetInfo& dataset,
               const Backend& backend, const Workload& workload);

/// The storage that holds the dataset's files.
Backend BackendOf(const DatasetInfo& dataset, const StorageOptions& options);

/// Null where the divisor is 0.
Json RatioOrNull(double dividend, double divisor);

}  // namespace pqfeed
