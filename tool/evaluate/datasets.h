#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "evaluate/data_location.h"
#include "evaluate/measure.h"

namespace pqfeed {

/// Makes an evaluation's datasets when they are first needed, and owns them until they are
/// released. Every rank makes the same calls.
class Datasets {
 public:
  /// `token` goes into the folders' names.
  Datasets(const EvaluationSettings& settings, std::string token, Collective& ranks)
      : settings_(settings), token_(std::move(token)), ranks_(ranks) {}

  /// Makes the case's data ready, and describes it in `measured`. Where it does not fit in memory,
  /// sets the obstacle there instead and returns nothing.
  std::optional<ReadyCase> Prepare(const CasePlan& plan, Case& measured,
                                   const std::function<void()>& on_progress);

  void Release(const std::string& name);

 private:
  /// Returns why it does not fit in memory; empty if it was made.
  std::string Generate(const CasePlan& plan, const std::function<void()>& on_progress);

  const EvaluationSettings& settings_;
  const std::string token_;
  Collective& ranks_;
  std::map<std::string, std::unique_ptr<DataLocation>> locations_;
};

}  // namespace pqfeed
