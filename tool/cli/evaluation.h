#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/report_flags.h"
#include "cli/shared_flags.h"
#include "evaluate/cases.h"
#include "evaluate/evaluation_folder.h"

namespace pqfeed {

/// One evaluation, from its flags to its folder: the command's own, or one of a plan's. Every rank
/// makes the same calls, in this order.
class Evaluation {
 public:
  /// The flags that bear on what is measured.
  void Declare(Flags& flags);
  /// Finds whatever fault can be found without measuring. `arguments` are the words after "pqfeed",
  /// and `folder` is for the results, or empty for a new one.
  void Prepare(const std::vector<std::string>& arguments, const std::string& folder,
               Collective& ranks);
  /// Takes the folder, and what it holds of this evaluation.
  void Open(ReportFlags report, Collective& ranks);
  double ExpectedSeconds() const;
  /// Measures what the folder lacks, and saves the results and the report after each measurement.
  void Run(Collective& ranks);

  /// As it stands, also after Run has thrown.
  const Record& record() const { return record_; }
  const std::string& folder() const { return folder_; }
  /// The files that it reads.
  std::vector<std::string> Inputs() const;
  /// --data-dir.
  std::string& data_folder() { return settings_.data_folder; }

 private:
  void CompleteSettings(Collective& ranks);

  WorkloadFlags workload_flags_;
  EvaluationSettings settings_;
  bool capacity_ = false;
  std::string folder_;
  std::optional<EvaluationFolder> opened_;
  ReportFlags report_;
  std::vector<CasePlan> plans_;
  Record record_;
};

void SayExpected(double seconds, const Collective& ranks);

}  // namespace pqfeed
