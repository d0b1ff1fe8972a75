#include "base/hash.h"

#include <libdeflate.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pqfeed {

uint64_t Hash64(std::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

std::array<uint64_t, 2> Hash128(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

uint32_t ExtendCrc32(uint32_t crc, std::span<const std::byte> bytes) {
  return bytes.empty() ? crc : libdeflate_crc32(crc, bytes.data(), bytes.size());
}

}  // namespace pqfeed
