#include "handles.h"

#include <algorithm>
#include <mutex>

#include "arrays.h"
#include "base/fail.h"
#include "base/units.h"
#include "engine/batch_pool.h"

namespace pqfeed::python {

struct ReaderHandle::Part {
  static std::shared_ptr<Part> Open(const std::vector<std::string>& paths,
                                    const ReaderOptions& options) {
    auto part = std::make_shared<Part>();
    Interruptibly([&] {
      part->reader = options.dataset.is_list ? Reader::OpenAll(paths, options)
                                             : Reader::Open(paths.at(0), options);
    });
    part->largest_spare = std::min(part->reader->stats().memory_limit_bytes / 8, 512 * kMiB);
    return part;
  }

  /// Repeated takes of one size, as a map-style dataset makes them, reuse a spare batch.
  bool KeepsSpare(size_t rows) const {
    return rows * reader->dataset().sample_bytes <= largest_spare;
  }

  std::shared_ptr<BatchPool> PoolFor(size_t rows) {
    const auto make = [&] {
      return std::make_shared<BatchPool>(RowSource::Of(*reader).format(), rows, nullptr);
    };
    if (!KeepsSpare(rows)) {
      return make();
    }
    const std::lock_guard lock(mutex);
    if (!pool || pool->rows() != rows) {
      pool = make();
      pool->SetCapacity(1);
    }
    return pool;
  }

  std::shared_ptr<const Batch> ReadPooled(const TakenIds& ids, size_t threads) {
    const auto source = PoolFor(ids.size());
    auto entry = source->Take();
    try {
      RowSource::Of(*reader).ReadBorrowing(ids, entry->batch, threads);
    } catch (...) {
      source->Abandon(std::move(entry), /*whole=*/false);
      throw;
    }
    return source->Lend(std::move(entry));
  }

  std::shared_ptr<const Batch> ReadInto(const TakenIds& ids,
                                        std::span<const std::span<std::byte>> buffers,
                                        size_t threads) const {
    auto batch = reader->NewBatch(ids.size(), buffers);
    RowSource::Of(*reader).ReadBorrowing(ids, *batch, threads);
    return batch;
  }

  std::shared_ptr<Reader> reader;
  uint64_t largest_spare = 0;
  std::mutex mutex;
  std::shared_ptr<BatchPool> pool;
};

ReaderHandle::ReaderHandle(const std::vector<std::string>& paths, const ReaderOptions& options)
    : ReaderHandle(Part::Open(paths, options)) {}

ReaderHandle::ReaderHandle(const std::shared_ptr<Part>& part) : part_(*part), owner_(part) {}

const std::shared_ptr<Reader>& ReaderHandle::reader() const { return part_.reader; }

std::shared_ptr<const Batch> ReaderHandle::Read(const TakenIds& ids,
                                                std::span<const std::span<std::byte>> buffers,
                                                size_t threads) {
  if (!DeliversSamples(reader()->kind())) {
    Fail(ErrorKind::kUsage, "the ", Name(reader()->kind()), " reader delivers no samples");
  }
  std::shared_ptr<const Batch> batch;
  PollingForSignals([&] {
    batch =
        buffers.empty() ? part_.ReadPooled(ids, threads) : part_.ReadInto(ids, buffers, threads);
  });
  return batch;
}

nb::list ReaderHandle::Take(const TakenIds& ids, std::span<const std::span<std::byte>> buffers,
                            size_t threads) {
  return ToArrays(Read(ids, buffers, threads), buffers.empty() && part_.KeepsSpare(ids.size()));
}

nb::list ReaderHandle::Row(uint64_t id) {
  return ToRow(Read({.list = {&id, 1}}, {}, 1), part_.KeepsSpare(1));
}

}  // namespace pqfeed::python
