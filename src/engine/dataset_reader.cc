#include "engine/dataset_reader.h"

#include <algorithm>
#include <utility>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/machine.h"
#include "base/units.h"
#include "catalog/page_sample.h"

namespace pqfeed {

DatasetReader::DatasetReader(std::shared_ptr<Catalog> catalog, const ReaderOptions& options,
                             std::shared_ptr<MemoryBudget> budget)
    : catalog_(std::move(catalog)),
      options_(options),
      budget_(std::move(budget)),
      format_(std::make_shared<BatchFormat>(
          BatchFormat{dataset().columns,
                      {catalog_->fields().begin(), catalog_->fields().end()},
                      dataset().sample_bytes,
                      DeliversSamples(options.kind)})),
      standing_(budget_) {
  for (size_t field = 0; field < format_->fields.size() && format_->delivers_samples; ++field) {
    const bool ragged = format_->fields[field].column.ragged_depth > 0;
    for (size_t file = 0; ragged && file < dataset().files.size(); ++file) {
      if (dataset().files[file].rows > 0 && !catalog_->leaf(file, field).fixed_lengths.empty()) {
        fields_with_list_sizes_.push_back(field);
        break;
      }
    }
  }
}

ReaderStats DatasetReader::stats() const {
  std::unique_lock lock(mutex_);
  ReaderStats stats = totals_;
  stats.routes = decodings_.ByName();
  lock.unlock();
  stats.samples = samples_;
  stats.payload_bytes = payload_bytes_;
  stats.io = catalog_->store().stats();
  stats.footer_parses = dataset().files.size();
  stats.memory_limit_bytes = budget_->limit();
  stats.memory_peak_bytes = budget_->peak();
  AddStats(stats);
  return stats;
}

uint64_t DatasetReader::HashOfPages(bool required) {
  try {
    if (hash_of_pages_ == 0 && (required || !storage_failed_)) {
      hash_of_pages_ = HashPageSample(catalog_->handles(), catalog_->store().costs(), required);
    }
  } catch (const Error& error) {
    if (required || error.kind() == ErrorKind::kCancelled) {
      throw;
    }
  }
  return hash_of_pages_;
}

uint64_t DatasetReader::BytesOf(const Demand& demand, const BatchFormat& format) const {
  const uint64_t batches = CheckedMul(demand.batches, format.BytesFor(demand.batch_rows));
  return CheckedMul(std::max<size_t>(demand.streams, 1), CheckedAdd(batches, demand.window_bytes));
}

uint64_t DatasetReader::LeastWith(uint64_t bytes) const {
  return CheckedAdd(bytes, options_.process_bytes + catalog_->MemoryBytes() + admitted_.bytes +
                               needs_.shared + needs_.per_task);
}

std::unique_lock<std::mutex> DatasetReader::LockFor(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  if (!has_measured_ && LeastWith(bytes) + 2 * needs_.wanted > budget_->limit()) {
    lock.unlock();
    const Needs measured = MeasureNeeds();
    lock.lock();
    needs_ = measured;
    has_measured_ = true;
  }
  return lock;
}

uint64_t DatasetReader::MemoryNeeded(const Demand& demand) {
  const uint64_t bytes = BytesOf(demand, *format_);
  const auto lock = LockFor(bytes);
  return LeastWith(bytes) + needs_.wanted;
}

void DatasetReader::Require(const Demand& demand, std::unique_lock<std::mutex>& lock) {
  uint64_t bytes = BytesOf(demand, *format_);
  if (LeastWith(bytes) <= budget_->limit()) {
    standing_.Resize(options_.process_bytes);
    return;
  }
  if (demand.batches > 0) {
    lock.unlock();
    BatchFormat measured = *format_;
    measured.sample_bytes =
        std::max(MeasureSampleBytes(), catalog_->MostSampleBytes(demand.batch_rows));
    bytes = std::max(bytes, BytesOf(demand, measured));
    // So few rows say little about the longest batch.
    bytes += std::ranges::all_of(dataset().columns, &Column::is_fixed)
                 ? 0
                 : demand.batches * measured.BytesFor(demand.batch_rows) / 2;
    lock.lock();
  }
  const std::string place = catalog_->groups().empty() || needs_.per_task == 0
                                ? ""
                                : Cat(" (", catalog_->Place(needs_.largest_group), ")");
  Fail(ErrorKind::kMemory, "the memory budget of ", FormatBudget(budget_->limit()),
       " is too small: the ", Name(kind()), " reader needs ",
       FormatBudget(LeastWith(bytes) + needs_.wanted), ", of which ",
       FormatBytes(admitted_.bytes + bytes), " for batches and ",
       FormatBytes(needs_.shared + needs_.wanted + needs_.per_task), " for reading", place);
}

void DatasetReader::Retune() {
  Load load{.streams = std::max<size_t>(admitted_.streams, 1),
            .workers = std::max({admitted_.workers, take_workers_.load(), size_t{1}}),
            .window_bytes = admitted_.window_bytes,
            .optional_bytes = admitted_.optional_bytes};
  const uint64_t left = budget_->limit() - std::min(budget_->limit(), LeastWith(0));
  load.spare_bytes = left + needs_.shared + needs_.per_task;
  load.free_bytes = left - std::min(left, load.streams * needs_.wanted);
  load.workers = std::min(load.workers, left / (needs_.per_task + 1) + 1);
  streams_ = load.streams;
  free_bytes_ = load.free_bytes / load.streams;
  grants_.SetRoom(Adapt(load));
}

size_t DatasetReader::WorkersAtOnce(size_t workers) const {
  return streams_ == 1 || blocks()
             ? workers
             : std::min(workers, CeilDiv(std::max(workers, CoresForRank()), streams_));
}

void DatasetReader::PrepareToTake(size_t workers) {
  if (workers > take_workers_) {
    auto lock = LockFor(0);
    Require({.batches = 0}, lock);
    const size_t before = take_workers_.exchange(std::max(workers, take_workers_.load()));
    if (before < workers) {
      Retune();
    }
  }
}

std::shared_ptr<void> DatasetReader::Admit(const Demand& demand) {
  const uint64_t bytes = BytesOf(demand, *format_);
  const Admitted share{demand.streams, demand.streams * demand.workers, bytes, demand.window_bytes,
                       demand.can_do_without ? bytes : 0};
  auto lock = LockFor(bytes);
  Require(demand, lock);
  const auto add = [share](DatasetReader& reader, uint64_t sign) {
    reader.admitted_.streams += sign * share.streams;
    reader.admitted_.workers += sign * share.workers;
    reader.admitted_.bytes += sign * share.bytes;
    reader.admitted_.window_bytes += sign * share.window_bytes;
    reader.admitted_.optional_bytes += sign * share.optional_bytes;
    reader.Retune();
  };
  add(*this, 1);
  lock.unlock();
  return {this, [self = shared_from_this(), add](void*) {
            const std::lock_guard relock(self->mutex_);
            add(*self, -1);
          }};
}

void DatasetFill::CheckListSizes(size_t field) const {
  const ColumnBuffers& buffers = request_.batch->OfField(field);
  const uint64_t part_begin = request_.batch->part_begin() - request_.rows;
  for (const RowRun& run : plan_.runs) {
    const std::vector<uint32_t>& sizes =
        catalog_.leaf(catalog_.groups()[run.group].file, field).fixed_lengths;
    size_t begin = part_begin + run.batch_row;
    size_t end = begin + run.rows;
    for (size_t level = 0; level < sizes.size(); ++level) {
      const int64_t* offsets = buffers.offsets(level);
      for (size_t list = begin; list < end && sizes[level] > 0; ++list) {
        // A null list is empty.
        if (const int64_t size = offsets[list + 1] - offsets[list];
            size != 0 && std::cmp_not_equal(size, sizes[level])) {
          Corrupt(catalog_.Place(run.group, field), ": a list has ", size,
                  " items, but the file declares that each has ", sizes[level]);
        }
      }
      begin = offsets[begin];
      end = offsets[end];
    }
  }
}

void DatasetFill::Check() {
  for (const size_t field : reader_.fields_with_list_sizes_) {
    CheckListSizes(field);
  }
  uint64_t stored_bytes = 0;
  for (const RowRun& run : plan_.runs) {
    stored_bytes += StoredBytes(catalog_, run);
  }
  DecodingTally decodings;
  for (size_t task = 0; task < plan_.tasks.size(); ++task) {
    decodings.Add(tasks_[task].decodings);
  }
  reader_.storage_failed_ = false;
  const std::lock_guard lock(reader_.mutex_);
  reader_.totals_.stored_bytes += stored_bytes;
  reader_.decodings_.Add(decodings);
}

bool DatasetFill::RunWithGrant(size_t task, Grants::Grant& grant, Grants::Amount wanted,
                               const std::function<void()>& work) {
  if (!queue_.cancelled() && !grants_.TryRaise(grant, wanted, PriorityOf(task))) {
    grants_.Wait(grant, wanted, queue_, PriorityOf(task), Again(task));
    return false;
  }
  const auto release = [this](Grants::Grant* held) { grants_.Release(*held); };
  const std::unique_ptr<Grants::Grant, decltype(release)> held(&grant, release);
  ThrowIfCancelled();
  work();
  return true;
}

bool DatasetFill::Recovers(const std::exception_ptr& error) {
  if (KindOf(error) == ErrorKind::kIo) {
    reader_.storage_failed_ = true;
  }
  return false;
}

}  // namespace pqfeed
