#include "base/units.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "base/checked.h"

namespace pqfeed {
namespace {

/// 0 if `unit`, in lower case, is none that we know.
double Multiplier(std::string_view unit) {
  if (unit.empty() || unit == "b") {
    return 1;
  }
  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view suffix = unit.substr(1);
  if (power == std::string_view::npos || !(suffix.empty() || suffix == "b" || suffix == "ib")) {
    return 0;
  }
  return std::pow(suffix == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
}

}  // namespace

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1000) {
    return Cat(bytes, " B");
  }
  constexpr std::array kUnits = {"kB", "MB", "GB", "TB", "PB", "EB"};
  double value = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; value >= 999.5; ++unit) {
    value /= 1000;
  }
  const int decimals = value < 9.995 ? 2 : (value < 99.95 ? 1 : 0);
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f %s", decimals, value, kUnits.at(unit));
  return text.data();
}

std::string FormatBudget(uint64_t bytes) { return Cat(CeilDiv(bytes, kMiB), "MiB"); }

uint64_t ParseBytes(std::string_view text) {
  double number = -1;
  const auto parsed =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  std::string unit;
  for (const char letter : text.substr(parsed.ptr - text.data())) {
    if (letter != ' ') {
      unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
  }
  const double multiplier = Multiplier(unit);
  if (multiplier == 0 || !(number >= 0 && number * multiplier < 0x1p62)) {
    Fail(ErrorKind::kUsage, "'", text, "' is not a size; write it like 2GiB or 500MB");
  }
  return static_cast<uint64_t>(number * multiplier);
}

}  // namespace pqfeed
