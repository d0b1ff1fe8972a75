#include "report/report.h"

#include <algorithm>
#include <filesystem>

#include "evaluate/results_file.h"
#include "report/answer.h"
#include "report/charts.h"
#include "report/method.h"
#include "report/notes.h"
#include "report/tables.h"

namespace pqfeed {
namespace {

namespace fs = std::filesystem;
using Blocks = Document::Blocks;

/// Leaves out lists and tables that are empty.
void Append(Blocks& blocks, const Blocks& more) {
  std::ranges::copy_if(more, std::back_inserter(blocks), [](const Document::Block& block) {
    const auto* list = std::get_if<Document::List>(&block);
    const auto* table = std::get_if<Document::Table>(&block);
    return (list == nullptr || !list->items.empty()) && (table == nullptr || !table->rows.empty());
  });
}

Blocks Compose(const Assessment& assessment) {
  Blocks blocks = Opening(assessment);
  Append(blocks, {Cautions(assessment), VerdictTable(assessment)});
  Append(blocks, LayoutNotes(assessment));
  Document::List remarks;
  for (const std::string& note : assessment.plan().value_or(PlanHeader{}).notes) {
    remarks.items.push_back({"", note});
  }
  Append(blocks, {remarks});

  bool folded = false;
  const auto section = [&](const char* heading, const std::string& introduction,
                           Document::Table table, const Blocks& more = {}) {
    if (!table.rows.empty()) {
      table.folded = folded;
      Append(blocks, {Document::Heading{heading}, Document::Paragraph{"", introduction}, table});
      Append(blocks, more);
    }
  };
  const bool has_demand = std::ranges::any_of(
      assessment.outcomes(), [](const Outcome& own) { return own.target().full_rate() > 0; });
  section("Each reader",
          std::string("Rates are per accelerator, and count the samples' decoded bytes. The top "
                      "rate is what a reader delivers when the accelerator takes no time, counted "
                      "from before its first read.") +
              (has_demand ? " Utilization is the share of its time that the accelerator computes, "
                            "but never more than the top rate sustains. DLIO's count leaves out "
                            "the first step, and so all that is read ahead by then. Headroom is "
                            "the multiple of the target that the reader delivers."
                          : ""),
          ReaderTable(assessment, false), {ReaderReasons(assessment), ReaderLegend(assessment)});
  Append(blocks, ThroughputChart(assessment));
  Append(blocks, TimelineChart(assessment));
  section("Capacity", "These are the most accelerators that pass, by the same rule as the verdict.",
          CapacityTable(assessment), {CapacityNotes(assessment)});
  Append(blocks, UtilizationChart(assessment));
  folded = assessment.plan().has_value();
  section("What each reader waited for",
          "A limit is named from these figures. Workers are the threads that read and decode.",
          LoadTable(assessment));
  section("CPU and memory",
          "These are from each reader's last run, with compute time where there was one. Peak "
          "memory is that of the largest process.",
          CpuTable(assessment), CpuChart(assessment));
  section("Opens and reads",
          "The kernel splits, merges and reads ahead, so the storage sees other reads than pqfeed "
          "requests. The queue depth is the mean number of them under way. A device is marked as "
          "shared where other programs read over a tenth of its bytes.",
          StorageTable(assessment));
  section("Latency",
          "Half took no longer than p50, nine in ten no longer than p90, and 99 in 100 no longer "
          "than p99. Requests are listed only where each goes to the storage.",
          LatencyTable(assessment), LatencyChart(assessment));
  section(
      "Microbenchmark",
      "One thread reads a few row groups of one file, and then reads them again. reopen opens the "
      "file each time, handle keeps it open, and persistent also keeps what it decoded. The "
      "overhead is opening the file, parsing its footer, setting up the decoder and closing.",
      MicrobenchTable(assessment));
  section("What keeping files open gains",
          "These compare persistent with reopen, on the first backend.", CriteriaTable(assessment));
  if (assessment.plan()) {
    section("Projection, not measured", ProjectionNote(assessment), NeedsTable(assessment));
  } else {
    section("What one accelerator needs",
            "To size other hardware by: what one accelerator that never waits takes, scaled from "
            "each reader's cost per sample.",
            NeedsTable(assessment));
  }
  Append(blocks, Method(assessment));
  return blocks;
}

std::string JsonBeside(const std::string& markdown) {
  return fs::path(markdown).replace_extension(".json");
}

}  // namespace

Files ReportFiles(const Assessment& assessment, const std::string& folder,
                  const std::string& markdown, bool with_json) {
  Document document{TitleOf(assessment), Compose(assessment), {"results.csv"}};
  const std::string json = with_json ? DumpCompactJson(ResultsJson(assessment)) : "";
  Files files;
  if (const fs::path place(folder); !folder.empty()) {
    if (with_json) {
      files[place / kEvaluationFileName] = json;
      document.attachments.insert(document.attachments.begin(), kEvaluationFileName);
    }
    for (const Document::Block& block : document.blocks) {
      if (const auto* figure = std::get_if<Document::Figure>(&block)) {
        files[place / figure->file_name] = figure->svg;
      }
    }
    files[place / "results.csv"] = RenderCsv(assessment);
    files[place / "report.html"] = RenderHtml(document);
    files[place / "report.md"] = RenderMarkdown(document, "");
  }
  if (!markdown.empty() && assessment.plan()) {
    document.attachments = {fs::path(JsonBeside(markdown)).filename()};
    files[JsonBeside(markdown)] = json;
    files[markdown] = RenderMarkdown(document, "");
  } else if (!markdown.empty()) {
    const std::string way = fs::relative(folder, fs::absolute(markdown).parent_path());
    files[markdown] = RenderMarkdown(document, way == "." ? "" : way + "/");
  }
  return files;
}

std::vector<std::string> ReportPaths(const std::string& folder, const std::string& markdown,
                                     bool for_plan) {
  std::vector<std::string> paths = {"report.md", "report.html", "results.csv", kEvaluationFileName};
  paths.insert(paths.end(), kChartFiles.begin(),
               for_plan ? kChartFiles.begin() : kChartFiles.end());
  for (std::string& path : paths) {
    path = fs::path(folder) / path;
  }
  if (!markdown.empty()) {
    paths.insert(paths.end(), {markdown, for_plan ? JsonBeside(markdown) : markdown});
  }
  return paths;
}

std::string RenderSummary(const Assessment& assessment) {
  Blocks blocks;
  Append(blocks, {assessment.plan() ? VerdictTable(assessment) : ReaderTable(assessment, true),
                  CapacityTable(assessment)});
  Append(blocks, Opening(assessment));
  Append(blocks, LayoutNotes(assessment));
  Append(blocks, {Cautions(assessment)});
  return RenderText(blocks);
}

}  // namespace pqfeed
