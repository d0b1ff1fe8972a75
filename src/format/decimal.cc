#include "format/decimal.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "base/fail.h"
#include "format/inexact_number.h"

namespace pqfeed {
namespace {

/// Twice the widest that Arrow has.
constexpr size_t kMaxDecimalBytes = 64;

/// The powers that a double holds exactly.
constexpr auto kPowersOfTen = [] {
  std::array<double, 23> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) {
    powers[i] = powers[i - 1] * 10;
  }
  return powers;
}();

bool IsNegative(Bytes big_endian) { return static_cast<int8_t>(big_endian[0]) < 0; }

/// Without the leading bytes that only repeat the sign.
Bytes Shortest(Bytes big_endian) {
  if (big_endian.empty()) {
    Corrupt("a decimal has no bytes");
  }
  const std::byte sign{static_cast<uint8_t>(IsNegative(big_endian) ? 0xff : 0)};
  while (big_endian.size() > 1 && big_endian[0] == sign &&
         IsNegative(big_endian.subspan(1)) == IsNegative(big_endian)) {
    big_endian = big_endian.subspan(1);
  }
  if (big_endian.size() > kMaxDecimalBytes) {
    Fail(ErrorKind::kUnsupported, "a decimal has ", big_endian.size(), " bytes, and the limit is ",
         kMaxDecimalBytes);
  }
  return big_endian;
}

int64_t SignExtend(Bytes big_endian) {
  uint64_t value = IsNegative(big_endian) ? ~uint64_t{0} : 0;
  for (const std::byte byte : big_endian) {
    value = value << 8 | static_cast<uint64_t>(byte);
  }
  return static_cast<int64_t>(value);
}

std::string Digits(Bytes big_endian) {
  const bool negative = IsNegative(big_endian);
  // The magnitude, least significant first.
  std::array<uint32_t, kMaxDecimalBytes / 4> limbs{};
  uint32_t carry = negative ? 1 : 0;
  for (size_t i = 0; i < big_endian.size(); ++i) {
    const std::byte byte = big_endian[big_endian.size() - 1 - i];
    carry += static_cast<uint32_t>(negative ? ~byte : byte);
    limbs[i / 4] |= (carry & 0xff) << (i % 4 * 8);
    carry >>= 8;
  }
  std::string digits;
  digits.reserve(big_endian.size() * 3 + 24);
  for (size_t used = (big_endian.size() + 3) / 4; used > 0; used -= limbs[used - 1] == 0 ? 1 : 0) {
    uint64_t rest = 0;
    for (size_t i = used; i-- > 0;) {
      rest = rest << 32 | limbs[i];
      limbs[i] = static_cast<uint32_t>(rest / 1'000'000'000);
      rest %= 1'000'000'000;
    }
    for (int i = 0; i < 9; ++i, rest /= 10) {
      digits += static_cast<char>('0' + rest % 10);
    }
  }
  digits.resize(std::max<size_t>(digits.find_last_not_of('0') + 1, 1));
  digits += negative ? "-" : "";
  std::ranges::reverse(digits);
  return digits;
}

/// Dividing would round twice, and parsing rounds once.
double ParseScaled(std::string text, int32_t scale) {
  text += Cat("e", -int64_t{scale});
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
    Fail(ErrorKind::kUnsupported, "the decimal ", text, " does not fit float64");
  }
  return value;
}

double Nearest(int64_t unscaled, int32_t scale) {
  constexpr int64_t kExact = int64_t{1} << 53;
  if (-kExact <= unscaled && unscaled <= kExact &&
      static_cast<size_t>(scale) < kPowersOfTen.size()) {
    return static_cast<double>(unscaled) / kPowersOfTen[static_cast<size_t>(scale)];
  }
  return ParseScaled(std::to_string(unscaled), scale);
}

[[noreturn]] void RefuseRounding(const std::string& digits, int32_t scale) {
  throw InexactNumber(
      Cat("float64 cannot tell the decimal ", digits, "e", -int64_t{scale}, " from its neighbours"),
      /*decimal=*/true);
}

}  // namespace

int64_t DecimalToInt64(Bytes big_endian) {
  big_endian = Shortest(big_endian);
  if (big_endian.size() > 8) {
    Fail(ErrorKind::kUnsupported, "the decimal ", Digits(big_endian), " does not fit int64");
  }
  return SignExtend(big_endian);
}

double DecimalToDouble(int64_t unscaled, int32_t scale, bool may_round) {
  // Below the first bound doubles lie closer together than the decimals, and past the second each
  // stands for two or more.
  constexpr int64_t kAlwaysApart = int64_t{1} << 52;
  constexpr int64_t kNeverApart = int64_t{1} << 55;
  const double value = Nearest(unscaled, scale);
  if (may_round || (-kAlwaysApart < unscaled && unscaled < kAlwaysApart)) {
    return value;
  }
  if (unscaled < -kNeverApart || unscaled > kNeverApart || Nearest(unscaled - 1, scale) == value ||
      Nearest(unscaled + 1, scale) == value) {
    RefuseRounding(std::to_string(unscaled), scale);
  }
  return value;
}

double DecimalToDouble(Bytes big_endian, int32_t scale, bool may_round) {
  big_endian = Shortest(big_endian);
  if (big_endian.size() <= 8) {
    return DecimalToDouble(SignExtend(big_endian), scale, may_round);
  }
  if (!may_round) {
    RefuseRounding(Digits(big_endian), scale);
  }
  return ParseScaled(Digits(big_endian), scale);
}

}  // namespace pqfeed
