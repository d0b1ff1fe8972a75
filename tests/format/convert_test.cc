#include "format/convert.h"

#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/fail.h"
#include "format/cast.h"
#include "format/decimal.h"
#include "support/files.h"

namespace pqfeed::convert_test {

using arrow::util::Float16;

template <typename To, typename From>
To CastOne(DType from, From value, DType to) {
  To result{};
  CastNumbers(from, reinterpret_cast<const std::byte*>(&value), 1, to,
              reinterpret_cast<std::byte*>(&result));
  return result;
}

template <typename To>
To Stored(double value, DType dtype) {
  To result{};
  StoreNumber(value, dtype, reinterpret_cast<std::byte*>(&result));
  return result;
}

TEST(Cast, EveryFloat16AndEveryTieBetweenTwo) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const Float16 half = Float16::FromBits(static_cast<uint16_t>(bits));
    const auto value = CastOne<double>(DType::kFloat16, half.bits(), DType::kFloat64);
    if (half.is_nan()) {
      ASSERT_TRUE(std::isnan(value));
      ASSERT_TRUE(Float16::FromBits(Stored<uint16_t>(value, DType::kFloat16)).is_nan());
      continue;
    }
    ASSERT_EQ(value, half.ToDouble());
    ASSERT_EQ(Stored<uint16_t>(value, DType::kFloat16), bits);
    if ((bits & 0x7fff) < 0x7bff) {
      const double next = Float16::FromBits(static_cast<uint16_t>(bits + 1)).ToDouble();
      const double tie = (value + next) / 2;
      ASSERT_EQ(Stored<uint16_t>(tie, DType::kFloat16), bits + bits % 2);
      ASSERT_EQ(Stored<uint16_t>(std::nextafter(tie, value), DType::kFloat16), bits);
      ASSERT_EQ(Stored<uint16_t>(std::nextafter(tie, next), DType::kFloat16), bits + 1);
    }
  }
}

TEST(Cast, AValueThatDoesNotFitIsAnError) {
  using enum DType;
  EXPECT_EQ(Stored<int8_t>(-128, kInt8), -128);
  EXPECT_EQ(Stored<int64_t>(-0x1p63, kInt64), INT64_MIN);
  EXPECT_EQ(Stored<uint64_t>(0x1p63, kUInt64), uint64_t{1} << 63);
  EXPECT_EQ(Stored<float>(-HUGE_VAL, kFloat32), -HUGE_VALF);
  EXPECT_EQ(Stored<uint16_t>(65519, kFloat16), 0x7bff);
  EXPECT_ERROR(Stored<int8_t>(128, kInt8), kUnsupported, "the value 128 does not fit int8");
  EXPECT_ERROR(Stored<int64_t>(0x1p63, kInt64), kUnsupported, "does not fit int64");
  EXPECT_ERROR(Stored<int32_t>(0.5, kInt32), kUnsupported, "0.5 does not fit");
  EXPECT_ERROR(Stored<int32_t>(NAN, kInt32), kUnsupported, "nan does not fit");
  EXPECT_ERROR(Stored<bool>(2, kBool), kUnsupported, "2 does not fit bool");
  EXPECT_ERROR(Stored<float>(1e39, kFloat32), kUnsupported, "does not fit float32");
  EXPECT_ERROR(Stored<uint16_t>(-65520, kFloat16), kUnsupported, "does not fit float16");
  EXPECT_ERROR(CastOne<uint64_t>(kInt8, int8_t{-1}, kUInt64), kUnsupported, "-1 does not fit");
  EXPECT_ERROR(CastOne<int64_t>(kUInt64, UINT64_MAX, kInt64), kUnsupported, "18446744073709551615");
}

TEST(Decimal, WideValuesGiveTheNearestDouble) {
  std::mt19937 random(1);
  for (unsigned seed = 0; seed < 2000; ++seed) {
    const std::string stored = RandomBytes(1 + random() % 31, random());
    const auto scale = static_cast<int32_t>(random() % 77);
    const auto value = arrow::Decimal256::FromBigEndian(
        reinterpret_cast<const uint8_t*>(stored.data()), static_cast<int32_t>(stored.size()));
    const std::string text = Cat(value->ToIntegerString(), "e-", scale);
    ASSERT_EQ(DecimalToDouble(std::as_bytes(std::span(stored)), scale, /*may_round=*/true),
              std::strtod(text.c_str(), nullptr))
        << text;
  }
}

TEST(Cast, AnIntegerThatAFloatWouldChangeIsAnError) {
  using enum DType;
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const auto value = static_cast<int64_t>(random() << random() % 64) >> random() % 64;
    if (static_cast<long double>(static_cast<float>(value)) == value) {
      ASSERT_EQ(CastOne<float>(kInt64, value, kFloat32), static_cast<float>(value));
    } else {
      EXPECT_ERROR(CastOne<float>(kInt64, value, kFloat32), kUnsupported, "float32 exactly");
    }
  }
  EXPECT_EQ(CastOne<double>(kInt64, INT64_MIN, kFloat64), -0x1p63);
  EXPECT_ERROR(CastOne<double>(kUInt64, UINT64_MAX, kFloat64), kUnsupported, "float64 exactly");
  EXPECT_ERROR(CastOne<uint16_t>(kInt16, int16_t{2049}, kFloat16), kUnsupported, "2049");
}

TEST(Decimal, OneThatSharesItsDoubleWithANeighbourIsAnError) {
  std::mt19937_64 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const int64_t unscaled = static_cast<int64_t>(random()) >> (6 + random() % 8);
    const auto scale = static_cast<int32_t>(random() % 20);
    const auto nearest = [&](int64_t digits) {
      return std::strtod(Cat(digits, "e-", scale).c_str(), nullptr);
    };
    if (nearest(unscaled - 1) == nearest(unscaled) || nearest(unscaled + 1) == nearest(unscaled)) {
      EXPECT_ERROR(DecimalToDouble(unscaled, scale, false), kUnsupported, "from its neighbours");
      ++refused;
    } else {
      ASSERT_EQ(DecimalToDouble(unscaled, scale, false), nearest(unscaled));
    }
  }
  EXPECT_GT(refused, 200);
  EXPECT_LT(refused, 1800);
}

TEST(Decimal, AWholeNumberMustFitInt64) {
  const auto convert = [](const std::string& stored) {
    return DecimalToInt64(std::as_bytes(std::span(stored)));
  };
  const std::string power = '\x80' + std::string(7, '\0');
  EXPECT_EQ(convert('\xff' + power), INT64_MIN);
  EXPECT_ERROR(convert('\0' + power), kUnsupported, "9223372036854775808 does not fit int64");
  EXPECT_ERROR(convert(""), kCorrupt, "no bytes");
  EXPECT_ERROR(convert(std::string(65, 'x')), kUnsupported, "the limit is 64");
}

TEST(Int96, ATimeMustFitNanoseconds) {
  const std::array<uint32_t, 3> year_9999 = {0, 0, 5'373'484};
  std::array<std::byte, 8> out{};
  const Converter converter({PhysicalType::kInt96, 0, DType::kInt64}, DType::kInt64);
  EXPECT_ERROR(converter.Convert(std::as_bytes(std::span(year_9999)).data(), 1, out.data()),
               kUnsupported, "1677 to 2262");
}

}  // namespace pqfeed::convert_test
