#include "format/cast.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "format/bytes.h"
#include "format/inexact_number.h"

namespace pqfeed {
namespace {

struct Half {
  uint16_t bits;
};

float FromHalf(Half half) {
  const uint32_t magnitude = (half.bits & 0x7fffU) << 13;
  const uint32_t rebased = magnitude + (112U << 23);
  // A subnormal is read with a leading one, which is then taken away. Arithmetic on subnormal
  // floats would be slow, and zero where a library has turned them off.
  const auto subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(rebased + (1U << 23)) - 0x1p-14F);
  const uint32_t special = 0U - (magnitude >= 0x0f80'0000 ? 1U : 0U);
  const uint32_t small = 0U - (magnitude < 0x0080'0000 ? 1U : 0U);
  const uint32_t bits = (subnormal & small) | (rebased & ~small) | (special & 0x7f80'0000);
  return std::bit_cast<float>(bits | (half.bits & 0x8000U) << 16);
}

constexpr double kHalfOverflow = 65520;
constexpr double kFloatOverflow = 0x1.ffffffp127;

Half ToHalf(double value) {
  const double magnitude = std::fabs(value);
  uint64_t bits = std::isnan(value) ? 0x7e00 : 0x7c00;
  if (magnitude < 0x1p-14) {
    // The sum's last place is a subnormal's, so the addition rounds.
    bits = std::bit_cast<uint64_t>(magnitude + 0x1p28) & 0x7ff;
  } else if (magnitude < kHalfOverflow) {
    bits = std::bit_cast<uint64_t>(magnitude) - (uint64_t{1023 - 15} << 52);
    bits = (bits + (uint64_t{1} << 41) - 1 + (bits >> 42 & 1)) >> 42;
  }
  return {static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0))};
}

template <typename Function>
void WithNumberType(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::kBool:
      return function(bool{});
    case DType::kInt8:
      return function(int8_t{});
    case DType::kInt16:
      return function(int16_t{});
    case DType::kInt32:
      return function(int32_t{});
    case DType::kInt64:
      return function(int64_t{});
    case DType::kUInt8:
      return function(uint8_t{});
    case DType::kUInt16:
      return function(uint16_t{});
    case DType::kUInt32:
      return function(uint32_t{});
    case DType::kUInt64:
      return function(uint64_t{});
    case DType::kFloat16:
      return function(Half{});
    case DType::kFloat32:
      return function(float{});
    case DType::kFloat64:
      return function(double{});
    default:
      Fail(ErrorKind::kUnsupported, Name(dtype), " values are not numbers");
  }
}

/// Every number is first widened, without loss, to one of a few types.
template <typename Number>
auto Widen(const std::byte* source) {
  if constexpr (std::is_same_v<Number, Half>) {
    return FromHalf({LoadUnaligned<uint16_t>(source)});
  } else if constexpr (std::is_same_v<Number, bool>) {
    return static_cast<int32_t>(*source);
  } else if constexpr (std::is_same_v<Number, uint32_t>) {
    return int64_t{LoadUnaligned<Number>(source)};
  } else {
    return +LoadUnaligned<Number>(source);
  }
}

template <typename To, typename From>
bool Fits(From value) {
  if constexpr (std::is_same_v<To, Half> ||
                (std::is_same_v<To, float> && std::is_same_v<From, double>)) {
    const double magnitude = std::fabs(static_cast<double>(value));
    const double overflow = std::is_same_v<To, Half> ? kHalfOverflow : kFloatOverflow;
    return !(magnitude >= overflow) | (magnitude == HUGE_VAL);
  } else if constexpr (std::is_floating_point_v<To>) {
    return true;
  } else if constexpr (std::is_same_v<To, bool>) {
    return value == 0 || value == 1;
  } else if constexpr (std::is_integral_v<From>) {
    return std::in_range<To>(value);
  } else {
    constexpr To kHalfRange = std::numeric_limits<To>::max() / 2 + 1;
    constexpr auto kPast = static_cast<From>(kHalfRange) * 2;
    return value >= static_cast<From>(std::numeric_limits<To>::min()) && value < kPast &&
           static_cast<From>(static_cast<To>(value)) == value;
  }
}

/// Throws unless floats with so many digits hold each of these integers.
template <typename Integer>
void CheckExact(std::span<const Integer> values, DType dtype) {
  using Unsigned = std::make_unsigned_t<Integer>;
  const auto magnitude = [](Integer value) {
    return std::cmp_less(value, 0) ? 0 - static_cast<Unsigned>(value)
                                   : static_cast<Unsigned>(value);
  };
  const auto fits = [digits = SignificantBits(dtype)](Unsigned bits) {
    return bits == 0 || std::cmp_less_equal(std::bit_width(bits >> std::countr_zero(bits)), digits);
  };
  Unsigned all_bits = 0;
  for (const Integer value : values) {
    all_bits |= magnitude(value);
  }
  for (const Integer value : fits(all_bits) ? values.first(0) : values) {
    if (!fits(magnitude(value))) {
      throw InexactNumber(Cat("the value ", value, " does not fit ", Name(dtype), " exactly"),
                          /*decimal=*/false);
    }
  }
}

template <typename To, typename From>
void StoreAs(std::span<const From> values, DType dtype, std::byte* __restrict out) {
  if constexpr (std::is_integral_v<From> && !std::is_integral_v<To>) {
    CheckExact(values, dtype);
  }
  From misfits = 0;
  for (const From value : values) {
    misfits = Fits<To>(value) ? misfits : 1;
  }
  if (misfits != 0) {
    std::array<char, 32> text;
    const From value = *std::ranges::find_if_not(values, Fits<To, From>);
    const char* end = std::to_chars(text.data(), text.data() + text.size(), value).ptr;
    Fail(ErrorKind::kUnsupported, "the value ", std::string_view(text.data(), end),
         " does not fit ", Name(dtype));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if constexpr (std::is_same_v<To, Half>) {
      StoreUnaligned(ToHalf(static_cast<double>(values[i])), out + i * sizeof(To));
    } else {
      StoreUnaligned(static_cast<To>(values[i]), out + i * sizeof(To));
    }
  }
}

template <typename Wide>
[[gnu::noinline]] void StoreWide(std::span<const Wide> values, DType to, std::byte* out) {
  WithNumberType(to, [&]<typename To>(To) { StoreAs<To>(values, to, out); });
}

}  // namespace

void CastNumbers(DType from, const std::byte* values, size_t count, DType to, std::byte* out) {
  const size_t width = ByteWidth(to);
  WithNumberType(from, [&]<typename From>(From) {
    using Wide = decltype(Widen<From>(values));
    std::array<Wide, 512> block;
    for (size_t done = 0; done < count; done += block.size()) {
      const size_t step = std::min(block.size(), count - done);
      const std::byte* source = values + done * sizeof(From);
      for (size_t i = 0; i < step; ++i) {
        block[i] = Widen<From>(source + i * sizeof(From));
      }
      StoreWide<Wide>(std::span(block).first(step), to, out + done * width);
    }
  });
}

}  // namespace pqfeed
