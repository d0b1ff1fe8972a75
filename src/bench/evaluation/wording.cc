#include "bench/evaluation/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace pqfeed {
namespace {

std::string GroupThousands(std::string digits) {
  for (size_t end = digits.size(); end > 3; end -= 3) {
    digits.insert(end - 3, ",");
  }
  return digits;
}

std::string QuoteForShell(const std::string& word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) {
    return word;
  }
  std::string quoted = "'";
  for (const char c : word) {
    quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  }
  return quoted + "'";
}

}  // namespace

std::string FormatFigure(double value) {
  if (!(value > 0) || !std::isfinite(value)) {
    return fmt::format("{:g}", value);
  }
  if (value >= 99.95) {
    return GroupThousands(fmt::format("{:.0f}", value));
  }
  const int magnitude = static_cast<int>(std::floor(std::log10(value / 0.9995)));
  return fmt::format("{:.{}f}", value, std::min(2 - magnitude, 9));
}

std::string FormatSpread(const Spread& spread) {
  return FormatFigure(spread.mean) + (spread.count > 1 ? " ± " + FormatFigure(spread.stdev) : "");
}

std::string FormatAu(double au_percent) {
  return fmt::format("{:.1f}%", std::floor(au_percent * 10 + 1e-9) / 10);
}

std::string FormatAu(const Spread& au_percent) {
  return FormatAu(au_percent.mean) +
         (au_percent.count > 1 ? fmt::format(" ± {:.1f}", au_percent.stdev) : "");
}

std::string FormatCount(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", GroupThousands(std::to_string(count)), noun, count == 1 ? "" : "s");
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

std::string FormatCommand(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    text += (text.empty() ? "" : " ") + QuoteForShell(word);
  }
  return text;
}

}  // namespace pqfeed
