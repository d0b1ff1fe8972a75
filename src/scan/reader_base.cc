#include "scan/reader_base.h"

#include <algorithm>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/units.h"
#include "catalog/page_sample.h"
#include "scan/column_writer.h"

namespace pqfeed {

ReaderBase::ReaderBase(std::unique_ptr<Catalog> catalog, const ReaderOptions& options,
                       std::shared_ptr<MemoryBudget> budget)
    : catalog_(std::move(catalog)),
      options_(options),
      budget_(std::move(budget)),
      format_(std::make_shared<BatchFormat>(
          BatchFormat{dataset().columns,
                      {catalog_->fields().begin(), catalog_->fields().end()},
                      dataset().sample_bytes,
                      DeliversSamples(options.kind),
                      budget_})),
      standing_(budget_) {
  for (size_t field = 0; field < format_->fields.size() && format_->delivers_samples; ++field) {
    if (catalog_->HasConstants(field)) {
      fields_with_constants_.push_back(field);
    }
    const bool ragged = format_->fields[field].column.ragged_depth > 0;
    for (size_t file = 0; ragged && file < dataset().files.size(); ++file) {
      if (dataset().files[file].rows > 0 && !catalog_->leaf(file, field).fixed_lengths.empty()) {
        fields_with_list_sizes_.push_back(field);
        break;
      }
    }
  }
}

ReaderStats ReaderBase::stats() const {
  std::unique_lock lock(mutex_);
  ReaderStats stats = totals_;
  stats.routes = routes_.ByName();
  lock.unlock();
  stats.io = catalog_->store().stats();
  stats.footer_parses = dataset().files.size();
  stats.memory_limit_bytes = budget_->limit();
  stats.memory_peak_bytes = budget_->peak();
  AddStats(stats);
  return stats;
}

std::unique_ptr<Batch> ReaderBase::NewBatch(size_t rows,
                                            std::span<const std::span<std::byte>> buffers) {
  return std::make_unique<BatchBuffers>(format_, rows, buffers);
}

BatchBuffers& ReaderBase::Own(Batch& batch) const {
  auto* buffers = dynamic_cast<BatchBuffers*>(&batch);
  if (buffers == nullptr || !buffers->MadeFor(*format_)) {
    Fail(ErrorKind::kUsage, "the batch was made by another reader");
  }
  return *buffers;
}

std::span<const Slice> ReaderBase::Plan(std::span<const uint64_t> ids, Access access,
                                        size_t workers, Batch& batch) {
  BatchBuffers& buffers = Own(batch);
  if (ids.size() > buffers.capacity()) {
    Fail(ErrorKind::kUsage, ids.size(), " samples do not fit a batch of ", buffers.capacity());
  }
  workers = std::max<size_t>(workers, 1);
  {
    const std::lock_guard lock(mutex_);
    if (workers > planned_workers_) {
      Require({.batches = 0});
      standing_.Resize(options_.process_bytes);
      planned_workers_ = workers;
      Retune();
    }
  }
  buffers.Begin(ids, access, Cut(FindRuns(*catalog_, ids), access, workers));
  return buffers.plan().slices;
}

template <typename Work>
void ReaderBase::WithRoom(const Work& work) {
  try {
    const WorkGate::Pass pass(gate_, WorkGate::Mode::kShared);
    return work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kMemory) {
      storage_failed_ = storage_failed_ || error.kind() == ErrorKind::kIo;
      throw;
    }
  }
  const WorkGate::Pass pass(gate_, WorkGate::Mode::kAlone);
  work();
}

void ReaderBase::WriteConstants(BatchBuffers& batch, const Task& task, RouteTally& routes) const {
  for (const size_t field : fields_with_constants_) {
    if (field < task.fields.begin || field >= task.fields.end) {
      continue;
    }
    ColumnWriter out(batch, task, field);
    for (const RowRun& run : batch.plan().RunsOf(task)) {
      if (const Leaf& leaf = catalog_->leaf(catalog_->groups()[run.group].file, field);
          leaf.is_constant()) {
        out.PutConstant(run.batch_row, run.rows, leaf.constant);
        routes.Add(Route::kPartition, leaf.constant ? run.rows * leaf.constant->size() : 0);
      }
    }
  }
}

void ReaderBase::Fetch(Batch& batch, size_t slice) {
  BatchBuffers& buffers = Own(batch);
  if (slice >= buffers.plan().tasks.size()) {
    Fail(ErrorKind::kUsage, "there is no slice ", slice, " in the batch's plan");
  }
  const Task& task = buffers.plan().tasks[slice];
  RouteTally routes;
  WithRoom([&] {
    routes = {};
    buffers.Reset(task);
    Run(buffers, task, routes);
    WriteConstants(buffers, task, routes);
  });
  uint64_t stored_bytes = 0;
  if (task.fields.begin == 0) {
    for (const RowRun& run : buffers.plan().RunsOf(task)) {
      stored_bytes += StoredBytes(*catalog_, run);
    }
  }
  const std::lock_guard lock(mutex_);
  totals_.stored_bytes += stored_bytes;
  routes_.Add(routes);
}

void ReaderBase::CheckListSizes(const BatchBuffers& batch, size_t field) const {
  const ColumnView view = batch.column(format_->fields[field].output);
  for (const RowRun& run : batch.plan().runs) {
    const std::vector<uint32_t>& sizes =
        catalog_->leaf(catalog_->groups()[run.group].file, field).fixed_lengths;
    size_t begin = run.batch_row;
    size_t end = begin + run.rows;
    for (size_t level = 0; level < sizes.size(); ++level) {
      const std::span<const int64_t> offsets = view.offsets[level];
      for (size_t list = begin; list < end && sizes[level] > 0; ++list) {
        // A null list is empty.
        if (const int64_t size = offsets[list + 1] - offsets[list];
            size != 0 && std::cmp_not_equal(size, sizes[level])) {
          Corrupt(catalog_->Place(run.group, field), ": a list has ", size,
                  " items, but the file declares that each has ", sizes[level]);
        }
      }
      begin = offsets[begin];
      end = offsets[end];
    }
  }
}

void ReaderBase::Finish(Batch& batch) {
  BatchBuffers& buffers = Own(batch);
  buffers.Seal();
  for (const size_t field : fields_with_list_sizes_) {
    CheckListSizes(buffers, field);
  }
  const std::lock_guard lock(mutex_);
  storage_failed_ = false;
  totals_.samples += buffers.rows();
  totals_.payload_bytes += buffers.payload_bytes();
}

uint64_t ReaderBase::HashOfPages(bool required) {
  try {
    if (hash_of_pages_ == 0 && (required || !storage_failed_)) {
      hash_of_pages_ = HashPageSample(catalog_->handles(), catalog_->store().costs());
    }
  } catch (const Error& error) {
    if (required || error.kind() == ErrorKind::kCancelled) {
      throw;
    }
  }
  return hash_of_pages_;
}

uint64_t ReaderBase::BatchBytesOf(const Demand& demand) const {
  return CheckedMul(CheckedMul(demand.streams, demand.batches),
                    format_->delivers_samples ? format_->BytesFor(demand.batch_rows) : 0);
}

uint64_t ReaderBase::StandingBytes() const {
  return options_.process_bytes + catalog_->MemoryBytes();
}

uint64_t ReaderBase::NeededWith(uint64_t batch_bytes) const {
  return CheckedAdd(batch_bytes,
                    StandingBytes() + admitted_.batch_bytes + needs_.shared + needs_.per_worker);
}

uint64_t ReaderBase::MemoryNeeded(const Demand& demand) const {
  const std::lock_guard lock(mutex_);
  return NeededWith(BatchBytesOf(demand));
}

void ReaderBase::Require(const Demand& demand) const {
  uint64_t batch_bytes = demand.batches == 0 ? 0 : BatchBytesOf(demand);
  if (NeededWith(batch_bytes) > budget_->limit()) {
    if (demand.batches > 0) {
      BatchFormat measured = *format_;
      measured.sample_bytes =
          std::max(MeasureSampleBytes(), catalog_->MostSampleBytes(demand.batch_rows));
      batch_bytes += demand.streams * demand.batches *
                     (measured.BytesFor(demand.batch_rows) - format_->BytesFor(demand.batch_rows));
    }
    const uint64_t needed = NeededWith(batch_bytes);
    const std::string place = catalog_->groups().empty() || needs_.per_worker == 0
                                  ? ""
                                  : Cat(" (", catalog_->Place(needs_.largest_group), ")");
    Fail(ErrorKind::kMemory, "the memory budget of ", FormatBudget(budget_->limit()),
         " is too small: the ", Name(kind()), " reader needs ", FormatBudget(needed), ", of which ",
         FormatBytes(admitted_.batch_bytes + batch_bytes), " for batches and ",
         FormatBytes(needs_.shared + needs_.per_worker), " for reading", place);
  }
}

void ReaderBase::Retune() {
  Load load{.streams = std::max<size_t>(admitted_.streams, 1),
            .workers = std::max({admitted_.workers, planned_workers_, size_t{1}}),
            .batch_rows = most_batch_rows_,
            .spare_bytes = budget_->limit() - StandingBytes() - admitted_.batch_bytes};
  const uint64_t places = (load.spare_bytes - needs_.shared) / (needs_.per_worker + 1);
  gate_.SetPlaces(places);
  load.workers = std::clamp<size_t>(places, 1, load.workers);
  Adapt(load);
}

std::shared_ptr<void> ReaderBase::Admit(const Demand& demand) {
  const Admitted share{demand.streams, demand.streams * demand.workers, BatchBytesOf(demand)};
  auto charge = std::make_shared<Reservation>(budget_);
  WithRoom([&] {
    const std::lock_guard lock(mutex_);
    Require(demand);
    standing_.Resize(options_.process_bytes);
    charge->Resize(share.batch_bytes);
    admitted_.streams += share.streams;
    admitted_.workers += share.workers;
    admitted_.batch_bytes += share.batch_bytes;
    most_batch_rows_ = std::max(most_batch_rows_, demand.batches * demand.batch_rows);
    Retune();
  });
  return {charge.get(), [self = shared_from_this(), charge, share](void*) {
            const std::lock_guard lock(self->mutex_);
            charge->Resize(0);
            self->admitted_.streams -= share.streams;
            self->admitted_.workers -= share.workers;
            self->admitted_.batch_bytes -= share.batch_bytes;
            self->Retune();
          }};
}

}  // namespace pqfeed
