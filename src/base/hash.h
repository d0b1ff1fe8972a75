#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace pqfeed {

/// XXH64 with seed 0. Stored results and users' codes depend on it.
uint64_t Hash64(std::string_view bytes);
/// XXH3's 128 bits, for names that must not collide.
std::array<uint64_t, 2> Hash128(std::string_view bytes);
/// Goes on with a CRC-32, which is the fastest check of bytes in bulk.
uint32_t ExtendCrc32(uint32_t crc, std::span<const std::byte> bytes);

}  // namespace pqfeed
