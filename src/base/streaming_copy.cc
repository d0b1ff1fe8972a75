#include "base/streaming_copy.h"

#include <algorithm>
#include <cstdint>

#include "base/units.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace pqfeed {
namespace {

#if defined(__x86_64__)

constexpr size_t kLineBytes = 64;

[[gnu::target("avx2")]] void StreamLinesAvx2(const std::byte* source, size_t lines,
                                             std::byte* out) {
  const auto* from = reinterpret_cast<const __m256i*>(source);
  auto* to = reinterpret_cast<__m256i*>(out);
  for (size_t line = 0; line < lines; ++line, from += 2, to += 2) {
    const __m256i low = _mm256_loadu_si256(from);
    const __m256i high = _mm256_loadu_si256(from + 1);
    _mm256_stream_si256(to, low);
    _mm256_stream_si256(to + 1, high);
  }
  _mm_sfence();
}

#endif

}  // namespace

void CopyToBatch(std::span<const std::byte> source, std::byte* out) {
  size_t done = 0;
#if defined(__x86_64__)
  if (source.size() >= 16 * kKiB && __builtin_cpu_supports("avx2")) {
    const size_t lead = -reinterpret_cast<uintptr_t>(out) % kLineBytes;
    const size_t lines = (source.size() - lead) / kLineBytes;
    std::ranges::copy(source.first(lead), out);
    StreamLinesAvx2(source.data() + lead, lines, out + lead);
    done = lead + lines * kLineBytes;
  }
#endif
  std::ranges::copy(source.subspan(done), out + done);
}

void CopyTo(Destination destination, std::span<const std::byte> source, std::byte* out) {
  if (destination == Destination::kBatch) {
    CopyToBatch(source, out);
  } else {
    std::ranges::copy(source, out);
  }
}

}  // namespace pqfeed
