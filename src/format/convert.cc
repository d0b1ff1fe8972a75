#include "format/convert.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "format/cast.h"
#include "format/decimal.h"
#include "format/kernels.h"

namespace pqfeed {
namespace {

__int128_t Int96ToNanoseconds(const std::byte* stored) {
  constexpr int64_t kJulianDayOfEpoch = 2'440'588;
  constexpr int64_t kNanosecondsPerDay = 86'400'000'000'000;
  const int64_t days = LoadUnaligned<int32_t>(stored + 8) - kJulianDayOfEpoch;
  return __int128_t{days} * kNanosecondsPerDay + LoadUnaligned<int64_t>(stored);
}

int64_t ConvertTime(const ValueType& type, const std::byte* stored) {
  const bool int96 = type.physical == PhysicalType::kInt96;
  __int128_t time = int96                                   ? Int96ToNanoseconds(stored)
                    : type.physical == PhysicalType::kInt32 ? LoadUnaligned<int32_t>(stored)
                                                            : LoadUnaligned<int64_t>(stored);
  bool exact = true;
  for (int step = 0; step < type.unit_steps; ++step) {
    time *= 1000;
  }
  for (int step = 0; step > type.unit_steps; --step, time /= 1000) {
    exact &= time % 1000 == 0;
  }
  if (!exact || time < INT64_MIN || time > INT64_MAX) {
    Fail(
        ErrorKind::kUnsupported,
        int96 && type.unit_steps == 0
            ? "an INT96 timestamp does not fit int64 nanoseconds, which span the years 1677 to 2262"
            : "a time does not fit int64 in the unit that the column has in the whole dataset");
  }
  return static_cast<int64_t>(time);
}

bool IsInteger(PhysicalType physical) {
  return physical == PhysicalType::kInt32 || physical == PhysicalType::kInt64;
}

}  // namespace

size_t StoredWidth(const ValueType& type) {
  constexpr std::array<size_t, 7> kWidths = {1, 4, 8, 12, 4, 8, 0};
  return type.physical == PhysicalType::kFixedLenByteArray
             ? type.length
             : kWidths[static_cast<size_t>(type.physical)];
}

Converter::Converter(const ValueType& type, DType delivered)
    : type_(type),
      source_(type.dtype),
      delivered_(delivered),
      stored_width_(StoredWidth(type)),
      delivered_width_(ByteWidth(delivered)) {
  // A wide whole number that is wanted as float64 need not fit int64 on the way.
  const bool rounds_whole_numbers = type.may_round && delivered == DType::kFloat64;
  if (type.physical == PhysicalType::kInt96 || type.unit_steps != 0) {
    step_ = Step::kTime;
    source_ = DType::kInt64;
  } else if (type.decimal && type.scale == 0 && IsInteger(type.physical) && !rounds_whole_numbers) {
    source_ = stored_width_ == 4 ? DType::kInt32 : DType::kInt64;
  } else if (type.decimal &&
             (IsInteger(type.physical) || type.physical >= PhysicalType::kByteArray)) {
    step_ = Step::kDecimal;
    source_ = type.scale == 0 && !rounds_whole_numbers ? DType::kInt64 : DType::kFloat64;
  } else if (type.physical == PhysicalType::kInt32 && ByteWidth(source_) < 4) {
    step_ = Step::kNarrow;
  } else if (type.physical == PhysicalType::kInt32 && source_ == DType::kInt64) {
    source_ = DType::kInt32;
  }
  if (source_ >= DType::kString || delivered >= DType::kString ||
      (step_ == Step::kNone && ByteWidth(source_) != stored_width_)) {
    Fail(ErrorKind::kUnsupported, "these ", Name(type.dtype), " values cannot be delivered as ",
         Name(delivered));
  }
}

void Converter::Interpret(const std::byte* stored, size_t count, std::byte* out) const {
  if (step_ == Step::kNarrow) {
    return Narrow(stored, count, ByteWidth(source_), out);
  }
  for (size_t i = 0; i < count; ++i, stored += stored_width_, out += 8) {
    if (step_ == Step::kTime) {
      StoreUnaligned(ConvertTime(type_, stored), out);
    } else if (IsInteger(type_.physical)) {
      const int64_t unscaled =
          stored_width_ == 4 ? LoadUnaligned<int32_t>(stored) : LoadUnaligned<int64_t>(stored);
      StoreUnaligned(DecimalToDouble(unscaled, type_.scale, type_.may_round), out);
    } else if (source_ == DType::kInt64) {
      StoreUnaligned(DecimalToInt64({stored, stored_width_}), out);
    } else {
      StoreUnaligned(DecimalToDouble({stored, stored_width_}, type_.scale, type_.may_round), out);
    }
  }
}

void Converter::Convert(const std::byte* stored, size_t count, std::byte* out) const {
  if (is_copy()) {
    CopyBytes({stored, count * stored_width_}, out);
  } else if (step_ == Step::kNone) {
    CastNumbers(source_, stored, count, delivered_, out);
  } else if (source_ == delivered_) {
    Interpret(stored, count, out);
  } else {
    constexpr size_t kBlock = 512;
    std::array<std::byte, kBlock * 8> block;
    for (size_t done = 0; done < count; done += kBlock) {
      const size_t step = std::min(kBlock, count - done);
      Interpret(stored + done * stored_width_, step, block.data());
      CastNumbers(source_, block.data(), step, delivered_, out + done * delivered_width_);
    }
  }
}

void Converter::ConvertByteArray(Bytes stored, std::byte* out) const {
  if (type_.physical == PhysicalType::kFixedLenByteArray && stored.size() != stored_width_) {
    Corrupt("a value has ", stored.size(), " bytes, but its type has ", stored_width_);
  }
  Converter sized = *this;
  sized.stored_width_ = stored.size();
  sized.Convert(stored.data(), 1, out);
}

void StoreNumber(double value, DType dtype, std::byte* out) {
  CastNumbers(DType::kFloat64, reinterpret_cast<const std::byte*>(&value), 1, dtype, out);
}

}  // namespace pqfeed
