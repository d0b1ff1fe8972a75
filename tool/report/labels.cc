#include "report/labels.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/units.h"
#include "common/text.h"
#include "evaluate/wording.h"

namespace pqfeed {

std::string LayoutName(const Case& measured) {
  if (measured.layout.empty()) {
    return measured.dataset.group_rows > 0 ? Cat("row_group_size=", measured.dataset.group_rows)
                                           : kNoFigure;
  }
  std::vector<std::string> words = Split(measured.layout, ' ');
  for (std::string& word : words) {
    word.erase(0, word.rfind('.', word.find('=')) + 1);
  }
  return Join(words, " ");
}

std::string DemandName(const Case& measured) {
  const Target& target = measured.target;
  if (!target.workload.empty()) {
    return std::filesystem::path(target.workload).filename();
  }
  return target.full_rate() == 0 ? "no demand"
                                 : Cat(FormatFigure(target.full_rate()), " samples/s of ",
                                       FormatBytes(measured.dataset.sample_bytes));
}

Cells PlaceCells(const Assessment& assessment, const Outcome& outcome) {
  const auto cells = [](const Outcome& own) {
    return Cells{{"evaluation", own.record->name},
                 {"layout", LayoutName(*own.measured)},
                 {"backend", own.measured->backend}};
  };
  const Cells all = cells(outcome);
  Cells varying;
  for (size_t i = 0; i < all.size(); ++i) {
    if (std::ranges::any_of(assessment.outcomes(),
                            [&](const Outcome& other) { return cells(other)[i] != all[i]; })) {
      varying.push_back(all[i]);
    }
  }
  return varying;
}

std::string PlaceName(const Assessment& assessment, const Outcome& outcome, bool with_reader) {
  std::vector<std::string> words(with_reader ? 1 : 0, outcome.reader);
  for (const auto& [label, word] : PlaceCells(assessment, outcome)) {
    if (word != kNoFigure && std::ranges::count(words, word) == 0) {
      words.push_back(word);
    }
  }
  return Join(words, ", ");
}

Document::Table TableOf(const std::vector<Cells>& rows) {
  Document::Table table{.rows = std::vector<std::vector<std::string>>(rows.size())};
  for (size_t column = 0; !rows.empty() && column < rows.front().size(); ++column) {
    const auto is_blank = [&](const Cells& row) {
      return row[column].second.empty() || row[column].second == kNoFigure;
    };
    const auto is_figure = [&](const Cells& row) {
      return is_blank(row) || row[column].second.find_first_of("0123456789<") == 0;
    };
    if (!std::ranges::all_of(rows, is_blank)) {
      table.columns.push_back({rows.front()[column].first, std::ranges::all_of(rows, is_figure)});
      for (size_t row = 0; row < rows.size(); ++row) {
        table.rows[row].push_back(rows[row][column].second);
      }
    }
  }
  return table;
}

}  // namespace pqfeed
