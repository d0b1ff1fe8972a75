#include "scan/strips.h"

namespace pqfeed {

std::vector<StripPlace> PlanStrips(const Catalog& catalog) {
  // Each column is written by a pass over all of its strip, so wider ones take longer to fill.
  constexpr uint32_t kWidestStrip = 64;
  const std::span<const Field> fields = catalog.fields();
  std::vector<StripPlace> places(fields.size());
  std::vector<uint32_t> strides;
  for (size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    if (!field.column.is_fixed() || !field.lengths.empty() || field.npy ||
        !catalog.IsStored(index)) {
      continue;
    }
    const auto width = static_cast<uint32_t>(field.column.row_bytes());
    if (strides.empty() || strides.back() + width > kWidestStrip) {
      strides.push_back(0);
    }
    places[index] = {static_cast<uint32_t>(strides.size() - 1), strides.back(), width};
    strides.back() += width;
  }
  for (StripPlace& place : places) {
    place.stride = place.stride == 0 ? 0 : strides[place.strip];
  }
  return places;
}

}  // namespace pqfeed
