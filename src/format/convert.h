#pragma once

#include <cstddef>

#include "format/bytes.h"
#include "format/leaf.h"

namespace pqfeed {

/// Bytes in a PLAIN value; 1 for a boolean once it is unpacked, and 0 for a byte array.
size_t StoredWidth(const ValueType& type);

/// Turns stored values into numbers of the delivered type. A float is rounded to the nearest.
/// Throws kUnsupported for a value that does not fit: one out of range, a fraction or NaN where
/// integers are delivered, an integer that a float would change, or a decimal that float64 cannot
/// tell from its neighbours, unless its type allows that.
class Converter {
 public:
  Converter(const ValueType& type, DType delivered);

  size_t stored_width() const { return stored_width_; }
  size_t delivered_width() const { return delivered_width_; }
  /// Stored values are already the delivered numbers.
  bool is_copy() const { return step_ == Step::kNone && source_ == delivered_; }

  /// `count` values of stored_width(), at any alignment.
  void Convert(const std::byte* stored, size_t count, std::byte* out) const;
  /// One value that was stored as a byte array.
  void ConvertByteArray(Bytes stored, std::byte* out) const;

 private:
  /// What makes numbers of the type `source_` out of stored values.
  enum class Step : uint8_t { kNone, kNarrow, kTime, kDecimal };

  void Interpret(const std::byte* stored, size_t count, std::byte* out) const;

  ValueType type_;
  DType source_;
  DType delivered_;
  Step step_ = Step::kNone;
  size_t stored_width_;
  size_t delivered_width_;
};

/// Writes one number of this type. Throws kUnsupported if it does not fit.
void StoreNumber(double value, DType dtype, std::byte* out);

}  // namespace pqfeed
