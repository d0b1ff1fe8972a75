#include "pqfeed/schema.h"

#include <algorithm>
#include <array>

#include "base/checked.h"

namespace pqfeed {
namespace {

struct DTypeFacts {
  std::string_view name;
  size_t width;
};

/// In the order of DType.
constexpr std::array<DTypeFacts, 14> kDTypes = {{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"float32", 4},
    {"float64", 8},
    {"string", 1},
    {"binary", 1},
}};

}  // namespace

size_t ByteWidth(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].width; }

std::string_view Name(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }

uint64_t Column::row_values() const {
  uint64_t values = 1;
  for (const int64_t length : shape) {
    values = CheckedMul(values, static_cast<uint64_t>(length));
  }
  return values;
}

std::string Column::TypeName() const {
  std::string text(temporal.empty() ? Name(dtype) : temporal);
  for (size_t i = 0; i < shape.size(); ++i) {
    text += Cat(i == 0 ? "[" : ",", shape[i], i + 1 == shape.size() ? "]" : "");
  }
  for (int level = 0; level < ragged_depth; ++level) {
    text = Cat("list<", text, ">");
  }
  return text;
}

size_t DatasetInfo::FileOf(uint64_t id) const {
  if (id >= rows) {
    Fail(ErrorKind::kUsage, "there is no sample ", id, ": the dataset has ", rows);
  }
  const auto after = std::ranges::upper_bound(files, id, {}, &DataFile::first_id);
  return static_cast<size_t>(after - files.begin()) - 1;
}

}  // namespace pqfeed
