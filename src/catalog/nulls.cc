#include "catalog/nulls.h"

#include <algorithm>
#include <map>

#include "base/cancel.h"

namespace pqfeed {
namespace {

/// The definition levels [begin, end), a bit for each.
uint64_t LevelsIn(unsigned begin, unsigned end) {
  const auto below = [](unsigned level) {
    return level >= 64 ? ~uint64_t{0} : (uint64_t{1} << level) - 1;
  };
  return below(end) & ~below(begin);
}

/// Those at which an item of the lists at this depth is null.
uint64_t LevelsOfNullItems(const Nesting& nesting, size_t depth) {
  if (depth >= nesting.depth()) {
    return 0;
  }
  const bool innermost = depth + 1 == nesting.depth();
  return LevelsIn(nesting.item_definition[depth],
                  innermost ? nesting.max_definition : nesting.item_definition[depth + 1] - 1U);
}

/// The level from which the struct that has the field at this step of the path is there. A leaf of
/// nothing but nulls may stand for the whole struct.
uint8_t StructLevel(const StoredColumn& stored, size_t step) {
  return step < stored.path.size() ? stored.parent_definition[step]
                                   : stored.leaf.nesting.max_definition;
}

/// Those at which that struct is null, and what it lies in is not.
uint64_t LevelsOfNullStruct(const StoredColumn& stored, size_t step) {
  const uint8_t level = StructLevel(stored, step);
  const bool optional = step >= stored.path.size() || level > stored.parent_definition[step - 1];
  const bool is_entry = std::ranges::count(stored.leaf.nesting.item_definition, level) > 0;
  return optional && !is_entry && level > 0 ? LevelsIn(level - 1U, level) : 0;
}

/// Most writers count null and empty lists as nulls too, so their count proves null values only
/// where it is more than the rows can explain.
bool CountsNullValues(const Chunk& chunk, uint64_t rows, const StoredColumn& stored,
                      const Column& column) {
  uint64_t valueless_rows = rows;
  if (const uint64_t values = column.row_values(); column.is_fixed() && values > 1) {
    valueless_rows = rows - std::min(rows, (chunk.entries - rows) / (values - 1));
  } else if (!column.is_fixed() && stored.depth() > 1) {
    valueless_rows = chunk.entries;
  }
  return chunk.null_values > 0 || chunk.nulls.value_or(0) > valueless_rows;
}

/// A stand-in's struct is null, or its lists are, just where those of its neighbour are.
void CountNullsOfStandIn(const Tables& tables, size_t file, FieldSource& source) {
  const FileTable& table = tables.files[file];
  const uint32_t slot = source.slots[tables.schema_of[file]];
  const uint8_t level = tables.stored(file, source).parent_definition.back();
  uint64_t around = 0;
  if (slot != kNoSlot) {
    for (size_t group = 0; group < table.groups().size(); ++group) {
      around |= table.chunk(group, slot).nulls == 0 ? 0 : ~uint64_t{0};
    }
    around = table.null_levels(slot).value_or(around);
  }
  const bool is_null = source.constants.empty() || !source.constants[file].constant;
  source.null_levels[tables.schema_of[file]] |=
      (around & LevelsIn(0, level)) | (is_null ? LevelsIn(level, level + 1U) : 0);
  source.has_null_values |= is_null;
}

/// Adds what one file's footer says to the candidate.
void CountNulls(const Tables& tables, size_t file, Candidate& candidate) {
  Column& column = candidate.field.column;
  FieldSource& source = candidate.source;
  const FileTable& table = tables.files[file];
  const uint32_t slot = source.slots[tables.schema_of[file]];
  const StoredColumn& stored = tables.stored(file, source);
  const Nesting& nesting = stored.leaf.nesting;
  uint64_t& possible = source.null_levels[tables.schema_of[file]];
  if (const std::optional<uint64_t> levels = table.null_levels(slot)) {
    // Arrow's count of nulls can be too low where its histogram is right.
    const bool null_rows =
        (*levels & LevelsIn(0, stored.depth() == 0 ? nesting.max_definition
                                                   : nesting.item_definition[0] - 1U)) != 0;
    possible |= *levels;
    column.nullable |= null_rows;
    source.has_null_values |= stored.depth() == 0
                                  ? null_rows
                                  : (*levels & LevelsOfNullItems(nesting, stored.depth() - 1)) != 0;
    return;
  }
  for (size_t group = 0; group < table.groups().size(); ++group) {
    const Chunk chunk = table.chunk(group, slot);
    possible |= chunk.nulls == 0 ? 0 : LevelsIn(0, nesting.max_definition);
    source.has_null_values |=
        stored.depth() == 0 ? stored.leaf.null_type || chunk.nulls.value_or(0) > 0
                            : CountsNullValues(chunk, table.groups()[group].rows, stored, column);
    if (source.has_null_values) {
      possible = LevelsIn(0, nesting.max_definition);
      return;
    }
  }
}

void FindNullsOf(const Tables& tables, Candidate& candidate) {
  Column& column = candidate.field.column;
  FieldSource& source = candidate.source;
  source.null_levels.assign(tables.schemas.size(), 0);
  for (size_t file = 0; file < tables.files.size(); ++file) {
    if (tables.files[file].rows() == 0) {
      continue;
    }
    if (source.stand_ins.contains(tables.schema_of[file])) {
      CountNullsOfStandIn(tables, file, source);
    } else {
      CountNulls(tables, file, candidate);
    }
  }
  const auto may_occur = [&](const auto& levels_in) {
    return std::ranges::any_of(tables.schemas, [&](const Tables::Schema& schema) {
      return (source.null_levels[tables.schema_of[schema.file]] &
              levels_in(tables.stored(schema.file, source))) != 0;
    });
  };
  if (!candidate.field.npy) {
    const int depths = candidate.field.lengths.empty() ? column.ragged_depth : 1;
    for (int depth = 0; depth < depths; ++depth) {
      // A mask changes the type of numbers, so they get one only for nulls that are certain.
      const bool numbers = depth + 1 == depths && !column.is_bytes();
      column.nullable_items.push_back(
          numbers ? source.has_null_values : may_occur([&](const StoredColumn& stored) {
            return LevelsOfNullItems(stored.leaf.nesting, depth);
          }));
    }
  }
  for (size_t step = 1; step < column.path.size(); ++step) {
    if (column.path[step].kind == PathStep::Kind::kField &&
        may_occur([&](const StoredColumn& stored) { return LevelsOfNullStruct(stored, step); })) {
      column.nullable_structs.push_back(step);
    }
  }
}

/// Whether the leaf may hold a null of its own while the struct at `step` is there.
bool MayBeNullInside(const Tables& tables, const Candidate& leaf, size_t step) {
  return std::ranges::any_of(tables.schemas, [&](const Tables::Schema& schema) {
    const StoredColumn& stored = tables.stored(schema.file, leaf.source);
    return (leaf.source.null_levels[tables.schema_of[schema.file]] &
            LevelsIn(StructLevel(stored, step), stored.leaf.nesting.max_definition)) != 0;
  });
}

Candidate MaskOf(const Tables& tables, const Candidate& leaf, size_t step) {
  Candidate mask{.source = {.slots = leaf.source.slots}};
  const Column& model = leaf.field.column;
  const std::vector path(model.path.begin(), model.path.begin() + static_cast<int>(step));
  const size_t depth = step - std::ranges::count(path, PathStep::Kind::kField, &PathStep::kind);
  mask.field.column = {.name = model.name,
                       .dtype = DType::kBool,
                       .ragged_depth = static_cast<int>(depth + 1),
                       .nullable = true,
                       .path = path,
                       .nullable_items = std::vector(depth + 1, true),
                       .masks_struct = true};
  for (const Tables::Schema& schema : tables.schemas) {
    const StoredColumn& stored = tables.stored(schema.file, leaf.source);
    const bool has_struct = step < stored.path.size();
    if (!has_struct && stored.leaf.is_constant()) {
      mask.source.leaves.push_back(stored.leaf);
      continue;
    }
    Leaf& own = mask.source.leaves.emplace_back(tables.in_slot(schema.file, leaf.source).leaf);
    own.fixed_lengths.clear();
    own.nesting.outline = {static_cast<uint8_t>(std::min(depth, stored.depth())),
                           has_struct ? std::optional(StructLevel(stored, step)) : std::nullopt};
  }
  return mask;
}

}  // namespace

void FindNulls(const Tables& tables, std::vector<Candidate>& candidates) {
  for (Candidate& candidate : candidates) {
    ThrowIfCancelled();
    if (candidate.field.column.nullable || candidate.field.column.path.size() > 1) {
      FindNullsOf(tables, candidate);
    }
  }
}

std::vector<Candidate> MakeStructMasks(const Tables& tables, const std::vector<Candidate>& fields) {
  struct Struct {
    bool ambiguous = true;
    const Candidate* smallest = nullptr;
  };
  const auto bytes = [&](const Candidate& leaf) { return tables.chunk(0, leaf.source).bytes; };
  std::map<std::vector<PathStep>, Struct> structs;
  for (const Candidate& leaf : fields) {
    const Column& column = leaf.field.column;
    for (size_t step = 1; step < column.path.size() && !leaf.field.stack_position; ++step) {
      Struct& found = structs[{column.path.begin(), column.path.begin() + static_cast<int>(step)}];
      found.ambiguous &= std::ranges::count(column.nullable_structs, step) > 0 &&
                         MayBeNullInside(tables, leaf, step);
      if (found.ambiguous && (found.smallest == nullptr || bytes(leaf) < bytes(*found.smallest))) {
        found.smallest = &leaf;
      }
    }
  }
  std::vector<Candidate> masks;
  for (const auto& [path, found] : structs) {
    if (found.ambiguous) {
      masks.push_back(MaskOf(tables, *found.smallest, path.size()));
    }
  }
  return masks;
}

}  // namespace pqfeed
