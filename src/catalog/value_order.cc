#include "catalog/value_order.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>

#include "base/fail.h"

namespace pqfeed {

namespace {

using Wide = __int128_t;
/// Beyond every integer of a column.
constexpr Wide kFar = Wide{1} << 100;
constexpr Wide kNanosecondsInSecond = 1'000'000'000;
constexpr int64_t kSecondsInDay = 86'400;

[[noreturn]] void RefuseValue(const Domain& domain, const Literal& value) {
  constexpr std::array kKinds = {"null",    "a boolean", "an integer", "an integer",
                                 "a float", "a string",  "a decimal",  "a UUID"};
  constexpr std::array kTimes = {"a date", "a timestamp without a time zone",
                                 "a timestamp with a time zone", "a time of day", "a duration"};
  const Temporal* const time = std::get_if<Temporal>(&value);
  Fail(ErrorKind::kUsage, "the filter compares column '", domain.column.name, "', which is ",
       domain.column.TypeName(), ", with ",
       time != nullptr ? kTimes[static_cast<size_t>(time->kind)] : kKinds[value.index()]);
}

template <typename Number>
std::optional<Number> ParseAll(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

std::optional<Temporal> ParseDate(std::string_view text) {
  if (text.size() != 10 || text[4] != '-' || text[7] != '-') {
    return std::nullopt;
  }
  const auto part = [&](size_t at, size_t size) {
    return ParseAll<int>(text.substr(at, size)).value_or(INT16_MIN);
  };
  const auto date = std::chrono::year(part(0, 4)) / part(5, 2) / part(8, 2);
  const int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
  return date.ok() ? std::optional(Temporal{Temporal::Kind::kDate, days * kSecondsInDay})
                   : std::nullopt;
}

/// pyarrow casts a set to its column's type. And it keeps folders' names as strings, unless they
/// are integers.
Literal Converted(const Domain& domain, const Literal& value, bool in_set) {
  const Column& column = domain.column;
  const bool boolean = column.dtype == DType::kBool;
  const auto* const text = std::get_if<std::string>(&value);
  if (text != nullptr && (in_set || (domain.from_folders && column.dtype != DType::kInt64))) {
    if (const std::optional<Temporal> date = ParseDate(*text); date && !column.temporal.empty()) {
      return *date;
    }
    if (boolean && (*text == "true" || *text == "True" || *text == "false" || *text == "False")) {
      return text->size() == 4;
    }
    return ParseAll<double>(*text) ? Literal(Decimal{*text}) : value;
  }
  if (const bool* flag = std::get_if<bool>(&value); flag != nullptr && in_set && !boolean) {
    return int64_t{*flag ? 1 : 0};
  }
  if (const auto* number = std::get_if<int64_t>(&value); number != nullptr && in_set && boolean) {
    return *number != 0;
  }
  return value;
}

/// Empty unless it is a number. A float has its shortest digits, as it was written.
std::optional<std::string> TextOfNumber(const Literal& value) {
  if (const auto* real = std::get_if<double>(&value)) {
    std::array<char, 32> text;
    return std::string(text.data(),
                       std::to_chars(text.data(), text.data() + text.size(), *real).ptr);
  }
  if (const auto* small = std::get_if<int64_t>(&value)) {
    return Cat(*small);
  }
  if (const auto* large = std::get_if<uint64_t>(&value)) {
    return Cat(*large);
  }
  const auto* const decimal = std::get_if<Decimal>(&value);
  return decimal == nullptr ? std::nullopt : std::optional(decimal->text);
}

/// A number times a power of ten, cut at the decimal point.
struct Scaled {
  bool negative = false;
  std::string digits;
  bool has_fraction = false;

  /// What to add to the cut number for Position::at and for Position::after.
  int to_at() const { return !negative && has_fraction ? 1 : 0; }
  int to_after() const { return negative && has_fraction ? 0 : 1; }
};

/// Empty for NaN.
std::optional<Scaled> Scale(const std::string& whole, int32_t scale) {
  // More than any stored decimal has, and few enough for a DecimalKey.
  constexpr int64_t kMostDigits = 170;
  std::string_view text = whole;
  Scaled scaled{.negative = text.starts_with('-')};
  text.remove_prefix(scaled.negative || text.starts_with('+') ? 1 : 0);
  if (const std::optional<double> real = ParseAll<double>(text); real && !std::isfinite(*real)) {
    scaled.digits.assign(kMostDigits, '9');
    return std::isnan(*real) ? std::nullopt : std::optional(scaled);
  }
  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  const std::string_view power = mark == text.size() ? "0" : text.substr(mark + 1);
  const std::optional<int32_t> exponent =
      ParseAll<int32_t>(power.substr(power.starts_with('+') ? 1 : 0));
  std::string digits(text.substr(0, mark));
  const size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  if (!exponent || digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos) {
    Fail(ErrorKind::kUsage, "the filter's decimal '", whole, "' is not a number");
  }
  const size_t zeros = std::min(digits.find_first_not_of('0'), digits.size());
  digits.erase(0, zeros);
  const int64_t length = static_cast<int64_t>(point - zeros) + *exponent + scale;
  const auto kept = static_cast<size_t>(std::clamp<int64_t>(length, 0, kMostDigits));
  scaled.has_fraction = digits.find_first_not_of('0', kept) != std::string::npos;
  digits.resize(kept, '0');
  scaled.digits = std::move(digits);
  return scaled;
}

std::string KeyOfScaled(const Scaled& scaled, int added) {
  std::string bytes(std::tuple_size_v<DecimalKey>, '\0');
  // In two's complement, where a carry may be negative.
  const auto multiply_and_add = [&](int factor, int carry) {
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, carry >>= 8) {
      carry += static_cast<uint8_t>(*byte) * factor;
      *byte = static_cast<char>(carry);
    }
  };
  for (const char digit : scaled.digits) {
    multiply_and_add(10, scaled.negative ? '0' - digit : digit - '0');
  }
  multiply_and_add(1, added);
  const DecimalKey key = KeyOfDecimal(bytes);
  return {key.begin(), key.end()};
}

Position<uint64_t> AmongIntegers(DType source, Wide at, Wide after) {
  const auto key = [least = source == DType::kUInt64 ? Wide{0} : Wide{INT64_MIN}](Wide number) {
    const Wide above = std::max<Wide>(number - least, 0);
    return above > UINT64_MAX ? std::nullopt : std::optional(static_cast<uint64_t>(above));
  };
  return {key(at), key(after)};
}

Position<uint64_t> FindTime(const Domain& domain, const Literal& value, bool in_set) {
  using enum Temporal::Kind;
  const std::string& temporal = domain.column.temporal;
  const Temporal* const time = std::get_if<Temporal>(&value);
  const bool date = temporal.starts_with("date");
  const bool stamp = temporal.starts_with("timestamp");
  const Temporal::Kind own = temporal.starts_with("duration")            ? kDuration
                             : !date && !stamp                           ? kTimeOfDay
                             : temporal.find("tz=") != std::string::npos ? kInstant
                                                                         : kLocal;
  if (time == nullptr ||
      !(time->kind == own || (date && time->kind <= kInstant) || (stamp && time->kind == kDate))) {
    RefuseValue(domain, value);
  }
  const std::string_view name = std::string_view(temporal).substr(temporal.find('[') + 1);
  const Wide unit = name.starts_with("day")  ? kSecondsInDay * kNanosecondsInSecond
                    : name.starts_with("ms") ? 1'000'000
                    : name.starts_with("us") ? 1'000
                    : name.starts_with("ns") ? 1
                                             : kNanosecondsInSecond;
  const Wide nanoseconds = time->seconds * kNanosecondsInSecond + time->nanoseconds;
  const Wide floor = nanoseconds / unit - (nanoseconds % unit < 0 ? 1 : 0);
  const bool exact = nanoseconds % unit == 0 || (date && in_set);
  return AmongIntegers(domain.source, floor + (exact ? 0 : 1), floor + 1);
}

std::optional<Position<uint64_t>> FindFloat(const Domain& domain, const Literal& value,
                                            bool in_set) {
  const auto* const given = std::get_if<double>(&value);
  const std::optional<std::string> text = given != nullptr ? "" : TextOfNumber(value);
  if (!text) {
    RefuseValue(domain, value);
  }
  double real = given != nullptr ? *given : 0;
  if (given == nullptr) {
    const std::optional<Scaled> whole = Scale(*text, 0);
    const double beyond = !whole ? NAN : whole->digits.empty() ? 0 : HUGE_VAL;
    real = ParseAll<double>(text->substr(text->starts_with('+') ? 1 : 0))
               .value_or(text->starts_with('-') ? -beyond : beyond);
  }
  if (std::isnan(real)) {
    return std::nullopt;
  }
  if (in_set && domain.column.dtype == DType::kFloat32) {
    real = static_cast<float>(real);
  }
  // pyarrow's sets tell the two zeros apart.
  const bool both_zeros = real == 0 && !in_set;
  return Position<uint64_t>{KeyOfFloat(both_zeros ? -0.0 : real),
                            KeyOfFloat(both_zeros ? 0.0 : real) + 1};
}

}  // namespace

std::optional<std::string> AsStored(const Column& column, const Literal& value) {
  if (const auto* const uuid = std::get_if<Uuid>(&value); uuid && column.dtype != DType::kString) {
    return uuid->bytes;
  }
  if (!std::holds_alternative<std::string>(value)) {
    return std::nullopt;
  }
  const auto& text = std::get<std::string>(value);
  constexpr size_t kUuidBytes = 16;
  if (!column.uuid || text.size() == kUuidBytes) {
    return text;
  }
  std::string digits = text;
  std::erase(digits, '-');
  if (digits.size() != 2 * kUuidBytes ||
      digits.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos) {
    Fail(ErrorKind::kUsage, "column '", column.name,
         "' holds UUIDs, so a value for it must have 16 bytes or 32 hexadecimal digits");
  }
  std::string bytes;
  for (size_t at = 0; at < digits.size(); at += 2) {
    bytes += static_cast<char>(std::stoi(digits.substr(at, 2), nullptr, 16));
  }
  return bytes;
}

DecimalKey KeyOfDecimal(std::string_view big_endian) {
  DecimalKey key;
  if (big_endian.empty() || big_endian.size() > key.size()) {
    Fail(ErrorKind::kUnsupported, "a decimal has ", big_endian.size(), " bytes");
  }
  key.fill(static_cast<int8_t>(big_endian[0]) < 0 ? '\xff' : '\0');
  std::ranges::copy_backward(big_endian, key.end());
  key[0] ^= '\x80';
  return key;
}

std::optional<Position<uint64_t>> FindNumber(const Domain& domain, const Literal& given,
                                             bool in_set) {
  const Literal value = Converted(domain, given, in_set);
  const bool* const flag = std::get_if<bool>(&value);
  if ((flag != nullptr) != (domain.column.dtype == DType::kBool)) {
    RefuseValue(domain, given);
  }
  if (!domain.column.temporal.empty()) {
    return FindTime(domain, value, in_set);
  }
  if (domain.source == DType::kFloat64) {
    return FindFloat(domain, value, in_set);
  }
  const int32_t scale = domain.scale.value_or(0);
  if (const auto* small = std::get_if<int64_t>(&value);
      flag != nullptr || (small != nullptr && scale == 0)) {
    const Wide number = flag != nullptr ? Wide{*flag ? 1 : 0} : *small;
    return AmongIntegers(domain.source, number, number + 1);
  }
  if (const auto* real = std::get_if<double>(&value);
      real != nullptr && !domain.scale && !std::isnan(*real)) {
    const double near = std::clamp(*real, -static_cast<double>(kFar), static_cast<double>(kFar));
    return AmongIntegers(domain.source, static_cast<Wide>(std::ceil(near)),
                         static_cast<Wide>(std::floor(near)) + 1);
  }
  const std::optional<std::string> text = TextOfNumber(value);
  if (!text) {
    RefuseValue(domain, value);
  }
  const std::optional<Scaled> scaled = Scale(*text, scale);
  if (!scaled) {
    return std::nullopt;
  }
  Wide cut = 0;
  for (const char digit : scaled->digits) {
    cut = std::min(10 * cut + (digit - '0'), kFar);
  }
  cut = scaled->negative ? -cut : cut;
  return AmongIntegers(domain.source, cut + scaled->to_at(), cut + scaled->to_after());
}

std::optional<Position<std::string>> FindBytes(const Domain& domain, const Literal& value,
                                               bool in_set) {
  if (!domain.scale) {
    const std::optional<std::string> stored = AsStored(domain.column, value);
    if (!stored) {
      RefuseValue(domain, value);
    }
    return Position<std::string>{stored, *stored + '\0'};
  }
  const std::optional<std::string> text = TextOfNumber(Converted(domain, value, in_set));
  if (!text) {
    RefuseValue(domain, value);
  }
  const std::optional<Scaled> scaled = Scale(*text, *domain.scale);
  if (!scaled) {
    return std::nullopt;
  }
  return Position<std::string>{KeyOfScaled(*scaled, scaled->to_at()),
                               KeyOfScaled(*scaled, scaled->to_after())};
}

}  // namespace pqfeed
