#pragma once

#include <string>

#include "base/fail.h"

namespace pqfeed {

/// For a stack without a fill.
[[noreturn]] inline void RefuseNullInStack(const std::string& column, const std::string& stack) {
  Fail(ErrorKind::kUsage, "column '", column, "' has nulls, and stack '", stack,
       "' has no mask for them: give the stack a fill, the number that takes their place");
}

}  // namespace pqfeed
