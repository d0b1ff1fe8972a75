#pragma once

#include <memory>
#include <string>

#include "base/memory_budget.h"
#include "engine/fill.h"
#include "engine/read_ahead.h"
#include "plan/scans.h"
#include "plan/scattered.h"
#include "plan/taken_ids.h"
#include "pqfeed/reader.h"

namespace pqfeed {

/// What some loaders will ask of a reader. All but `streams` are for each of them.
struct Demand {
  size_t streams = 1;
  size_t batches = 1;
  size_t batch_rows = 1;
  size_t workers = 1;
  uint64_t window_bytes = 0;
  /// The windows are merely what there was room for.
  bool can_do_without = false;
};

/// A Reader as the engine sees it. Every Reader is one.
class RowSource : public Reader {
 public:
  static RowSource& Of(Reader& reader) { return dynamic_cast<RowSource&>(reader); }

  std::unique_ptr<Batch> NewBatch(size_t rows,
                                  std::span<const std::span<std::byte>> buffers) final {
    return std::make_unique<BatchBuilder>(format(), rows, buffers);
  }
  using Reader::NewBatch;
  void Read(std::span<const uint64_t> ids, Batch& batch, size_t threads) final;
  using Reader::Read;
  /// The same, but the batch borrows the ids.
  void ReadBorrowing(const TakenIds& ids, Batch& batch, size_t threads);

  virtual const std::shared_ptr<const BatchFormat>& format() const = 0;
  /// That of the pieces of a window.
  virtual std::shared_ptr<const BatchFormat> window_format() const { return format(); }
  virtual const std::shared_ptr<MemoryBudget>& budget() const = 0;
  virtual Grants& grants() = 0;
  /// Its tasks wait for storage on their threads.
  virtual bool blocks() const { return false; }
  /// It stands for DLIO, and so fills no more batches ahead than `prefetch`.
  virtual bool imitates_dlio() const { return false; }
  /// The system keeps what was read, so that a request seldom waits.
  virtual bool reads_from_cache() const { return true; }
  size_t DefaultWorkers() const;

  virtual std::unique_ptr<Fill> NewFill(JobQueue& queue) = 0;
  /// Null if this reader does not read ahead.
  virtual std::unique_ptr<ReadAhead> NewReadAhead(JobQueue& /*queue*/, size_t /*workers*/,
                                                  const NextIds& /*next*/) {
    return nullptr;
  }
  /// Empty if it fills every batch on its own.
  virtual std::optional<ScatteredMeans> MeansToScatter() const { return std::nullopt; }
  /// Grows when DropCachedData is called.
  virtual uint64_t drops() const { return 0; }

  /// A hash of a sample of the files' pages, which the first call reads; 0 stands for none. Unless
  /// it is `required`, failing storage gives 0, so that a checkpoint can still be saved.
  virtual uint64_t HashOfPages(bool /*required*/) { return 0; }

  /// The `memory_bytes` that serves this demand well, beside those already admitted.
  virtual uint64_t MemoryNeeded(const Demand& demand) = 0;
  /// Sets the demand aside until the result is dropped. Throws kMemory, with the amount needed, if
  /// it cannot be served at all.
  [[nodiscard]] virtual std::shared_ptr<void> Admit(const Demand& demand) = 0;
  /// One stream's share of the memory that is neither admitted nor needed for reading.
  virtual uint64_t FreeBytes() const = 0;
  /// How many of a stream's workers can be at work while those of the other streams are.
  virtual size_t WorkersAtOnce(size_t workers) const = 0;
  /// For ReaderStats.
  void CountDelivered(const Batch& batch) {
    samples_ += batch.rows();
    payload_bytes_ += batch.payload_bytes();
  }
  /// Before a take. Throws as Admit does.
  virtual void PrepareToTake(size_t workers) = 0;

 protected:
  std::atomic<uint64_t> samples_ = 0;
  std::atomic<uint64_t> payload_bytes_ = 0;
};

}  // namespace pqfeed
