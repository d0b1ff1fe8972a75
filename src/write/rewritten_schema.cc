#include "write/rewritten_schema.h"

#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "baselines/arrow_errors.h"
#include "catalog/stored_schema.h"
#include "format/schema.h"
#include "write/arrow_types.h"
#include "write/output.h"

namespace pqfeed {
namespace {

using parquet::schema::GroupNode;
using parquet::schema::NodePtr;

void EachLeaf(const SourceFooter& footer, const std::function<void(const SchemaLeaf&)>& visit) {
  VisitSchema(FindSchema(footer.bytes()), [](uint64_t) {}, visit);
}

/// For each leaf, whether `columns` names it.
std::vector<bool> ChooseLeaves(const SourceFooter& footer,
                               const std::vector<std::string>& columns) {
  const GroupNode& root = *footer.head().schema()->group_node();
  std::set<std::string> found;
  std::vector<bool> chosen;
  EachLeaf(footer, [&](const SchemaLeaf& leaf) {
    chosen.push_back(columns.empty());
    for (const std::string& name : columns) {
      if (NameCovers(name, leaf.path) && (name == leaf.path[0].name || root.FieldIndex(name) < 0)) {
        chosen.back() = true;
        found.insert(name);
      }
    }
  });
  for (const std::string& name : columns) {
    if (!found.contains(name)) {
      Fail(ErrorKind::kUsage, "there is no column '", name, "'");
    }
  }
  return chosen;
}

/// Null if none of its leaves is kept. `leaf` is the number of its first, and moves past its last.
/// Adds to `kept` where a group would mean something else without all its members.
NodePtr PruneNode(const NodePtr& node, bool in_list, std::vector<bool>& kept, size_t& leaf) {
  if (node->is_primitive()) {
    return kept[leaf++] ? node : nullptr;
  }
  const auto& group = static_cast<const GroupNode&>(*node);
  const auto first = kept.begin() + static_cast<ptrdiff_t>(leaf);
  parquet::schema::NodeVector members;
  const auto prune_members = [&] {
    members.clear();
    leaf = static_cast<size_t>(first - kept.begin());
    for (int i = 0; i < group.field_count(); ++i) {
      if (NodePtr member = PruneNode(group.field(i), group.logical_type()->is_list(), kept, leaf)) {
        members.push_back(std::move(member));
      }
    }
  };
  prune_members();
  if (members.empty()) {
    return nullptr;
  }
  const auto last = kept.begin() + static_cast<ptrdiff_t>(leaf);
  const bool indivisible = group.logical_type()->is_map() || (in_list && group.field_count() > 1);
  if (indivisible && std::find(first, last, false) != last) {
    std::fill(first, last, true);
    prune_members();
  }
  return GroupNode::Make(group.name(), group.repetition(), members,
                         group.logical_type()->is_none() ? nullptr : group.logical_type(),
                         group.field_id());
}

std::shared_ptr<arrow::Field> PruneField(const std::shared_ptr<arrow::Field>& field,
                                         const std::vector<bool>& kept, size_t& leaf) {
  std::shared_ptr<arrow::DataType> type = field->type();
  if (type->id() == arrow::Type::EXTENSION) {
    type = static_cast<const arrow::ExtensionType&>(*type).storage_type();
  }
  if (type->num_fields() == 0) {
    return type->id() != arrow::Type::STRUCT && kept.at(leaf++) ? field : nullptr;
  }
  arrow::FieldVector members;
  for (const auto& child : type->fields()) {
    if (auto member = PruneField(child, kept, leaf)) {
      members.push_back(std::move(member));
    }
  }
  if (members.empty() || members == type->fields()) {
    return members.empty() ? nullptr : field;
  }
  if (type->id() == arrow::Type::STRUCT) {
    type = arrow::struct_(members);
  } else if (type->id() == arrow::Type::FIXED_SIZE_LIST) {
    type = arrow::fixed_size_list(members[0],
                                  static_cast<const arrow::FixedSizeListType&>(*type).list_size());
  } else {
    type =
        type->id() == arrow::Type::LIST ? arrow::list(members[0]) : arrow::large_list(members[0]);
  }
  return arrow::field(field->name(), type, field->nullable());
}

const Column* TensorNamed(const std::string& name, const std::vector<Column>& tensors) {
  const auto found = std::ranges::find(tensors, name, &Column::name);
  return found == tensors.end() ? nullptr : &*found;
}

arrow::FieldVector ArrowFields(const parquet::FileMetaData& head) {
  std::shared_ptr<arrow::Schema> schema;
  const parquet::ArrowReaderProperties properties;
  // Polars declares types that Arrow does not have, perhaps in the very column that is dropped.
  if (!parquet::arrow::FromParquetSchema(head.schema(), properties, head.key_value_metadata(),
                                         &schema)
           .ok()) {
    Check(parquet::arrow::FromParquetSchema(head.schema(), properties, &schema));
  }
  return schema->fields();
}

/// Builds the root and the keys for a file whose columns are not all copied as they are.
void ChangeColumns(const parquet::FileMetaData& head, const std::vector<Column>& tensors,
                   std::vector<bool>& kept, RewrittenSchema& result) {
  const arrow::FieldVector original = ArrowFields(head);
  arrow::FieldVector fields;
  parquet::schema::NodeVector nodes;
  size_t leaf = 0;
  for (int i = 0; i < result.root->field_count(); ++i) {
    size_t first_leaf = leaf;
    const NodePtr node = PruneNode(result.root->field(i), false, kept, leaf);
    if (!node) {
      continue;
    }
    if (const Column* tensor = TensorNamed(node->name(), tensors)) {
      fields.push_back(ArrowField(node->name(), tensor->dtype, tensor->shape));
      nodes.push_back(ParquetSchema({fields.back()})->field(0));
    } else {
      fields.push_back(PruneField(original.at(i), kept, first_leaf));
      nodes.push_back(node);
    }
  }
  result.root = std::static_pointer_cast<GroupNode>(
      GroupNode::Make(result.root->name(), parquet::Repetition::REQUIRED, nodes));
  // These list the columns and their types, and would now mislead their readers.
  for (const char* stale : {"pandas", "huggingface", "org.apache.spark.sql.parquet.row.metadata",
                            "parquet.avro.schema"}) {
    if (result.keys->Contains(stale)) {
      Check(result.keys->Delete(stale));
    }
  }
  Check(result.keys->Set(kArrowSchemaKey, EncodeArrowSchema(fields)));
}

}  // namespace

RewrittenSchema RewriteSchema(const SourceFooter& footer, const std::vector<std::string>& columns,
                              const std::vector<Column>& tensors, const std::string& marker) {
  const parquet::SchemaDescriptor& source = *footer.head().schema();
  const auto& keys = footer.head().key_value_metadata();
  RewrittenSchema result{.root = std::static_pointer_cast<GroupNode>(source.schema_root()),
                         .keys = keys ? keys->Copy() : std::make_shared<arrow::KeyValueMetadata>()};
  std::vector<bool> kept = ChooseLeaves(footer, columns);
  if (std::cmp_not_equal(kept.size(), source.num_columns())) {
    Corrupt("the schema has ", kept.size(), " columns, but Arrow finds ", source.num_columns());
  }
  if (!tensors.empty() || std::ranges::count(kept, false) > 0) {
    ChangeColumns(footer.head(), tensors, kept, result);
  }
  EachLeaf(footer, [&](const SchemaLeaf& leaf) {
    if (!kept[leaf.ordinal]) {
      return;
    }
    if (!source.Column(leaf.ordinal)->logical_type()->is_valid()) {
      Fail(ErrorKind::kUnsupported, "column '", leaf.name,
           "' has a type that Arrow does not know; leave it out with --columns");
    }
    result.leaves.push_back({leaf.name, TensorNamed(leaf.path[0].name, tensors)});
    result.source_leaves.push_back(leaf.ordinal);
  });
  Check(result.keys->Set(kMarkerKey, marker));
  return result;
}

bool HasColumn(const SourceFooter& footer, const std::string& name) {
  bool found = false;
  EachLeaf(footer, [&](const SchemaLeaf& leaf) { found = found || NameCovers(name, leaf.path); });
  return found;
}

std::vector<std::string> BinaryColumns(const SourceFooter& footer,
                                       const std::vector<std::string>& columns) {
  std::vector<std::string> names;
  EachLeaf(footer, [&](const SchemaLeaf& leaf) {
    const bool is_blob =
        leaf.type.physical == PhysicalType::kByteArray && leaf.type.dtype == DType::kBinary;
    if (is_blob && leaf.path.size() == 1 &&
        (columns.empty() || std::ranges::count(columns, leaf.name) > 0)) {
      names.push_back(leaf.name);
    }
  });
  return names;
}

}  // namespace pqfeed
