#pragma once

#include <arrow/type_fwd.h>

#include <memory>

#include "pqfeed/schema.h"

namespace pqfeed {

inline std::shared_ptr<arrow::DataType> ArrowType(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return arrow::boolean();
    case DType::kInt8:
      return arrow::int8();
    case DType::kInt16:
      return arrow::int16();
    case DType::kInt32:
      return arrow::int32();
    case DType::kInt64:
      return arrow::int64();
    case DType::kUInt8:
      return arrow::uint8();
    case DType::kUInt16:
      return arrow::uint16();
    case DType::kUInt32:
      return arrow::uint32();
    case DType::kUInt64:
      return arrow::uint64();
    case DType::kFloat16:
      return arrow::float16();
    case DType::kFloat32:
      return arrow::float32();
    case DType::kFloat64:
      return arrow::float64();
    case DType::kString:
      return arrow::utf8();
    case DType::kBinary:
      break;
  }
  return arrow::binary();
}

}  // namespace pqfeed
