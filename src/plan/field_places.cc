#include "plan/field_places.h"

namespace pqfeed {

std::vector<FieldPlace> PlaceFields(std::span<const Field> fields) {
  constexpr size_t kCacheLine = 64;
  std::vector<FieldPlace> places(fields.size());
  std::vector<size_t> record_bytes(fields.size());
  size_t first = 0;
  for (size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    if (IsScalar(field)) {
      const size_t bytes = field.column.row_bytes() + (field.column.nullable ? 1 : 0);
      first = record_bytes[first] + bytes > kCacheLine ? index : first;
      places[index] = {first, record_bytes[first]};
      record_bytes[first] += bytes;
    }
  }
  for (FieldPlace& place : places) {
    place.record_bytes = record_bytes[place.first_field];
  }
  return places;
}

}  // namespace pqfeed
