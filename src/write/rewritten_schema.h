#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pqfeed/schema.h"
#include "write/source_footer.h"

namespace arrow {
class KeyValueMetadata;
}  // namespace arrow
namespace parquet::schema {
class GroupNode;
}  // namespace parquet::schema

namespace pqfeed {

/// What becomes of one file's schema. It shares nodes with the footer: keep both or neither.
struct RewrittenSchema {
  struct Leaf {
    std::string name;
    /// What its .npy files are decoded to; null for a leaf that is copied.
    const Column* tensor = nullptr;
  };

  std::shared_ptr<parquet::schema::GroupNode> root;
  /// The leaves that are kept, and their numbers in the source.
  std::vector<Leaf> leaves;
  std::vector<int> source_leaves;
  std::shared_ptr<arrow::KeyValueMetadata> keys;
};

/// Keeps `columns` (all if empty), with `tensors` in the place of the columns of their names. A map
/// is kept whole or not at all. Throws kUsage for a name that the file does not have.
RewrittenSchema RewriteSchema(const SourceFooter& footer, const std::vector<std::string>& columns,
                              const std::vector<Column>& tensors, const std::string& marker);

/// Whether `columns` could name it.
bool HasColumn(const SourceFooter& footer, const std::string& name);

/// The top-level binary columns among `columns`, which may hold .npy files.
std::vector<std::string> BinaryColumns(const SourceFooter& footer,
                                       const std::vector<std::string>& columns);

}  // namespace pqfeed
