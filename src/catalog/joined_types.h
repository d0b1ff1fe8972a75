#pragma once

#include <optional>
#include <string>

#include "pqfeed/schema.h"

namespace pqfeed {

/// The narrowest type that holds the values of both. Integers beside floats become floats.
std::optional<DType> JoinTypes(DType a, DType b);

/// The same for Column::temporal: the finer unit, and UTC where zones differ.
std::optional<std::string> JoinTemporal(const std::string& a, const std::string& b);
/// Whether both are timestamps, or both times and so on, in any unit and zone.
bool MeasureTheSame(const std::string& a, const std::string& b);
/// As ValueType::unit_steps, for two that measure the same.
int UnitSteps(const std::string& from, const std::string& to);

}  // namespace pqfeed
