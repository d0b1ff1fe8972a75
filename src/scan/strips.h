#pragma once

#include <cstdint>
#include <vector>

#include "catalog/catalog.h"

/// Under a shuffle, scalar columns are kept decoded in strips: a strip holds the values of some
/// neighbouring columns row by row, so that one miss in the processor's cache fetches them all.
namespace pqfeed {

/// Where a field's values lie. A row's is at `offset + row * stride` in its group's strip.
struct StripPlace {
  uint32_t strip = 0;
  uint32_t offset = 0;
  /// 0 for a field that is not a stored scalar.
  uint32_t stride = 0;
};

/// By field.
std::vector<StripPlace> PlanStrips(const Catalog& catalog);

}  // namespace pqfeed
