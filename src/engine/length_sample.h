#pragma once

#include "pqfeed/loader.h"

namespace pqfeed {

struct Lengths {
  double mean = 0;
  /// As MixSource::unevenness.
  double unevenness = 0;
};

/// Of the rows of a source that has some. It reads runs of rows from all over it, the same ones in
/// every process, until the mean is known to 2% and agrees with the footers, or it has read 512
/// runs of up to a megabyte.
Lengths SampleLengths(const MixSource& source, size_t column);

}  // namespace pqfeed
