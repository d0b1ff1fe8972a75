#pragma once

#include <string_view>

namespace pqfeed {

std::string_view Version();

}  // namespace pqfeed
