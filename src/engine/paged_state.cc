#include "engine/paged_state.h"

#include <algorithm>

#include "base/checked.h"

namespace pqfeed {

PagedState::PagedState(Catalog& catalog, const std::shared_ptr<MemoryBudget>& budget,
                       Grants& grants, const ReaderOptions& options)
    : catalog(catalog),
      budget(budget),
      grants(grants),
      verify_checksums(options.verify_checksums),
      keeps_pages(options.cache_bytes > 0),
      field_places(PlaceFields(catalog.fields())),
      pool(budget),
      reads(catalog.handles(), pool, catalog.store().costs()),
      pages(catalog, budget),
      bytes_per_run(catalog.info().page_bytes / std::max<size_t>(catalog.fields().size(), 1)) {
  for (size_t field = 1; field < catalog.fields().size() && !catalog.groups().empty(); ++field) {
    if (catalog.chunk(0, field).bytes > catalog.chunk(0, largest_field_).bytes) {
      largest_field_ = field;
    }
  }
  budget->SetReclaimer([this] { return pool.FreeOne() || reads.EvictOne() || pages.EvictSome(); });
}

PagedState::Limits PagedState::limits() const {
  const std::lock_guard lock(mutex_);
  return limits_;
}

void PagedState::SetLimits(const Limits& limits) {
  const std::lock_guard lock(mutex_);
  limits_ = limits;
}

Reading PagedState::ReadingFor(const Limits& limits, bool forwards) const {
  StorageCosts costs = catalog.store().costs();
  costs.request_bytes = std::min(costs.request_bytes, limits.largest_request);
  costs.gap_bytes = std::min(costs.gap_bytes, costs.request_bytes / 4);
  return {.costs = costs,
          .verify_checksums = verify_checksums,
          .forwards = forwards,
          .keeps_pages = keeps_pages,
          .pages_fit = limits.pages_fit,
          .values_fit = limits.values_fit};
}

uint64_t PagedState::OffsetOf(size_t group, uint64_t row) const {
  const Chunk chunk = catalog.fields().empty() ? Chunk() : catalog.chunk(group, largest_field_);
  return chunk.offset + Share(chunk.bytes, 2 * row + 1, 2 * catalog.groups()[group].rows);
}

void PagedState::DropData() {
  pages.DropPages();
  catalog.store().ReleaseMappedPages();
}

}  // namespace pqfeed
