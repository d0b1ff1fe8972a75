#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pqfeed {

constexpr uint64_t kKiB = uint64_t{1} << 10;
constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kGiB = uint64_t{1} << 30;

/// In decimal units: "512 B", "2.16 MB".
std::string FormatBytes(uint64_t bytes);
/// Rounded up to whole MiB, in a form that ParseBytes takes back: "412MiB".
std::string FormatBudget(uint64_t bytes);
/// "2GiB", "500 MB", "1.5G", "4096". A bare K, M, G or T is binary. Throws kUsage.
uint64_t ParseBytes(std::string_view text);

}  // namespace pqfeed
