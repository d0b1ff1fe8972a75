#include "scan/scan_state.h"

#include <algorithm>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {

ScanState::ScanState(Catalog& catalog, std::shared_ptr<MemoryBudget> budget,
                     const ReaderOptions& options)
    : catalog(catalog),
      budget(std::move(budget)),
      verify_checksums(options.verify_checksums),
      keeps_pages(options.cache_bytes > 0),
      strip_places(PlanStrips(catalog)),
      pool(this->budget),
      arenas(pool),
      bytes(catalog.handles(), arenas, catalog.store().costs().cached),
      early_headers(catalog.handles(), arenas, catalog.store().costs().cached) {
  for (size_t field = 1; field < catalog.fields().size() && !catalog.groups().empty(); ++field) {
    if (catalog.chunk(0, field).bytes > catalog.chunk(0, largest_field_).bytes) {
      largest_field_ = field;
    }
  }
  this->budget->SetReclaimer([this] {
    return pool.FreeOne() || bytes.EvictOne() || early_headers.EvictOne() || pages.EvictOne() ||
           tables_.EvictOne();
  });
}

ScanState::~ScanState() { budget->SetReclaimer(nullptr); }

ScanState::Limits ScanState::limits() const {
  const std::lock_guard lock(mutex_);
  return limits_;
}

void ScanState::SetLimits(const Limits& limits) {
  const std::lock_guard lock(mutex_);
  limits_ = limits;
}

StorageCosts ScanState::Costs() const {
  StorageCosts costs = catalog.store().costs();
  costs.request_bytes = std::min(costs.request_bytes, limits().largest_request);
  costs.gap_bytes = std::min(costs.gap_bytes, costs.request_bytes / 4);
  return costs;
}

std::shared_ptr<GroupTables> ScanState::TablesOf(size_t group) {
  return tables_.Get(group, [&] {
    tables_.Trim(limits().tables);
    const RowGroup& place = catalog.groups()[group];
    const std::span<const Field> fields = catalog.fields();
    auto tables = std::make_shared<GroupTables>();
    tables->expected_bytes = fields.size() * (sizeof(GroupTables::OfChunk) + sizeof(PagePlace));
    tables->charge = Reservation(budget, tables->expected_bytes);
    for (size_t field = 0; field < fields.size(); ++field) {
      const Chunk chunk = catalog.chunk(group, field);
      tables->chunks.emplace_back(NewKeys(), chunk, place, fields[field],
                                  catalog.leaf(place.file, field));
      tables->expected_bytes +=
          sizeof(PagePlace) * std::max<uint64_t>(chunk.data_pages, chunk.bytes / kMiB);
    }
    return tables;
  });
}

std::shared_ptr<BufferPool::Lease> ScanState::StripOf(size_t group, GroupTables& tables,
                                                      size_t field) {
  const StripPlace place = strip_places[field];
  const std::lock_guard lock(tables.charge_mutex);
  tables.strips.resize(std::max<size_t>(tables.strips.size(), place.strip + 1));
  std::shared_ptr<BufferPool::Lease> strip = tables.strips[place.strip].lock();
  if (!strip) {
    strip = std::make_shared<BufferPool::Lease>(
        pool.Take(CheckedMul(catalog.groups()[group].rows, place.stride)));
    tables.strips[place.strip] = strip;
  }
  return strip;
}

void ScanState::Retire(size_t group, GroupTables& tables) {
  for (GroupTables::OfChunk& chunk : tables.chunks) {
    chunk.begun.store(false, std::memory_order_relaxed);
  }
  if (keeps_pages) {
    return;
  }
  for (GroupTables::OfChunk& chunk : tables.chunks) {
    std::unique_lock lock(chunk.mutex);
    const uint64_t key = chunk.key;
    lock.unlock();
    pages.Erase(key);  // data pages go with their last row
  }
  // Where chunks are small, finding their pages again costs next to nothing.
  if (catalog.groups()[group].stored_bytes < tables.chunks.size() * 256 * kKiB) {
    tables_.Erase(group);
  }
}

bool ScanState::LooksCached(File& file, size_t group, uint64_t row) const {
  if (catalog.fields().empty()) {
    return true;
  }
  const Chunk chunk = catalog.chunk(group, largest_field_);
  const uint64_t rows = catalog.groups()[group].rows;
  return chunk.bytes == 0 ||
         file.SeemsCached(chunk.offset + Share(chunk.bytes, 2 * row + 1, 2 * rows));
}

void ScanState::DropData() {
  pages.Trim(0);
  catalog.store().ReleaseMappedPages();
}

}  // namespace pqfeed
