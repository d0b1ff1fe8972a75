#include "catalog/stored_schema.h"

#include <algorithm>
#include <map>

#include "base/cancel.h"
#include "base/fail.h"
#include "catalog/file_names.h"
#include "catalog/wording.h"
#include "format/schema.h"

namespace pqfeed {
namespace {

constexpr size_t kNamesListed = 20;
constexpr size_t kSchemasCompared = 8;
constexpr size_t kLongestTimeZone = 64;

void Grow(Reservation& reservation, uint64_t bytes) {
  reservation.Resize(reservation.bytes() + bytes);
}

/// A column's description is there in its schema, in its Field and in DatasetInfo.
uint64_t DescriptionBytes(const std::string& name, const std::vector<PathStep>& path) {
  return 2 * sizeof(StoredColumn) + sizeof(Field) + sizeof(Column) + sizeof(ChunkMetadata) +
         3 * (2 * name.size() + path.size() * (sizeof(PathStep) + 32));
}

/// Calls `visit` with the dotted name of each struct or map around a leaf, and with its own.
template <typename Visit>
void EachName(std::string_view name, std::span<const PathStep> path, const Visit& visit) {
  size_t length = 0;
  for (const PathStep& step : path) {
    if (step.kind == PathStep::Kind::kField) {
      length += step.name.size() + (&step == path.data() ? 0 : 1);
      visit(name.substr(0, length), &step == path.data());
    }
  }
}

/// Where two chosen leaves have one dotted name, the longer top-level name wins.
void ResolveEqualNames(StoredSchema& schema) {
  struct Claim {
    size_t top_length = 0;
    size_t columns = 0;
  };
  std::map<std::string, Claim> claims;
  for (const StoredColumn& column : schema.columns) {
    Claim& claim = claims[column.name];
    if (column.path[0].name.size() > claim.top_length) {
      claim = {column.path[0].name.size()};
    }
    claim.columns += column.path[0].name.size() == claim.top_length ? 1 : 0;
  }
  for (StoredColumn& column : schema.columns) {
    const Claim& claim = claims[column.name];
    if (column.path[0].name.size() < claim.top_length) {
      schema.hidden.push_back(column.name);
    } else if (claim.columns > 1) {
      column.refusal = "shares its name with another";
    }
  }
  std::erase_if(schema.columns, [&](const StoredColumn& column) {
    return column.path[0].name.size() < claims[column.name].top_length;
  });
}

std::string PartOfVariant(const std::string& variant) {
  return Cat("is a part of the VARIANT '", variant, "', which pqfeed does not decode");
}

std::string RefusalOf(const SchemaLeaf& leaf) {
  if (leaf.nesting.depth() > kMaxListDepth) {
    return Cat("nests lists deeper than the limit of ", kMaxListDepth);
  }
  return leaf.variant.empty() ? "" : PartOfVariant(leaf.variant);
}

void ApplyArrowType(const ArrowLeaf& arrow, StoredColumn& column) {
  if (arrow.lists.size() != column.depth()) {
    return;
  }
  column.declared = FindDeclaredShape(arrow.lists);
  if (std::ranges::any_of(arrow.lists, &ArrowList::fixed_length)) {
    for (const ArrowList& list : arrow.lists) {
      column.leaf.fixed_lengths.push_back(list.fixed_length);
    }
  }
  constexpr std::string_view kUtc = "UTC]";
  const auto printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (!arrow.duration_unit.empty() && column.leaf.type.dtype == DType::kInt64) {
    column.temporal = Cat("duration[", arrow.duration_unit, "]");
  } else if (!arrow.time_zone.empty() && arrow.time_zone.size() <= kLongestTimeZone &&
             std::ranges::all_of(arrow.time_zone, printable) && column.temporal.ends_with(kUtc)) {
    column.temporal.replace(column.temporal.size() - kUtc.size(), 3, arrow.time_zone);
  } else if (arrow.integer_bits > 64) {
    column.refusal = Cat("holds integers of ", arrow.integer_bits, " bits");
  }
}

void ApplyArrowSchema(std::string_view base64, StoredSchema& schema) {
  // It describes another schema if a tool changed the columns and copied the keys.
  if (base64.empty() || VisitArrowSchema(base64, [](const ArrowLeaf&) {}) != schema.leaves) {
    return;
  }
  int ordinal = 0;
  auto column = schema.columns.begin();
  VisitArrowSchema(base64, [&](const ArrowLeaf& arrow) {
    if (column != schema.columns.end() && column->leaf.ordinal == ordinal) {
      ApplyArrowType(arrow, *column++);
    }
    ++ordinal;
  });
}

}  // namespace

std::string StoredColumn::TypeName() const {
  return Column{.dtype = leaf.type.dtype,
                .shape = declared.shape,
                .ragged_depth = declared.shape.empty() ? static_cast<int>(depth()) : 0,
                .temporal = leaf.null_type ? "null" : temporal}
      .TypeName();
}

bool NameCovers(std::string_view name, std::span<const PathStep> path) {
  for (const PathStep& step : path) {
    if (step.kind != PathStep::Kind::kField) {
      continue;
    }
    if (name == step.name) {
      return true;
    }
    if (!name.starts_with(step.name) || name[step.name.size()] != '.') {
      return false;
    }
    name.remove_prefix(step.name.size() + 1);
  }
  return false;
}

SchemaReader::SchemaReader(const DatasetOptions& options, std::shared_ptr<MemoryBudget> budget)
    : budget_(std::move(budget)),
      options_(options),
      every_column_(options.columns.empty() && !options.stacks_only),
      wanted_(options.columns.begin(), options.columns.end()),
      copies_(budget_) {
  for (const Stack& stack : options.stacks) {
    wanted_.insert(stack.columns.begin(), stack.columns.end());
  }
  if (options.table && options.partitions == true && !options.stacks_only) {
    for (const TablePlan::Column& column : options.table->columns) {
      if (column.is_partition) {
        wanted_.insert(LeafOf(column).name);
      }
    }
  }
  std::ranges::transform(wanted_, std::inserter(wanted_in_lower_case_, wanted_in_lower_case_.end()),
                         LowerCase);
  if (options.table) {
    mapping_.emplace(*options.table);
  }
  mentioned_ = wanted_;
  mentioned_.insert(options.ragged.begin(), options.ragged.end());
  mentioned_.insert(options.nullable.begin(), options.nullable.end());
}

bool SchemaReader::MayStandIn(const SchemaLeaf& leaf, const Names& lacking) const {
  const std::string name = LowerCase(leaf.name);
  bool may = false;
  EachName(name, leaf.path, [&](std::string_view around, bool top) {
    // Where a file has nothing but nulls, one leaf stands for all that other files have below it.
    const Names& names = around == name ? wanted_in_lower_case_ : lacking;
    const std::string prefix = Cat(around, ".");
    const auto below = top || around == name ? names.lower_bound(prefix) : names.end();
    may |= wanted_in_lower_case_.contains(around) ||
           (below != names.end() && below->starts_with(prefix));
  });
  return may;
}

std::shared_ptr<StoredSchema> SchemaReader::ChooseAmong(
    const std::function<size_t(const LeafVisitor&)>& visit) const {
  auto schema = std::make_shared<StoredSchema>();
  schema->reservation = Reservation(budget_, sizeof(StoredSchema));
  Names top_level;
  Names lacking = wanted_in_lower_case_;
  std::vector<std::string> some_names;
  size_t visited = 0;
  std::vector<size_t>& top_names = schema->top_names;
  schema->leaves = visit([&](const SchemaLeaf& leaf) {
    if (wanted_.contains(leaf.path[0].name)) {
      top_level.insert(leaf.path[0].name);
    }
    const std::string lower = LowerCase(leaf.name);
    EachName(lower, leaf.path, [&](std::string_view name, bool top) {
      if (const auto found = lacking.find(name); found != lacking.end()) {
        lacking.erase(found);
      }
      if (top) {
        top_names.push_back(std::hash<std::string_view>()(name));
      }
    });
    if (++visited <= kNamesListed) {
      some_names.push_back(leaf.name.substr(0, 200));
    }
  });
  Grow(schema->reservation, top_names.capacity() * sizeof(size_t));
  std::ranges::sort(top_names);
  top_names.erase(std::ranges::unique(top_names).begin(), top_names.end());
  schema->some_names = ListNames(some_names, kNamesListed, visited);
  visit([&](const SchemaLeaf& leaf) {
    ThrowIfCancelled();
    bool chosen = every_column_;
    bool hidden = false;
    EachName(leaf.name, leaf.path, [&](std::string_view name, bool top) {
      if (mentioned_.contains(name)) {
        schema->names_found.emplace(name);
        hidden |= !top && top_level.contains(name);
        chosen |= wanted_.contains(name) && (top || !top_level.contains(name));
      }
    });
    if (chosen || (!hidden && MayStandIn(leaf, lacking))) {
      Grow(schema->reservation, DescriptionBytes(leaf.name, leaf.path));
      schema->columns.push_back({.name = leaf.name,
                                 .path = leaf.path,
                                 .parent_definition = leaf.parent_definition,
                                 .leaf = {.ordinal = leaf.ordinal,
                                          .type = leaf.type,
                                          .nesting = leaf.nesting,
                                          .null_type = leaf.null_type},
                                 .temporal = leaf.temporal,
                                 .uuid = leaf.uuid,
                                 .only_for_others = !chosen,
                                 .refusal = RefusalOf(leaf)});
    }
  });
  ResolveEqualNames(*schema);
  for (const StoredColumn& column : schema->columns) {
    schema->ordinals.push_back(column.leaf.ordinal);
  }
  return schema;
}

SchemaReader::Schema SchemaReader::ChooseAnew(Bytes bytes) const {
  return ChooseAmong([&](const LeafVisitor& use) {
    Reservation scratch(budget_);
    const LeafVisitor renamed = [&](const SchemaLeaf& leaf) {
      if (const std::optional<SchemaLeaf> own = mapping_->Rename(leaf)) {
        use(*own);
      }
    };
    return VisitSchema(
        bytes, [&](uint64_t more) { Grow(scratch, more); }, mapping_ ? renamed : use);
  });
}

SchemaReader::Schema SchemaReader::ChooseFromTable() const {
  const std::vector<TablePlan::Column>& columns = options_.table->columns;
  const auto schema = ChooseAmong([&](const LeafVisitor& use) {
    for (size_t index = 0; index < columns.size(); ++index) {
      SchemaLeaf leaf = LeafOf(columns[index]);
      leaf.ordinal = static_cast<int>(index);
      use(leaf);
    }
    return columns.size();
  });
  for (StoredColumn& column : schema->columns) {
    const TablePlan::Column& own = columns[column.leaf.ordinal];
    column.refusal = own.refusal.empty() ? column.refusal : own.refusal;
    if (own.is_partition && !wanted_.contains(column.name)) {
      column.only_for_others = !options_.partitions.value_or(
          every_column_ && (options_.split.empty() || column.name != "split"));
    }
  }
  return schema;
}

SchemaReader::Schema SchemaReader::AnnotateAnew(const StoredSchema& chosen,
                                                const FileMetadata& file) const {
  Reservation reservation(budget_, chosen.reservation.bytes());
  auto schema = std::make_shared<StoredSchema>(
      StoredSchema{chosen.columns, chosen.ordinals, chosen.leaves, chosen.names_found,
                   chosen.some_names, chosen.hidden, chosen.top_names, std::move(reservation)});
  const bool has_labels = file.hugging_face.find("ClassLabel") != std::string_view::npos;
  const std::string_view labels = has_labels ? file.hugging_face : "";
  const std::string_view spark =
      file.spark.find("\"variant\"") == std::string_view::npos ? "" : file.spark;
  const Reservation scratch(
      budget_, file.arrow_schema.size() +
                   kJsonExpansion * std::max({labels.size(), file.pandas.size(), spark.size()}));
  ApplyArrowSchema(file.arrow_schema, *schema);
  const std::set<std::string> index = FindPandasIndex(file.pandas);
  const HuggingFaceFeatures features(labels);
  const std::vector<std::string> variants = FindSparkVariants(spark);
  for (StoredColumn& column : schema->columns) {
    for (const std::string& variant : variants) {
      column.refusal = NameCovers(variant, column.path) ? PartOfVariant(variant) : column.refusal;
    }
    column.pandas_index = column.name.starts_with("__index_level_") || index.contains(column.name);
    column.class_names = features.ClassNames(column.path);
    for (const std::string& name : column.class_names) {
      Grow(schema->reservation, 3 * (sizeof(std::string) + name.size()));
    }
  }
  return schema;
}

SchemaReader::Schema SchemaReader::Choose(Bytes schema) {
  const std::lock_guard lock(mutex_);
  if (!last_chosen_ || !std::ranges::equal(schema, last_bytes_)) {
    Grow(copies_, schema.size() - std::min(schema.size(), last_bytes_.capacity()));
    last_chosen_ = ChooseAnew(schema);
    last_bytes_.assign(schema.begin(), schema.end());
  }
  return last_chosen_;
}

SchemaReader::Schema SchemaReader::Annotate(const Schema& chosen, const FileMetadata& file) {
  const std::array keys = {file.arrow_schema, file.hugging_face, file.pandas, file.spark};
  const std::lock_guard lock(mutex_);
  if (chosen == last_annotated_from_ && std::ranges::equal(keys, last_keys_)) {
    return annotated_.front();
  }
  Schema schema = AnnotateAnew(*chosen, file);
  last_annotated_from_ = nullptr;
  for (size_t i = 0; i < keys.size(); ++i) {
    Grow(copies_, 2 * (keys[i].size() - std::min(keys[i].size(), last_keys_[i].capacity())));
    last_keys_[i] = keys[i];
  }
  const auto equal = std::ranges::find_if(annotated_, [&](const Schema& known) {
    return known->columns == schema->columns && known->names_found == schema->names_found &&
           known->top_names == schema->top_names;
  });
  if (equal != annotated_.end()) {
    schema = *equal;
    annotated_.erase(equal);
  }
  annotated_.push_front(schema);
  annotated_.resize(std::min(annotated_.size(), kSchemasCompared));
  last_annotated_from_ = chosen;
  return schema;
}

}  // namespace pqfeed
