#include "cli/report_flags.h"

#include <filesystem>
#include <iostream>

#include "base/fail.h"
#include "cli/shared_flags.h"
#include "common/files.h"
#include "common/text.h"
#include "evaluate/results_file.h"
#include "report/report.h"

namespace pqfeed {
namespace {

void PrepareMarkdown(const std::string& markdown) {
  if (!markdown.empty()) {
    MakeOutputFolder(std::filesystem::absolute(markdown).parent_path());
  }
}

}  // namespace

void ReportFlags::Declare(Flags& flags) {
  flags.Custom("--markdown", "FILE",
               "Also write the Markdown here, with links to the report's folder",
               [this](const std::string& path) {
                 if (!Lower(path).ends_with(".md")) {
                   Fail(ErrorKind::kUsage, "'", path, "' does not end in .md");
                 }
                 markdown = path;
               });
  flags.Switch("--require-go", "Exit with 3 unless the verdict is GO", require_go);
  DeclareForceFlag(flags, outputs);
  DeclareJsonFlag(flags, json);
}

void ReportFlags::Reserve(const std::string& folder, const Assessment* saved, bool for_plan) {
  PrepareMarkdown(markdown);
  if (saved != nullptr) {
    outputs.Adopt(ReportFiles(*saved, folder, markdown, true));
    outputs.Adopt(std::filesystem::path(folder) / kEvaluationFileName);
  }
  for (const std::string& path : ReportPaths(folder, markdown, for_plan)) {
    outputs.Check(path);
  }
}

void ReportFlags::Write(const Assessment& assessment, const std::string& folder, bool save) {
  PrepareMarkdown(markdown);
  const std::string results = std::filesystem::path(folder) / kEvaluationFileName;
  Files files = ReportFiles(assessment, folder, markdown, save || outputs.IsInput(results));
  // Results that are rendered again stay as they were saved.
  std::erase_if(files, [&](const auto& file) {
    return file.first.ends_with(".json") && outputs.IsInput(file.first);
  });
  outputs.Write(files);
}

void ReportFlags::Print(const Assessment& assessment, const std::string& folder) const {
  if (json) {
    PrintJson(ResultsJson(assessment));
    return;
  }
  const std::string page = std::filesystem::path(folder) / "report.md";
  std::cout << RenderSummary(assessment)
            << "\nReport: " << OneLine(folder.empty() ? markdown : page + " and report.html")
            << "\n";
}

int ReportFlags::ExitStatus(const Assessment& assessment) const {
  return require_go && assessment.overall().judgement.verdict != Verdict::kGo ? kExitNotGo
                                                                              : kExitDone;
}

}  // namespace pqfeed
