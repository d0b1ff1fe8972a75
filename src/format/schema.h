#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/bytes.h"
#include "format/leaf.h"

namespace pqfeed {

constexpr size_t kMaxSchemaDepth = 64;

/// One stored column, as Parquet's own schema describes it.
struct SchemaLeaf {
  int ordinal = 0;
  /// The names in `path`, joined by dots.
  std::string name;
  std::vector<PathStep> path;
  /// For each step of the path, the definition level from which what it starts in is not null.
  std::vector<uint8_t> parent_definition;
  ValueType type;
  /// Its lists may nest deeper than kMaxListDepth.
  Nesting nesting;
  /// As Column::temporal.
  std::string temporal;
  bool null_type = false;
  bool uuid = false;
  /// For each field in the path. A map's key and value have none.
  std::vector<std::optional<int32_t>> field_ids;
  /// The name of the VARIANT that it is a part of, if any.
  std::string variant;
};

/// Shows `visit` every leaf of what FindSchema found, in order, and returns their number. The old
/// forms of lists and maps get the same paths as today's. An annotation that is unknown, or does
/// not suit its type, is ignored. Throws kCorrupt, and kUnsupported past kMaxSchemaDepth.
size_t VisitSchema(Bytes schema, const Charge& charge,
                   const std::function<void(const SchemaLeaf&)>& visit);

}  // namespace pqfeed
