#pragma once

#include <functional>
#include <string>
#include <vector>

#include "evaluate/cases.h"
#include "job/collective.h"

namespace pqfeed {

/// The record of an evaluation that has measured nothing yet. Every rank calls it.
Record NewRecord(const EvaluationSettings& settings, const std::vector<CasePlan>& plans,
                 Collective& ranks);

/// Measures whatever `record` still lacks, and calls `save` after each measurement. After Ctrl-C it
/// returns with the record incomplete. Every rank calls it, and their records stay the same.
/// `token` names the folders of generated data, and must be the same when the evaluation resumes.
void Evaluate(const EvaluationSettings& settings, const std::vector<CasePlan>& plans,
              const std::string& token, Record& record, const std::function<void()>& save,
              Collective& ranks);

/// Sixteen hex digits.
std::string DigestOf(const std::string& text);

}  // namespace pqfeed
