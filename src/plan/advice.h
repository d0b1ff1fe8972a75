#pragma once

#include <string>
#include <vector>

#include "plan/order.h"

namespace pqfeed {

/// Warnings about a shuffle that suits the data badly. `amplification` is as in ScatteredPlan.
std::vector<std::string> AdviceOn(const Order& order, double amplification);

}  // namespace pqfeed
