#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "evaluate/cases.h"

namespace pqfeed {

// What an evaluation has yet to measure, and how long that should take.

/// A case's tasks, the readers interleaved. A kProbe stands for a reader's whole search.
std::vector<Task> TasksOf(const EvaluationSettings& settings, const Record& record, size_t index);
/// Not so for what is already measured, nor for what cannot change the reader's verdict.
bool Wanted(const Task& task, const Record& record, const Case& measured);
/// The next run of a reader's capacity search. A count needs both runs to pass, and one to fail.
std::optional<Task> NextProbe(const Record& record, const Case& measured,
                              const std::string& reader);

double SecondsToMake(const CasePlan& plan);
/// For the cases from `first` on, with the datasets that are not among those `made`.
double SecondsFrom(size_t first, std::set<std::string> made, const EvaluationSettings& settings,
                   const std::vector<CasePlan>& plans, const Record& record);

}  // namespace pqfeed
