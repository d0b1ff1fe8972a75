#include "catalog/lacking_columns.h"

#include <algorithm>
#include <iterator>

#include "base/fail.h"
#include "catalog/wording.h"
#include "io/path.h"

namespace pqfeed {
namespace {

size_t SharedSteps(const std::vector<PathStep>& a, const std::vector<PathStep>& b) {
  return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

/// The column that shares most of the path, and of those the quickest to read.
uint32_t FindNeighbour(const StoredSchema& schema, const std::vector<PathStep>& path) {
  const auto rank = [&](const StoredColumn& column) {
    return std::tuple(SharedSteps(column.path, path), column.refusal.empty(),
                      kMaxSchemaDepth - column.depth(),
                      column.leaf.type.physical != PhysicalType::kByteArray);
  };
  const auto best =
      path.size() == 1 ? schema.columns.end() : std::ranges::max_element(schema.columns, {}, rank);
  return best == schema.columns.end() || SharedSteps(best->path, path) == 0
             ? kNoSlot
             : static_cast<uint32_t>(best - schema.columns.begin());
}

/// What a file would hold that gave the null type to the first step which it lacks.
StoredColumn StandIn(const Column& column, const StoredColumn* neighbour) {
  StoredColumn stand_in{.name = column.name,
                        .path = column.path,
                        .parent_definition = {0},
                        .leaf = {.ordinal = -1, .null_type = true}};
  const size_t shared = neighbour == nullptr ? 0 : SharedSteps(neighbour->path, column.path);
  stand_in.path.resize(shared + 1);
  Nesting& nesting = stand_in.leaf.nesting;
  if (neighbour != nullptr) {
    stand_in.parent_definition = neighbour->parent_definition;
    stand_in.parent_definition.resize(shared + 1);
    nesting.item_definition = neighbour->leaf.nesting.item_definition;
    std::erase_if(nesting.item_definition,
                  [&](uint8_t level) { return level > stand_in.parent_definition.back(); });
    stand_in.leaf.ordinal = nesting.depth() > 0 ? neighbour->leaf.ordinal : -1;
  }
  nesting.max_definition = stand_in.parent_definition.back() + 1;
  return stand_in;
}

}  // namespace

void AddStandIns(const Tables& tables, Candidate& candidate) {
  const Column& column = candidate.field.column;
  FieldSource& source = candidate.source;
  for (uint32_t index = 0; index < source.slots.size(); ++index) {
    if (source.slots[index] != kNoSlot) {
      continue;
    }
    const Tables::Schema& schema = tables.schemas[index];
    const uint32_t slot = source.slots[index] = FindNeighbour(*schema.stored, column.path);
    const StoredColumn* neighbour = slot == kNoSlot ? nullptr : &schema.stored->columns[slot];
    if (neighbour != nullptr) {
      const size_t shared = SharedSteps(neighbour->path, column.path);
      const auto has_field = [&](const std::vector<PathStep>& path) {
        return shared < path.size() && path[shared].kind == PathStep::Kind::kField;
      };
      if (!neighbour->refusal.empty() || !has_field(neighbour->path) || !has_field(column.path)) {
        candidate.refusal =
            Cat(tables.path(schema.file), ": column '", column.name,
                "' is missing, and cannot be null beside '", neighbour->name, "', which ",
                neighbour->refusal.empty() ? "nests otherwise" : neighbour->refusal);
        return;
      }
    }
    source.stand_ins.emplace(index, StandIn(column, neighbour));
  }
  // Inside lists, only the neighbour tells how many nulls each row has.
  for (const auto& [index, stand_in] : source.stand_ins) {
    if (stand_in.depth() > 0) {
      Leaf& leaf = tables.LeavesToChange(source)[index];
      leaf = tables.in_slot(tables.schemas[index].file, source).leaf;
      leaf.nesting.outline = Nesting::Outline{static_cast<uint8_t>(stand_in.depth())};
      leaf.fixed_lengths.clear();
    }
  }
}

std::string TableComparison::Refusal(const std::string& name, size_t having, size_t lacking) {
  const auto [at, added] = compared_.try_emplace({having, lacking});
  if (added) {
    at->second = Compare(having, lacking);
  }
  return at->second.empty() ? ""
                            : Cat(tables_.path(lacking), ": column '", name, "' is missing, but ",
                                  tables_.path(having), " has it", at->second);
}

std::string TableComparison::Compare(size_t a, size_t b) const {
  const std::vector<size_t>& first = tables_.files[a].schema().top_names;
  const std::vector<size_t>& second = tables_.files[b].schema().top_names;
  std::vector<size_t> shared;
  std::ranges::set_intersection(first, second, std::back_inserter(shared));
  const size_t all = first.size() + second.size() - shared.size();
  if (2 * shared.size() >= all) {
    return "";
  }
  // Files that lie side by side are the likelier to belong together.
  const std::string advice = FolderAdvice(a, b);
  if (advice.empty() && 2 * shared.size() >= std::max(first.size(), second.size())) {
    return "";
  }
  return Cat(". They share ", shared.size(), " of their ", all,
             " columns, so they are taken for different tables",
             advice.empty() ? "; open them apart" : advice,
             shared.empty() ? ""
                            : ", or choose the columns that all files share with " +
                                  SpellOption(options_.interface, "columns"));
}

/// Empty unless the folders that part the two files' paths could be tables of their own.
std::string TableComparison::FolderAdvice(size_t a, size_t b) const {
  const std::string_view path = tables_.path(a);
  const std::string_view root =
      FolderOf({path.begin(), std::ranges::mismatch(path, tables_.path(b)).in1});
  const auto folder_of = [&](std::string_view file) {
    const size_t slash = file.starts_with(root) ? file.find('/', root.size()) : file.npos;
    const bool table = slash != file.npos && file.find('=', root.size()) > slash;
    return table ? file.substr(0, slash + 1) : "";
  };
  if (folder_of(path).empty() && folder_of(tables_.path(b)).empty()) {
    return "";
  }
  std::map<std::string_view, uint64_t> rows;
  for (size_t file = 0; file < tables_.files.size(); ++file) {
    rows[folder_of(tables_.path(file))] += tables_.files[file].rows();
  }
  rows.erase("");
  const auto largest =
      std::ranges::max_element(rows, {}, [](const auto& entry) { return entry.second; });
  return Cat(". The folder ", root.empty() ? "./" : root,
             " holds several tables; open one of them, such as ", largest->first);
}

}  // namespace pqfeed
