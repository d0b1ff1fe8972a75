#include "catalog/stored_schema.h"

#include <algorithm>
#include <map>

#include "base/cancel.h"
#include "base/fail.h"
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
      every_column_(options.columns.empty() && !options.stacks_only),
      wanted_(options.columns.begin(), options.columns.end()),
      copies_(budget_) {
  for (const Stack& stack : options.stacks) {
    wanted_.insert(stack.columns.begin(), stack.columns.end());
  }
  mentioned_ = wanted_;
  mentioned_.insert(options.ragged.begin(), options.ragged.end());
  mentioned_.insert(options.nullable.begin(), options.nullable.end());
}

SchemaReader::Schema SchemaReader::ChooseAnew(Bytes bytes) const {
  const auto visit = [&](const std::function<void(const SchemaLeaf&)>& use) {
    Reservation scratch(budget_);
    return VisitSchema(bytes, [&](uint64_t more) { Grow(scratch, more); }, use);
  };
  auto schema = std::make_shared<StoredSchema>();
  schema->reservation = Reservation(budget_, sizeof(StoredSchema));
  Names top_level;
  std::vector<std::string> some_names;
  schema->leaves = visit([&](const SchemaLeaf& leaf) {
    if (wanted_.contains(leaf.path[0].name)) {
      top_level.insert(leaf.path[0].name);
    }
    if (some_names.size() < kNamesListed) {
      some_names.push_back(leaf.name.substr(0, 200));
    }
  });
  schema->some_names = ListNames(some_names, kNamesListed, schema->leaves);
  visit([&](const SchemaLeaf& leaf) {
    ThrowIfCancelled();
    bool chosen = every_column_;
    EachName(leaf.name, leaf.path, [&](std::string_view name, bool top) {
      if (mentioned_.contains(name)) {
        schema->names_found.emplace(name);
        chosen |= wanted_.contains(name) && (top || !top_level.contains(name));
      }
    });
    // Where a file has nothing but nulls, one leaf stands for all that other files have below it.
    const auto below = chosen ? wanted_.end() : wanted_.lower_bound(leaf.name + ".");
    if (chosen || (below != wanted_.end() && below->starts_with(leaf.name + "."))) {
      Grow(schema->reservation, DescriptionBytes(leaf.name, leaf.path));
      schema->columns.push_back(
          {.name = leaf.name,
           .path = leaf.path,
           .parent_definition = leaf.parent_definition,
           .leaf = {.ordinal = leaf.ordinal,
                    .type = leaf.type,
                    .nesting = leaf.nesting,
                    .null_type = leaf.null_type},
           .temporal = leaf.temporal,
           .uuid = leaf.uuid,
           .only_for_others = !chosen,
           .refusal = leaf.nesting.depth() > kMaxListDepth
                          ? Cat("nests lists deeper than the limit of ", kMaxListDepth)
                          : ""});
    }
  });
  ResolveEqualNames(*schema);
  for (const StoredColumn& column : schema->columns) {
    schema->ordinals.push_back(column.leaf.ordinal);
  }
  return schema;
}

SchemaReader::Schema SchemaReader::AnnotateAnew(const StoredSchema& chosen,
                                                const FileMetadata& file) const {
  Reservation reservation(budget_, chosen.reservation.bytes());
  auto schema = std::make_shared<StoredSchema>(
      StoredSchema{chosen.columns, chosen.ordinals, chosen.leaves, chosen.names_found,
                   chosen.some_names, chosen.hidden, std::move(reservation)});
  const bool has_labels = file.hugging_face.find("ClassLabel") != std::string_view::npos;
  const std::string_view labels = has_labels ? file.hugging_face : "";
  const Reservation scratch(
      budget_,
      file.arrow_schema.size() + kJsonExpansion * std::max(labels.size(), file.pandas.size()));
  ApplyArrowSchema(file.arrow_schema, *schema);
  const std::set<std::string> index = FindPandasIndex(file.pandas);
  const HuggingFaceFeatures features(labels);
  for (StoredColumn& column : schema->columns) {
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
  const std::array<std::string_view, 3> keys = {file.arrow_schema, file.hugging_face, file.pandas};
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
    return known->columns == schema->columns && known->names_found == schema->names_found;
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
