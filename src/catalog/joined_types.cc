#include "catalog/joined_types.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace pqfeed {
namespace {

bool IsSigned(DType type) { return type >= DType::kInt8 && type <= DType::kInt64; }
bool IsUnsigned(DType type) { return type >= DType::kUInt8 && type <= DType::kUInt64; }
bool IsFloat(DType type) { return type >= DType::kFloat16 && type <= DType::kFloat64; }

/// The first of the types from `first` to `last` that has this many bytes.
std::optional<DType> AtLeast(size_t bytes, DType first, DType last) {
  for (int type = static_cast<int>(first); type <= static_cast<int>(last); ++type) {
    if (ByteWidth(static_cast<DType>(type)) >= bytes) {
      return static_cast<DType>(type);
    }
  }
  return std::nullopt;
}

/// 0 for seconds, 1 for milliseconds and so on.
int UnitOf(std::string_view temporal) {
  constexpr std::array<std::string_view, 4> kUnits = {"s", "ms", "us", "ns"};
  temporal.remove_prefix(temporal.find('[') + 1);
  const std::string_view unit = temporal.substr(0, temporal.find_first_of(",]"));
  return static_cast<int>(std::ranges::find(kUnits, unit) - kUnits.begin());
}

/// Empty without one.
std::string ZoneOf(const std::string& temporal) {
  return temporal.substr(std::min(temporal.find(", tz="), temporal.size()));
}

}  // namespace

std::optional<DType> JoinTypes(DType a, DType b) {
  if (a > b) {
    std::swap(a, b);
  }
  if (a == b || (IsSigned(a) && IsSigned(b)) || (IsUnsigned(a) && IsUnsigned(b)) ||
      (IsFloat(a) && IsFloat(b)) || a == DType::kString) {
    return b;
  }
  if (IsSigned(a) && IsUnsigned(b)) {
    return AtLeast(2 * ByteWidth(b), a, DType::kInt64);
  }
  if (a != DType::kBool && IsFloat(b)) {
    return AtLeast(2 * ByteWidth(a), b, DType::kFloat64).value_or(DType::kFloat64);
  }
  return std::nullopt;
}

std::optional<std::string> JoinTemporal(const std::string& a, const std::string& b) {
  if (!MeasureTheSame(a, b) || ZoneOf(a).empty() != ZoneOf(b).empty()) {
    return std::nullopt;
  }
  const std::string& finer = UnitSteps(a, b) > 0 ? b : a;
  // Timestamps in any zone count from the same instant.
  return ZoneOf(a) == ZoneOf(b) ? finer : finer.substr(0, finer.find(',')) + ", tz=UTC]";
}

bool MeasureTheSame(const std::string& a, const std::string& b) {
  return a.substr(0, a.find_first_of("36[")) == b.substr(0, b.find_first_of("36["));
}

int UnitSteps(const std::string& from, const std::string& to) { return UnitOf(to) - UnitOf(from); }

}  // namespace pqfeed
