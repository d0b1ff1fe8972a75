#pragma once

#include <memory>
#include <string>

#include "common/json.h"
#include "evaluate/assessment.h"

namespace pqfeed {

/// Of evaluations and plans.
constexpr int kEvaluationFormatVersion = 2;
constexpr const char* kEvaluationFileName = "results.json";

/// The records, and beside them the conclusions. For records side by side it is a list.
Json ResultsJson(const Assessment& assessment);
/// An entry of its `verdicts`.
Json OutcomeJson(const Outcome& outcome);

/// A plan's results leave out the long lists, and the digits past the sixth.
Record Abridged(Record record);

/// The file of results in a folder, or else `path` itself. Throws kNotFound.
std::string FindResults(const std::string& path);

/// Reads what `evaluate`, `run` or DLIO saved. Throws, naming the file, if it is damaged, of a
/// newer format or too large.
std::unique_ptr<Assessment> LoadResults(const std::string& file);

}  // namespace pqfeed
