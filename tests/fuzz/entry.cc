#include "fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    pqfeed::Fuzz(std::as_bytes(std::span(data, size)));
  } catch (const pqfeed::Error&) {
    return 0;
  }
  return 0;
}
