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

[[gnu::target("avx2")]] inline void StreamLine(const std::byte* source, std::byte* out) {
  const auto* from = reinterpret_cast<const __m256i*>(source);
  auto* to = reinterpret_cast<__m256i*>(out);
  const __m256i low = _mm256_loadu_si256(from);
  const __m256i high = _mm256_loadu_si256(from + 1);
  _mm256_stream_si256(to, low);
  _mm256_stream_si256(to + 1, high);
}

/// Where one stream does not keep the memory busy, four are copied side by side.
constexpr size_t kStreams = 4;

[[gnu::target("avx2")]] void StreamLinesAvx2(const std::byte* source, size_t lines,
                                             std::byte* out) {
  const size_t size = lines * kLineBytes;
  size_t done = 0;
  if (__builtin_cpu_is("intel")) {
    // These read ahead only within a page, so neighbouring pages take turns by the line.
    constexpr size_t kPage = 4 * kKiB;
    for (; done + kStreams * kPage <= size; done += kStreams * kPage) {
      for (size_t line = done; line < done + kPage; line += kLineBytes) {
        for (size_t at = line; at < done + kStreams * kPage; at += kPage) {
          __builtin_prefetch(source + std::min(at + 4 * kLineBytes, size));
          StreamLine(source + at, out + at);
        }
      }
    }
  } else if (size >= 32 * kKiB && __builtin_cpu_is("amdfam19h")) {
    // Zen 3 gains only with long streams and long turns. Zen 5 loses a third even then.
    constexpr size_t kTurn = 512;
    const size_t stream = size / kStreams / kTurn * kTurn;
    done = kStreams * stream;
    for (size_t turn = 0; turn < stream; turn += kTurn) {
      for (size_t begin = turn; begin < done; begin += stream) {
        for (size_t at = begin; at < begin + kTurn; at += kLineBytes) {
          StreamLine(source + at, out + at);
        }
      }
    }
  }
  for (; done < size; done += kLineBytes) {
    StreamLine(source + done, out + done);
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

}  // namespace pqfeed
