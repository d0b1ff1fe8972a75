#pragma once

#include "engine/row_source.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// What a loader with these options would ask of the reader. It is defined beside Loader.
Demand DemandOf(Reader& reader, const LoaderOptions& options);

}  // namespace pqfeed
