#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "pqfeed/schema.h"

namespace parquet::schema {
class GroupNode;
}  // namespace parquet::schema

namespace pqfeed {

/// The footer's key for what Parquet's own schema cannot say, such as a list's fixed size.
constexpr const char* kArrowSchemaKey = "ARROW:schema";

/// A scalar, a fixed-size list, or with more dimensions Arrow's fixed-shape tensor.
std::shared_ptr<arrow::Field> ArrowField(const std::string& name, DType dtype,
                                         std::span<const int64_t> shape);

/// The value for kArrowSchemaKey.
std::string EncodeArrowSchema(const arrow::FieldVector& fields);

std::shared_ptr<parquet::schema::GroupNode> ParquetSchema(const arrow::FieldVector& fields);

}  // namespace pqfeed
