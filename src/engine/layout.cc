#include "engine/layout.h"

#include <algorithm>

#include "base/checked.h"
#include "base/machine.h"
#include "engine/page_load.h"
#include "engine/paged_reader.h"
#include "plan/estimate.h"

namespace pqfeed {
namespace {

/// Gathers one field's layout, chunk by chunk.
class ColumnSurvey {
 public:
  ColumnSurvey(PagedState& state, size_t field) : state_(state), field_(field) {
    layout_.column = state.catalog.fields()[field].column;
    layout_.name = layout_.column.name;
  }

  void Add(size_t group) {
    const Chunk chunk = state_.catalog.chunk(group, field_);
    const RowRun all{group, 0, state_.catalog.groups()[group].rows};
    layout_.codec = chunk.bytes > 0 || layout_.codec.empty() ? Name(chunk.codec) : layout_.codec;
    layout_.rows += all.rows;
    layout_.stored_bytes += chunk.bytes;
    layout_.page_index = layout_.page_index || chunk.index_bytes > 0;
    if (state_.catalog.leaf(state_.catalog.groups()[group].file, field_).is_constant()) {
      decodings_.Add(Decoding::kPartition, all.rows);
      return;
    }
    const std::shared_ptr<GroupPages> pages = state_.pages.Group(group);
    ChunkPages& own = pages->chunks[field_];
    const auto dictionary_bytes = [&] {
      const std::lock_guard lock(own.mutex);
      return own.table.dictionary().size();
    };
    const ColumnSurvey before = *this;
    while (!Survey(all, [&](const PagePlace& place, const LoadedPage& page) {
      AddPage(place, page, dictionary_bytes());
    })) {
      layout_ = before.layout_;
      decodings_ = before.decodings_;
      shuffled_bytes_ = before.shuffled_bytes_;
    }
    layout_.dictionary_bytes += dictionary_bytes();
    state_.DropData();
  }

  ColumnLayout Finish() {
    layout_.routes = decodings_.ByName();
    layout_.shuffled_bytes_per_row =
        shuffled_bytes_ / static_cast<double>(std::max<uint64_t>(layout_.rows, 1));
    return layout_;
  }

 private:
  /// False if the page index turned out to be wrong.
  bool Survey(const RowRun& rows, ChunkDecoder::Visit visit) {
    std::atomic<bool> ended = false;
    std::exception_ptr error;
    JobQueue queue(0, /*reserves=*/false);
    StartPageLoad(state_, queue,
                  {.run = rows,
                   .field = field_,
                   .reading = state_.ReadingFor(state_.limits(), /*forwards=*/false),
                   .visit = std::move(visit),
                   .done = [&](std::exception_ptr thrown) {
                     error = std::move(thrown);
                     ended = true;
                   }});
    queue.WaitUntil(ended, /*helps=*/true);
    try {
      if (error) {
        std::rethrow_exception(error);
      }
    } catch (const IndexContradicted&) {
      return false;
    }
    return true;
  }

  void AddPage(const PagePlace& place, const LoadedPage& page, uint64_t dictionary_bytes) {
    const PageHeader& header = *place.header;
    ++layout_.data_pages;
    ++layout_.encodings[Name(header.encoding)];
    layout_.checksums = layout_.checksums || header.crc.has_value();
    layout_.largest_page_bytes = std::max(layout_.largest_page_bytes, header.total_bytes());
    layout_.rows_span_pages = layout_.rows_span_pages || place.continues;
    const uint64_t rows = place.end_row - place.first_row;
    decodings_.Add(page.decoding, rows - (place.continues ? 1 : 0));
    // What reading each of the page's rows on its own would read in all.
    const uint64_t for_each_row =
        (page.body ? place.range.size() : 0) + (header.uses_dictionary() ? dictionary_bytes : 0);
    shuffled_bytes_ += static_cast<double>(rows) * static_cast<double>(for_each_row) +
                       static_cast<double>(page.body ? 0 : place.range.size());
  }

  PagedState& state_;
  const size_t field_;
  ColumnLayout layout_;
  DecodingTally decodings_;
  double shuffled_bytes_ = 0;
};

ColumnLayout SurveyField(PagedState& state, size_t field, uint64_t sampled) {
  ColumnSurvey survey(state, field);
  try {
    for (uint64_t i = 0; i < sampled; ++i) {
      survey.Add(Share(state.catalog.groups().size(), i, sampled));
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) {
      throw;
    }
    return {.name = state.catalog.fields()[field].column.name, .refusal = error.what()};
  }
  return survey.Finish();
}

}  // namespace

DatasetLayout DescribeLayout(const std::string& path, const ReaderOptions& options,
                             size_t max_groups) {
  const auto budget = std::make_shared<MemoryBudget>(
      options.memory_bytes > 0 ? options.memory_bytes : DefaultMemoryBudget());
  const auto opened =
      std::make_shared<Catalog>(OpenStore(path, options.storage), std::vector{path},
                                options.dataset, budget, Catalog::OnRefusal::kLeaveOut);
  const Catalog& catalog = *opened;
  PagedReader reader(opened, {.verify_checksums = options.verify_checksums}, budget);
  PagedState& state = reader.state();
  DatasetLayout layout{.info = catalog.info(),
                       .groups_sampled = std::min(max_groups, catalog.groups().size()),
                       .memory_bytes = budget->limit(),
                       .decoded_bytes = EstimateMemory(catalog).everything};
  for (size_t field = 0; field < catalog.fields().size(); ++field) {
    layout.columns.push_back(SurveyField(state, field, layout.groups_sampled));
  }
  for (const Catalog::Refusal& column : catalog.refused()) {
    layout.columns.push_back({.name = column.name, .refusal = column.reason});
  }
  return layout;
}

}  // namespace pqfeed
