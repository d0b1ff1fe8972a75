#include "evaluate/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace pqfeed {

namespace {

/// The power of ten of a value's third digit.
int LastPlace(double value) {
  return std::max(-9, static_cast<int>(std::floor(std::log10(value / 0.9995))) - 2);
}

std::string RoundedAt(double value, int place) {
  const double unit = std::pow(10.0, place);
  return place >= 0 ? GroupThousands(std::llround(std::round(value / unit) * unit))
                    : fmt::format("{:.{}f}", value, -place);
}

std::string PlusOrMinus(const Spread& spread, int place) {
  return spread.stdev >= std::pow(10.0, place) / 2 ? " ± " + RoundedAt(spread.stdev, place) : "";
}

}  // namespace

std::string GroupThousands(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) {
    digits.insert(end - 3, ",");
  }
  return digits;
}

std::string FormatFigure(double value) {
  return value > 0 && value < 1e18 ? RoundedAt(value, LastPlace(value))
                                   : fmt::format("{:g}", value);
}

std::string FormatSpread(const Spread& spread) {
  return FormatFigure(spread.mean) +
         (spread.mean > 0 ? PlusOrMinus(spread, LastPlace(spread.mean)) : "");
}

std::string FormatAu(double au_percent) {
  return fmt::format("{:.1f}%", std::floor(au_percent * 10 + 1e-9) / 10);
}

std::string FormatAu(const Spread& au_percent) {
  return FormatAu(au_percent.mean) + PlusOrMinus(au_percent, -1);
}

std::string FormatBandwidth(double bytes_per_s) {
  return FormatBytes(std::llround(bytes_per_s)) + "/s";
}

std::string FormatShare(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string FormatCores(double cores) {
  return fmt::format("{:g} core{}", cores, cores == 1 ? "" : "s");
}

std::string FormatCount(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", GroupThousands(count), noun, count == 1 ? "" : "s");
}

std::string FormatList(const std::vector<std::string>& items) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) {
      text += i + 1 == items.size() ? " and " : ", ";
    }
    text += items[i];
  }
  return text;
}

std::vector<std::string> WithoutFlags(const std::vector<std::string>& words,
                                      const std::vector<std::string>& flags) {
  std::vector<std::string> kept;
  for (size_t i = 0; i < words.size(); ++i) {
    const auto holds_value = [&](const std::string& flag) {
      return words[i].starts_with(flag.starts_with("--") ? flag + "=" : flag);
    };
    if (std::ranges::count(flags, words[i]) > 0) {
      ++i;
    } else if (std::ranges::none_of(flags, holds_value)) {
      kept.push_back(words[i]);
    }
  }
  return kept;
}

}  // namespace pqfeed
