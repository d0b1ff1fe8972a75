#include "pqfeed/version.h"

namespace pqfeed {

std::string_view Version() { return PQFEED_VERSION; }

}  // namespace pqfeed
