#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/statistics.h"
#include "evaluate/spread.h"

namespace pqfeed {

/// 1250 as "1,250".
std::string GroupThousands(uint64_t count);
/// Three significant digits, without an exponent: "0.0421", "32.0", "1,250".
std::string FormatFigure(double value);
/// "412" or "412 ± 9". The deviation ends at the same digit, and is left out if that makes it 0.
std::string FormatSpread(const Spread& spread);
/// "99.8%" or "99.8% ± 0.1". Rounded down, so that a miss never reads as the threshold.
std::string FormatAu(const Spread& au_percent);
std::string FormatAu(double au_percent);
/// "77.0 MB/s".
std::string FormatBandwidth(double bytes_per_s);
/// 0.314 as "31%".
std::string FormatShare(double share);
/// "1 core", "1.5 cores".
std::string FormatCores(double cores);
/// "1 step", "4,296 files".
std::string FormatCount(uint64_t count, std::string_view noun);
/// "a", "a and b", "a, b and c".
std::string FormatList(const std::vector<std::string>& items);
/// A command's words without these flags, each of which takes a value.
std::vector<std::string> WithoutFlags(const std::vector<std::string>& words,
                                      const std::vector<std::string>& flags);

}  // namespace pqfeed
