#include <vector>

#include "format/snappy_stream.h"
#include "fuzz.h"

namespace pqfeed {

void Fuzz(Bytes input) {
  const size_t block_bytes = 1 + Choose(input, 99);
  Bytes elements = input;
  const size_t yield = TakeSnappyYield(elements).value_or(0);
  if (const auto split = SplitSnappy(input, yield, [](uint64_t) {}, block_bytes)) {
    std::vector<std::byte> ours(split->size());
    std::vector<std::byte> theirs(yield);
    split->Copy({0, split->size()}, ours.data());
    Require(DecompressSnappy(input, theirs) && ours == theirs);
  }
}

}  // namespace pqfeed
