#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "job/collective.h"
#include "pqfeed/error.h"

namespace pqfeed {

struct ChildOptions {
  /// From SerializeWorkload. It is handed over in private, secrets included; the arguments then
  /// need no -w. KEY=VALUE words among them apply on top of it.
  std::string workload;
  /// Past this the child is interrupted, and killed if it does not stop. 0 for no limit.
  double time_limit_s = 0;
  /// Called often, with the seconds that the child expects to take yet, once it has said so.
  std::function<void(std::optional<double> left_s)> on_progress;
};

struct ChildResult {
  enum class Status {
    kDone,         // it printed a result, which for `verify` may be a mismatch
    kInterrupted,  // by Ctrl-C
    kTimedOut,
    kOutOfMemory,  // refused for its budget; `error` gives the amount needed
    kFailed,
  };

  Status status = Status::kFailed;
  /// What rank 0's child printed. After an interrupt or a time-out, the incomplete result if there
  /// is one; else empty.
  std::string json;
  /// One line, unless done.
  std::string error;
  ErrorKind error_kind = ErrorKind::kIo;
};

/// Runs `pqfeed ARGUMENTS --json` in a process of its own, passing Ctrl-C on. Every rank calls it,
/// their children form one job, and all get the same result; a failed child ends the other
/// children, not their parents. To run on one rank only, pass a SoloCollective.
ChildResult RunChild(const std::vector<std::string>& arguments, const ChildOptions& options,
                     Collective& ranks);

}  // namespace pqfeed
