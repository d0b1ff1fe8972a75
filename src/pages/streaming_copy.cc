#include "pages/streaming_copy.h"

#include <cstdint>

#include "base/units.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace pqfeed {

void CopyToBatch(Bytes source, std::byte* out) {
  size_t done = 0;
#if defined(__x86_64__)
  constexpr size_t kLine = 64;
  if (source.size() >= 128 * kKiB) {
    done = -reinterpret_cast<uintptr_t>(out) % kLine;
    CopyBytes(source.first(done), out);
    for (; done + kLine <= source.size(); done += kLine) {
      const auto* from = reinterpret_cast<const __m128i*>(source.data() + done);
      auto* to = reinterpret_cast<__m128i*>(out + done);
      for (size_t part = 0; part < 4; ++part) {
        _mm_stream_si128(to + part, _mm_loadu_si128(from + part));
      }
    }
    _mm_sfence();
  }
#endif
  CopyBytes(source.subspan(done), out + done);
}

}  // namespace pqfeed
