#pragma once

#include <span>

#include "catalog/records.h"
#include "pqfeed/row_selection.h"

namespace pqfeed {

/// Which files, columns and live rows a dataset has. It is the part of a Catalog that does no I/O.
class Contents {
 public:
  virtual const DatasetInfo& info() const = 0;
  virtual std::span<const Field> fields() const = 0;
  virtual std::span<const RowGroup> groups() const = 0;
  /// Index in groups(). The id must exist.
  virtual size_t GroupOf(uint64_t id) const = 0;
  /// Null if none of the group's rows is deleted. It numbers the rows within the file.
  virtual const RowSelection* selection(const RowGroup& group) const = 0;
  /// The number in its group of the row that has `live` live ones before it; past the last, the
  /// group's end.
  virtual uint64_t FindLive(const RowGroup& group, uint64_t live) const = 0;
  virtual Chunk chunk(size_t group, size_t field) const = 0;
  virtual const Leaf& leaf(size_t file, size_t field) const = 0;

 protected:
  ~Contents() = default;
};

}  // namespace pqfeed
