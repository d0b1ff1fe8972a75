#include "baselines/arrow_numbers.h"

#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>

#include <cmath>
#include <limits>
#include <optional>
#include <sstream>

#include "base/fail.h"
#include "base/streaming_copy.h"
#include "format/bytes.h"
#include "format/inexact_number.h"

namespace pqfeed {
namespace {

/// Holds every 64-bit integer and every double.
using AnyNumber = long double;
static_assert(std::numeric_limits<AnyNumber>::digits >= 64);

/// Empty where the array does not hold plain numbers.
std::optional<DType> DTypeOfArray(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::INT8:
      return DType::kInt8;
    case arrow::Type::INT16:
      return DType::kInt16;
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
    case arrow::Type::TIME32:
      return DType::kInt32;
    case arrow::Type::INT64:
    case arrow::Type::TIME64:
    case arrow::Type::TIMESTAMP:
      return DType::kInt64;
    case arrow::Type::UINT8:
      return DType::kUInt8;
    case arrow::Type::UINT16:
      return DType::kUInt16;
    case arrow::Type::UINT32:
      return DType::kUInt32;
    case arrow::Type::UINT64:
      return DType::kUInt64;
    case arrow::Type::HALF_FLOAT:
      return DType::kFloat16;
    case arrow::Type::FLOAT:
      return DType::kFloat32;
    case arrow::Type::DOUBLE:
      return DType::kFloat64;
    default:
      return std::nullopt;
  }
}

template <typename Number>
AnyNumber ReadAs(const std::byte* source) {
  if constexpr (std::is_same_v<Number, arrow::util::Float16>) {
    return Number::FromBits(LoadUnaligned<uint16_t>(source)).ToDouble();
  } else {
    return static_cast<AnyNumber>(LoadUnaligned<Number>(source));
  }
}

/// False if the value does not fit.
template <typename Number>
bool WriteAs(AnyNumber value, std::byte* out) {
  if constexpr (std::is_same_v<Number, arrow::util::Float16>) {
    const Number half = Number::FromDouble(static_cast<double>(value));
    StoreUnaligned(half.bits(), out);
    return half.is_infinity() == std::isinf(value);
  } else if constexpr (std::is_floating_point_v<Number>) {
    StoreUnaligned(static_cast<Number>(value), out);
    return std::isinf(static_cast<Number>(value)) == std::isinf(value);
  } else {
    using Limits = std::numeric_limits<Number>;
    if (!(value >= Limits::min() && value <= Limits::max())) {
      return false;
    }
    StoreUnaligned(static_cast<Number>(value), out);
    return static_cast<Number>(value) == value;
  }
}

template <typename... Numbers>
struct NumberTypes {
  static constexpr std::array kReaders = {ReadAs<Numbers>...};
  static constexpr std::array kWriters = {WriteAs<Numbers>...};
};
/// In the order of DType.
using ByDType = NumberTypes<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                            uint64_t, arrow::util::Float16, float, double>;

std::string DoesNotFit(AnyNumber value, DType delivered) {
  std::ostringstream text;
  text.precision(20);
  text << "the value " << value << " does not fit " << Name(delivered);
  return text.str();
}

AnyNumber ReadDecimal(const arrow::DecimalType& type, const uint8_t* source, DType delivered,
                      bool may_round) {
  const arrow::Decimal256 unscaled = type.id() == arrow::Type::DECIMAL128
                                         ? arrow::Decimal256(arrow::Decimal128(source))
                                         : arrow::Decimal256(source);
  const std::string digits = unscaled.ToIntegerString();
  if (type.scale() != 0 || delivered >= DType::kFloat16) {
    const std::string exponent = Cat("e", -int64_t{type.scale()});
    const auto nearest = [&](int step) {
      const arrow::Decimal256 number(unscaled + arrow::Decimal256(step));
      return std::strtod((number.ToIntegerString() + exponent).c_str(), nullptr);
    };
    const double value = nearest(0);
    if (!may_round && (nearest(-1) == value || nearest(1) == value)) {
      throw InexactNumber(
          Cat("float64 cannot tell the decimal ", digits, exponent, " from its neighbours"),
          /*decimal=*/true);
    }
    return value;
  }
  const AnyNumber value = std::strtold(digits.c_str(), nullptr);
  if (value < INT64_MIN || value > INT64_MAX) {
    Fail(ErrorKind::kUnsupported, "the decimal ", digits, " does not fit int64");
  }
  return value;
}

}  // namespace

void CopyArrowNumbers(const arrow::ArrayData& array, const ValueType& stored, int64_t first,
                      int64_t count, std::span<const uint8_t> valid, DType delivered,
                      const std::byte* null_value, std::byte* out) {
  const arrow::DataType& type = *array.type;
  const std::optional<DType> own = DTypeOfArray(type);
  const size_t width = ByteWidth(delivered);
  const bool no_values = count == 0 || type.id() == arrow::Type::NA;
  const uint8_t* values = no_values ? nullptr : array.buffers[1]->data();
  first += array.offset;
  const bool copied = own == delivered && !no_values && stored.unit_steps == 0;
  if (copied) {
    CopyToBatch(std::as_bytes(std::span(values + first * width, count * width)), out);
    if (valid.empty()) {
      return;
    }
  }
  const auto read = [&](int64_t index) -> AnyNumber {
    if (type.id() == arrow::Type::BOOL) {
      return arrow::bit_util::GetBit(values, index) ? 1 : 0;
    }
    if (own) {
      return ByDType::kReaders[static_cast<size_t>(*own)](
          reinterpret_cast<const std::byte*>(values) + index * type.byte_width());
    }
    if (type.id() != arrow::Type::DECIMAL128 && type.id() != arrow::Type::DECIMAL256) {
      Fail(ErrorKind::kUnsupported, "Arrow reads it as ", type.ToString(), ", not as numbers");
    }
    return ReadDecimal(static_cast<const arrow::DecimalType&>(type),
                       values + index * type.byte_width(), delivered, stored.may_round);
  };
  const bool bits = type.id() == arrow::Type::BOOL && delivered == DType::kBool;
  const auto write = ByDType::kWriters.at(static_cast<size_t>(delivered));
  const auto read_back = ByDType::kReaders.at(static_cast<size_t>(delivered));
  const bool integers = own && *own < DType::kFloat16;
  for (int64_t i = 0; i < count; ++i, out += width) {
    if (no_values || (!valid.empty() && valid[i] == 0)) {
      std::memcpy(out, null_value, width);
    } else if (bits) {
      *out = static_cast<std::byte>(arrow::bit_util::GetBit(values, first + i));
    } else if (!copied) {
      AnyNumber value = read(first + i);
      if (stored.unit_steps != 0) {
        const AnyNumber factor = std::pow(AnyNumber{1000}, std::abs(stored.unit_steps));
        value = stored.unit_steps > 0 ? value * factor : value / factor;
      }
      if (!write(value, out)) {
        Fail(ErrorKind::kUnsupported, DoesNotFit(value, delivered));
      }
      if (integers && read_back(out) != value) {
        throw InexactNumber(DoesNotFit(value, delivered) + " exactly", /*decimal=*/false);
      }
    }
  }
}

}  // namespace pqfeed
