#pragma once

#include <string>

#include "pqfeed/error.h"

namespace pqfeed {

/// An integer or a decimal that the delivered floats would turn into one of its neighbours.
class InexactNumber : public Error {
 public:
  InexactNumber(const std::string& message, bool decimal)
      : Error(ErrorKind::kUnsupported, message), is_decimal(decimal) {}

  bool is_decimal;
};

}  // namespace pqfeed
