// pqfeed's copy into a batch, for the peers, so that the last step costs everyone the same.

#include "base/streaming_copy.h"

extern "C" [[gnu::visibility("default")]] void batch_copy(std::byte* out, const std::byte* source,
                                                          size_t size) {
  pqfeed::CopyToBatch({source, size}, out);
}
