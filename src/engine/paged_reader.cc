#include "engine/paged_reader.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "catalog/page_peek.h"
#include "engine/paged_fill.h"
#include "engine/paged_read_ahead.h"

namespace pqfeed {
namespace {

/// A tight budget makes requests smaller, down to this.
constexpr uint64_t kSmallestRequest = 256 * kKiB;
/// A task that lacks bytes holds this many requests.
constexpr uint64_t kRequestsPerTask = 4;

/// The offsets and masks of what lies inside the rows.
uint64_t InnerBytes(const Batch& batch) {
  uint64_t bytes = 0;
  for (size_t column = 0; column < batch.columns().size(); ++column) {
    const ColumnView view = batch.column(column);
    for (size_t level = 1; level < view.offsets.size(); ++level) {
      bytes += view.offsets[level].size_bytes();
    }
    for (const auto& mask : view.item_valid) {
      bytes += mask.size();
    }
  }
  return bytes;
}

/// The largest of the first pages of the field's largest chunk, where its footer does not count
/// them.
uint64_t LargestPageSeen(Catalog& catalog, size_t field) {
  constexpr int kPages = 4;
  size_t largest = 0;
  for (size_t group = 1; group < catalog.groups().size(); ++group) {
    largest = catalog.chunk(group, field).uncompressed_bytes >
                      catalog.chunk(largest, field).uncompressed_bytes
                  ? group
                  : largest;
  }
  const Chunk chunk = catalog.chunk(largest, field);
  if (chunk.data_pages > 0 || chunk.uncompressed_bytes < 2 * kMiB) {
    return 0;
  }
  const std::shared_ptr<File> file = catalog.handles().Get(catalog.groups()[largest].file);
  PagePeek pages(*file, chunk, 4 * kKiB, std::make_shared<MemoryBudget>(32 * kMiB));
  uint64_t bytes = 0;
  for (int page = 0; page < kPages && pages.Next(); ++page) {
    bytes = std::max<uint64_t>(bytes, pages.header().uncompressed_bytes);
  }
  return bytes;
}

}  // namespace

PagedReader::PagedReader(std::shared_ptr<Catalog> catalog, const ReaderOptions& options,
                         std::shared_ptr<MemoryBudget> budget)
    : DatasetReader(std::move(catalog), options, std::move(budget)),
      state_(*catalog_, budget_, grants(), options),
      estimate_(EstimateMemory(*catalog_)) {
  needs_ = NeedsOf(estimate_);
  for (size_t field = 0; field < catalog_->fields().size(); ++field) {
    const Column& column = catalog_->fields()[field].column;
    if (column.is_fixed() || catalog_->groups().empty()) {
      field_bytes_.push_back(column.is_fixed() ? column.row_bytes() : 0);
      continue;
    }
    const Chunk chunk = catalog_->chunk(0, field);
    const uint64_t bytes = std::max({chunk.decoded_text_bytes, chunk.uncompressed_bytes,
                                     chunk.entries * ByteWidth(column.dtype)});
    field_bytes_.push_back(bytes / catalog_->groups()[0].rows + sizeof(int64_t));
  }
}

std::shared_ptr<const BatchFormat> PagedReader::window_format() const {
  auto format = std::make_shared<BatchFormat>(format_->PointingAtStrings());
  format->sample_bytes = estimate_.pointing_sample_bytes;
  return format;
}

std::unique_ptr<Fill> PagedReader::NewFill(JobQueue& queue) {
  return NewPagedFill(*this, state_, field_bytes_, queue);
}

std::unique_ptr<ReadAhead> PagedReader::NewReadAhead(JobQueue& queue, size_t workers,
                                                     const NextIds& next) {
  return NewPagedReadAhead(state_, queue, workers, next);
}

std::optional<ScatteredMeans> PagedReader::MeansToScatter() const {
  return ScatteredMeans{.room = room_to_scatter_,
                        .all_pages_bytes = estimate_.everything,
                        .costs = catalog_->store().costs()};
}

void PagedReader::DropCachedData() {
  ++drops_;
  state_.DropData();
}

DatasetReader::Needs PagedReader::NeedsOf(const MemoryEstimate& estimate) const {
  const bool cached = catalog_->store().costs().cached;
  return {.shared = kMiB + 2 * state_.pages.group_bytes(),
          .wanted = estimate.current_pages,
          .per_task = estimate.loading + state_.pages.most_growth() +
                      (cached ? 0 : estimate.stored_page + kRequestsPerTask * kSmallestRequest),
          .largest_group = estimate.largest_group};
}

DatasetReader::Needs PagedReader::MeasureNeeds() {
  constexpr size_t kMostFieldsSeen = 64;
  std::vector<uint64_t> seen(catalog_->fields().size());
  try {
    for (size_t field = 0, count = 0;
         field < seen.size() && count < kMostFieldsSeen && !catalog_->groups().empty(); ++field) {
      seen[field] = LargestPageSeen(*catalog_, field);
      count += seen[field] > 0 ? 1 : 0;
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) {
      throw;
    }
    // The footers' word must do for the rest.
  }
  return NeedsOf(EstimateMemory(*catalog_, seen));
}

// Strings that repeat take little room in a file, and not every footer gives their real size.
// None says how many offsets lie inside a row.
uint64_t PagedReader::MeasureSampleBytes() const {
  const uint64_t stated = dataset().sample_bytes;
  const auto may_be_larger = [](const Column& column) {
    return column.is_bytes() || column.offset_levels() > 1;
  };
  if (dataset().rows == 0 || std::ranges::none_of(dataset().columns, may_be_larger)) {
    return stated;
  }
  // Apart from the budget that is too small, and within what a process may take beside that.
  const uint64_t rows = std::min({uint64_t{16}, 8 * kMiB / (stated + 1) + 1, dataset().rows});
  try {
    PagedReader apart(catalog_, {.verify_checksums = options_.verify_checksums},
                      std::make_shared<MemoryBudget>(catalog_->MemoryBytes() + 32 * kMiB));
    const std::unique_ptr<Batch> batch = apart.NewBatch(rows);
    apart.ReadBorrowing({.range = {0, rows}}, *batch, 1);
    return std::max(stated, (batch->payload_bytes() + InnerBytes(*batch)) / rows);
  } catch (const Error&) {
    return stated;  // the footers' word must do
  }
}

Grants::Amount PagedReader::Adapt(const Load& load) {
  const uint64_t free = load.free_bytes;
  const uint64_t for_pages = std::max(load.spare_bytes / 4 * 3, needs_.wanted * load.streams);
  const uint64_t holders =
      kRequestsPerTask * load.workers + 2 * load.streams * estimate_.large_fields;
  const uint64_t expansion = estimate_.everything / (dataset().stored_bytes + 1) + 1;
  const PagedState::Limits limits{
      .pages_fit = estimate_.everything <= for_pages,
      .values_fit = estimate_.everything + dataset().rows * dataset().sample_bytes <= for_pages,
      .largest_request = std::max(kSmallestRequest, std::bit_floor(free / holders)),
      .table_bytes = load.spare_bytes / 8 / load.streams,
      .fetched_bytes = free / 2 / load.streams,
      .decoded_bytes = free / 8 / load.streams / expansion,
      .streams = load.streams};
  state_.SetLimits(limits);
  const uint64_t current = 4 * load.streams * needs_.wanted + load.workers * kTaskBytes;
  state_.pages.SetLimits(options_.cache_bytes > 0 ? options_.cache_bytes + current : for_pages,
                         for_pages, load.spare_bytes / 8);
  room_to_scatter_ = std::min((free + load.optional_bytes) / load.streams, free) / 4 * 3;
  const StorageCosts costs = state_.ReadingFor(limits, false).costs;
  // A window gives back the pages that it points into, just before the next needs as many.
  state_.pool.SetIdleLimit(
      load.window_bytes + needs_.wanted + load.workers * (needs_.per_task + kTaskBytes) +
      (costs.cached ? 0 : costs.read_ahead_bytes + 8 * load.streams * costs.request_bytes));
  return {needs_.per_task + free / 4,
          2 * std::max(costs.read_ahead_bytes, load.workers * kTaskBytes)};
}

void PagedReader::AddStats(ReaderStats& stats) const {
  stats.cache_hits = state_.pages.hits;
  stats.cache_misses = state_.pages.misses;
}

}  // namespace pqfeed
