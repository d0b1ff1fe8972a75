#include "report/inspection.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/units.h"
#include "common/statistics.h"
#include "common/text.h"
#include "io/store.h"

namespace pqfeed {
namespace {

/// Below this share of the stored bytes, a column is not worth advice.
constexpr double kSmallShare = 0.05;
constexpr double kNoticeableAmplification = 1.25;

bool IsDelivered(const ColumnLayout& column) { return column.refusal.empty(); }

double StoredPerRow(const ColumnLayout& column) { return Ratio(column.stored_bytes, column.rows); }

/// A variable column's delivered size is not known without reading it, so its stored size stands
/// in.
double RowBytes(const ColumnLayout& layout) {
  return layout.column.is_fixed() ? layout.column.row_bytes() : StoredPerRow(layout);
}

/// Most of its pages use a dictionary, which is smaller than the values that they stand for.
bool GainsByDictionary(const ColumnLayout& column) {
  uint64_t coded_pages = 0;
  for (const auto& [encoding, pages] : column.encodings) {
    coded_pages += encoding.ends_with("DICTIONARY") ? pages : 0;
  }
  return 2 * coded_pages > column.data_pages &&
         Ratio(column.dictionary_bytes, column.rows) < 0.6 * RowBytes(column);
}

/// Bytes read for each byte delivered.
struct Amplification {
  double in_order = 0;
  double shuffled = 0;
};

Amplification AmplificationOf(std::span<const ColumnLayout> columns) {
  double delivered = 0;
  Amplification read;
  for (const ColumnLayout& layout : columns | std::views::filter(IsDelivered)) {
    delivered += RowBytes(layout);
    read.in_order += StoredPerRow(layout);
    read.shuffled += layout.shuffled_bytes_per_row;
  }
  return {Ratio(read.in_order, delivered), Ratio(read.shuffled, delivered)};
}

Json AmplificationJson(std::span<const ColumnLayout> columns) {
  const Amplification read = AmplificationOf(columns);
  return {{"in_order", read.in_order}, {"shuffled", read.shuffled}};
}

double ShuffledPerRow(const ColumnLayout& column) { return column.shuffled_bytes_per_row; }

/// The names of the columns that `test` accepts, of those that matter by `weight`.
template <typename Test>
std::string Naming(const DatasetLayout& layout, Test test,
                   double (*weight)(const ColumnLayout&) = StoredPerRow) {
  double total = 0;
  for (const ColumnLayout& column : layout.columns) {
    total += weight(column);
  }
  std::vector<std::string> names;
  for (const ColumnLayout& column : layout.columns | std::views::filter(IsDelivered)) {
    const double even_share = 1.0 / static_cast<double>(layout.columns.size());
    if (weight(column) >= total * std::min(kSmallShare, even_share) && test(column)) {
      names.push_back(column.name);
    }
  }
  constexpr size_t kMostNames = 4;
  if (const size_t count = names.size(); count > kMostNames) {
    names.resize(kMostNames);
    names.back() = fmt::format("and {} more", count - kMostNames + 1);
  }
  return Join(names, ", ");
}

double ShareOfRows(const ColumnLayout& column, const std::string& way, const std::string& reason) {
  const auto reasons = column.routes.find(way);
  if (reasons == column.routes.end() || !reasons->second.contains(reason)) {
    return 0;
  }
  return Ratio(reasons->second.at(reason), column.rows);
}

std::vector<std::string> Advice(const Inspection& inspection) {
  const DatasetLayout& layout = inspection.layout;
  std::vector<std::string> advice;
  const auto add = [&](const std::string& names, std::string_view finding) {
    if (!names.empty()) {
      advice.push_back(fmt::format("{}: {}", names, finding));
    }
  };
  // A dictionary that saves room is as quick to read as PLAIN values, or quicker.
  add(Naming(layout,
             [](const ColumnLayout& column) {
               return column.rows > 0 && column.codec != "none" && !GainsByDictionary(column);
             }),
      "compressed pages cost CPU. Where storage is fast enough, rewrite them uncompressed.");
  add(Naming(layout,
             [](const ColumnLayout& column) {
               return ShareOfRows(column, "decoded", "dictionary") > 0.1 &&
                      !GainsByDictionary(column);
             }),
      "rows must be decoded from a dictionary that saves little. After a rewrite they are PLAIN.");
  // Short rows are not read one by one, with or without an index.
  add(Naming(layout,
             [&](const ColumnLayout& column) {
               return !column.page_index && column.data_pages > layout.groups_sampled &&
                      RowBytes(column) >= kKiB;
             }),
      "without a page index, finding a row at random means reading the page headers before it, "
      "each a round trip on S3. A rewrite adds one.");
  // A rewrite makes pages smaller, but short rows still share one.
  add(Naming(
          layout,
          [](const ColumnLayout& column) {
            return (column.dictionary_bytes > 0 || column.codec != "none" ||
                    ShareOfRows(column, "decoded", "DELTA encoding") > 0) &&
                   RowBytes(column) >= RewriteOptions().page_bytes &&
                   column.shuffled_bytes_per_row > kNoticeableAmplification * RowBytes(column);
          },
          ShuffledPerRow),
      "a global shuffle reads whole pages or dictionaries for one row. After a rewrite it reads "
      "about that row alone.");
  if (!advice.empty()) {
    advice.push_back(inspection.rewrite.empty()
                         ? "But a rewrite would fail: " + inspection.rewrite_refusal
                         : "To rewrite: " + inspection.rewrite);
  }
  add(Naming(layout,
             [](const ColumnLayout& column) { return column.column.dtype == DType::kBinary; }),
      "if these are .npy files, --decode npy delivers them as tensors.");
  add(Naming(layout,
             [](const ColumnLayout& column) {
               constexpr uint64_t kNpyHeaderBytes = 128;
               return ShareOfRows(column, "decoded", "8- or 16-bit integers") > 0.1 &&
                      StoredPerRow(column) > 4 * kNpyHeaderBytes;
             }),
      "Parquet stores each 8- or 16-bit integer in 32 bits. Tensors of them are smaller as .npy "
      "files in a binary column, read with --decode npy.");
  if (std::ranges::none_of(layout.columns, IsDelivered)) {
    advice.emplace_back("No column can be read as it is. Follow what the refusals say.");
  } else if (!std::ranges::all_of(layout.columns, IsDelivered)) {
    advice.emplace_back(
        "Choose the columns to read with --columns, leaving out those that are refused.");
  }
  return advice;
}

struct ShuffleChoice {
  /// "samples" or "blocks".
  std::string name;
  std::string reason;
};

ShuffleChoice ChooseShuffle(const DatasetLayout& layout) {
  constexpr double kMostReadPerStored = 2;
  const Amplification read = AmplificationOf(layout.columns);
  const double ratio = Ratio(read.shuffled, read.in_order);
  if (ratio <= kMostReadPerStored) {
    return {"samples", "a row read at random takes at most twice its stored bytes"};
  }
  if (layout.decoded_bytes <= layout.memory_bytes / 2) {
    return {"samples", fmt::format("the decoded dataset fits in half of the memory budget of {}",
                                   FormatBudget(layout.memory_bytes))};
  }
  return {"blocks",
          fmt::format("a row read at random takes about {:.0f} times its stored bytes, and "
                      "the dataset is too large to keep in memory",
                      ratio)};
}

std::string ShuffleText(const DatasetLayout& layout) {
  const ShuffleChoice choice = ChooseShuffle(layout);
  return choice.name == "blocks"
             ? fmt::format(
                   "Shuffle blocks (shuffle=\"blocks\", reader.sample_shuffle=blocks): {}.\n",
                   choice.reason)
             : fmt::format(
                   "Shuffle single samples (shuffle=True, reader.sample_shuffle=seed): {}.\n",
                   choice.reason);
}

Json ColumnJson(const ColumnLayout& layout) {
  if (!IsDelivered(layout)) {
    return {{"name", layout.name}, {"refusal", layout.refusal}};
  }
  const Column& column = layout.column;
  return {{"name", layout.name},
          {"refusal", nullptr},
          {"type", column.TypeName()},
          {"dtype", Name(column.dtype)},
          {"shape", column.shape},
          {"nullable", column.nullable},
          {"class_names", column.class_names},
          {"codec", layout.codec},
          {"rows_sampled", layout.rows},
          {"stored_bytes", layout.stored_bytes},
          {"dictionary_bytes", layout.dictionary_bytes},
          {"data_pages", layout.data_pages},
          {"largest_page_bytes", layout.largest_page_bytes},
          {"encodings", layout.encodings},
          {"page_index", layout.page_index},
          {"checksums", layout.checksums},
          {"rows_span_pages", layout.rows_span_pages},
          {"routes", layout.routes},
          {"read_amplification", AmplificationJson({&layout, 1})}};
}

std::string PagesText(const ColumnLayout& layout) {
  std::vector<std::string> facts;
  facts.reserve(layout.encodings.size());
  for (const auto& [encoding, count] : layout.encodings) {
    facts.push_back(fmt::format("{} {}", count, encoding));
  }
  facts.push_back("largest " + FormatBytes(layout.largest_page_bytes));
  if (layout.dictionary_bytes > 0) {
    facts.push_back(FormatBytes(layout.dictionary_bytes) + " of dictionaries");
  }
  facts.push_back(layout.codec == "none" ? "uncompressed" : layout.codec);
  facts.emplace_back(layout.page_index ? "page index" : "no page index");
  if (layout.checksums) {
    facts.emplace_back("checksums");
  }
  if (layout.rows_span_pages) {
    facts.emplace_back("rows span pages");
  }
  return Join(facts, ", ");
}

std::string DecodingText(const ColumnLayout& layout) {
  std::vector<std::string> shares;
  for (const auto& [way, reasons] : layout.routes | std::views::reverse) {
    for (const auto& [reason, rows] : reasons) {
      shares.push_back(fmt::format("{:.3g}% {} ({})", 100 * Ratio(rows, layout.rows),
                                   way == "in_place" ? "in place" : way, reason));
    }
  }
  return Join(shares, ", ");
}

std::string AmplificationText(std::span<const ColumnLayout> columns) {
  const Amplification read = AmplificationOf(columns);
  return fmt::format("{:.2f}x in order, {:.2f}x shuffled", read.in_order, read.shuffled);
}

std::string ColumnText(const ColumnLayout& layout) {
  if (!IsDelivered(layout)) {
    return fmt::format("{}\n  refused  {}\n", OneLine(layout.name), OneLine(layout.refusal));
  }
  std::string text = fmt::format("{}  {}{}\n", OneLine(layout.name), layout.column.TypeName(),
                                 layout.column.nullable ? ", with nulls" : "");
  if (const auto& names = layout.column.class_names; !names.empty()) {
    text += fmt::format("  classes  {}, from {} to {}\n", names.size(), OneLine(names.front()),
                        OneLine(names.back()));
  }
  if (ShareOfRows(layout, "decoded", "partition") > 0) {
    text += "  from the names of the folders\n";
  } else if (layout.rows > 0) {
    text += fmt::format("  pages    {}\n  values   {}\n  reads    {}\n", PagesText(layout),
                        DecodingText(layout), AmplificationText({&layout, 1}));
  }
  return text;
}

std::string RewriteCommandLine(const std::string& data, const RewriteOptions& options) {
  std::string command;
  const auto add = [&](std::string_view before, const std::string& value) {
    command += value.empty() ? "" : fmt::format("{}{} ", before, ShellQuote(value));
  };
  // rewrite takes no workload, and finds S3 by the usual variables.
  add("AWS_ENDPOINT_URL_S3=", IsS3Address(data) ? options.s3.endpoint_url : "");
  add("AWS_REGION=", IsS3Address(data) ? options.s3.region : "");
  add("pqfeed rewrite ", data);
  add("", "DST");
  add("--config ", options.config);
  add("--split ", options.split);
  add("--columns ", Join(options.columns, ","));
  add("", options.verify_checksums ? "" : "--no-checksums");
  return std::string(Trim(command));
}

}  // namespace

Inspection Inspect(const std::string& data, const ReaderOptions& options, size_t groups) {
  Inspection found{PublicAddress(data), DescribeLayout(data, options, groups)};
  RewriteOptions rewrite{.columns = options.dataset.columns,
                         .split = options.dataset.split,
                         .config = options.dataset.config,
                         .verify_checksums = options.verify_checksums,
                         .s3 = options.storage.s3,
                         .memory_bytes = options.memory_bytes};
  if (!std::ranges::all_of(found.layout.columns, IsDelivered)) {
    rewrite.columns.clear();
    for (const ColumnLayout& column : found.layout.columns | std::views::filter(IsDelivered)) {
      rewrite.columns.push_back(column.name);
    }
  }
  try {
    found.copy = EstimateCopySize(data, rewrite, groups);
    found.rewrite = RewriteCommandLine(found.data, rewrite);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) {
      throw;
    }
    found.rewrite_refusal = error.what();
  }
  return found;
}

Json InspectionJson(const Inspection& inspection, const std::vector<std::string>& warnings) {
  const auto& [data, layout, rewrite, copy, refusal] = inspection;
  Json columns = Json::array();
  for (const ColumnLayout& column : layout.columns) {
    columns.push_back(ColumnJson(column));
  }
  const DatasetInfo& info = layout.info;
  const ShuffleChoice shuffle = ChooseShuffle(layout);
  return {{"format_version", kResultFormatVersion},
          {"data", data},
          {"layout", info.layout},
          {"files", info.files.size()},
          {"rows", info.rows},
          {"row_groups", info.row_groups},
          {"max_group_rows", info.max_group_rows},
          {"groups_sampled", layout.groups_sampled},
          {"stored_bytes", info.stored_bytes},
          {"sample_bytes", info.sample_bytes},
          {"columns", columns},
          {"read_amplification", AmplificationJson(layout.columns)},
          {"shuffle", {{"name", shuffle.name}, {"reason", shuffle.reason}}},
          {"warnings", warnings},
          {"rewrite", rewrite.empty() ? Json()
                                      : Json{{"command", rewrite},
                                             {"source_bytes", copy.source_bytes},
                                             {"estimated_bytes", copy.estimated_bytes}}},
          {"advice", Advice(inspection)}};
}

std::string InspectionText(const Inspection& inspection) {
  const auto& [data, layout, rewrite, copy, refusal] = inspection;
  const DatasetInfo& info = layout.info;
  std::string text = fmt::format(
      "{}\n  {}\n  files {}, rows {}, row groups {} (up to {} rows), {} stored, {} a sample\n  "
      "pages "
      "counted in {} of the row groups\n\n",
      OneLine(data), OneLine(info.layout), info.files.size(), info.rows, info.row_groups,
      info.max_group_rows, FormatBytes(info.stored_bytes), FormatBytes(info.sample_bytes),
      layout.groups_sampled);
  for (const ColumnLayout& column : layout.columns) {
    text += ColumnText(column);
  }
  text += "\n";
  if (info.rows > 0 && std::ranges::any_of(layout.columns, IsDelivered)) {
    text += fmt::format("Bytes read for each byte delivered, if no cache helps: {}.\n{}",
                        AmplificationText(layout.columns), ShuffleText(layout));
  }
  if (!rewrite.empty()) {
    text += fmt::format("A rewritten copy would take about {}, where its source takes {}.\n",
                        FormatBytes(copy.estimated_bytes), FormatBytes(copy.source_bytes));
  }
  const std::vector<std::string> advice = Advice(inspection);
  text += advice.empty() ? "A rewrite would not make it much faster.\n" : "\nWhat would help\n";
  for (const std::string& line : advice) {
    text += fmt::format("  {}\n", OneLine(line));
  }
  return text;
}

}  // namespace pqfeed
