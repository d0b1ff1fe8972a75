#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/json.h"
#include "workload/read_settings.h"
#include "workload/workload.h"

namespace pqfeed {

struct VerifyPlan {
  std::string data;
  Workload workload;
  ReadSettings settings;
  /// Each is compared with `paged`.
  std::vector<ReaderKind> readers = {ReaderKind::kPersistent, ReaderKind::kHandle,
                                     ReaderKind::kReopen};
  /// The most to compare with any reader; 0 for a whole epoch.
  uint64_t samples = 0;
  /// The most for the readers that decode a row group for each sample; 0 for a few seconds' worth.
  uint64_t slow_samples = 0;
  /// For each reader, which is compared on at least one batch; 0 for no limit.
  double runtime_s = 0;
};

struct Difference {
  size_t row = 0;
  /// Empty if it is the order that differs.
  std::optional<size_t> column;
  std::string cause;
};

/// The first row that differs in its id, a null, a length or a bit.
std::optional<Difference> FirstDifference(const Batch& a, const Batch& b);

/// The result that docs/results.md describes. After Ctrl-C it is incomplete, and workers are left
/// behind, so the process must then _exit.
Json VerifyReaders(VerifyPlan plan);

}  // namespace pqfeed
