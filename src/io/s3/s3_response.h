#pragma once

#include "io/http/response.h"

namespace pqfeed {

using S3Refusal = HttpRefusal;

}  // namespace pqfeed
