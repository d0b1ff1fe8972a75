

#include <deque>
#include <filesystem>
#include <iostream>

#include "base/fail.h"
#include "cli/command.h"
#include "cli/report_flags.h"
#include "common/files.h"
#include "common/text.h"
#include "evaluate/results_file.h"

namespace pqfeed {
namespace {

namespace fs = std::filesystem;

class ReportCommand final : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Words("DIR", "Folders that `evaluate -o`, `run -o` or DLIO wrote", paths_);
    flags.Text("-o,--output", "DIR",
               "Folder for the report (default: DIR itself, or for several a new one in "
               "pqfeed-results/)",
               folder_);
    report_flags_.Declare(flags);
  }

  int Run(Collective& ranks) override {
    if (paths_.empty()) {
      Fail(ErrorKind::kUsage, "DIR is missing: give a folder that `evaluate` or `run` wrote");
    }
    const std::unique_ptr<Assessment> assessment = Load();
    ChooseFolder(*assessment, ranks);
    if (ranks.rank() == 0) {
      try {
        report_flags_.Write(*assessment, folder_, assessment->plan().has_value());
      } catch (const Json::exception& error) {
        Corrupt(Join(report_flags_.outputs.inputs, " or "), ": damaged: ", error.what());
      }
      report_flags_.Print(*assessment, folder_);
    }
    return report_flags_.ExitStatus(*assessment);
  }

 private:
  std::unique_ptr<Assessment> Load() {
    std::vector<Record> records;
    for (const std::string& path : paths_) {
      std::unique_ptr<Assessment> one =
          LoadResults(report_flags_.outputs.inputs.emplace_back(FindResults(path)));
      if (paths_.size() == 1) {
        return one;
      }
      for (Record record : one->records()) {
        record.name = one->plan() ? Cat(path, ": ", record.name) : path;
        records.push_back(std::move(record));
      }
    }
    return std::make_unique<Assessment>(std::move(records));
  }

  void ChooseFolder(const Assessment& assessment, const Collective& ranks) {
    if (ranks.rank() != 0) {
      return;
    }
    const fs::path file = report_flags_.outputs.inputs.front();
    std::string& markdown = report_flags_.markdown;
    if (folder_.empty() && assessment.plan() && file.filename() != kEvaluationFileName) {
      // A page's JSON gives that page again.
      markdown = markdown.empty() ? fs::path(file).replace_extension(".md").string() : markdown;
      return;
    }
    if (folder_.empty()) {
      folder_ = paths_.size() > 1 ? NewResultsFolder("report")
                                  : (file.has_parent_path() ? file.parent_path().string() : ".");
    }
    MakeOutputFolder(folder_);
    const std::string results = fs::path(folder_) / kEvaluationFileName;
    if (fs::exists(results) && (paths_.size() > 1 || !report_flags_.outputs.IsInput(results))) {
      Fail(ErrorKind::kUsage, folder_, " holds an evaluation, whose report would be lost; choose ",
           "another -o");
    }
  }

  std::vector<std::string> paths_;
  std::string folder_;
  ReportFlags report_flags_;
};

}  // namespace

std::unique_ptr<Command> NewReportCommand() { return std::make_unique<ReportCommand>(); }

}  // namespace pqfeed
