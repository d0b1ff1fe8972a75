#include "catalog/join.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/cancel.h"
#include "base/fail.h"
#include "catalog/joined_types.h"
#include "catalog/lacking_columns.h"
#include "catalog/partitions.h"
#include "catalog/wording.h"

namespace pqfeed {
namespace {

bool PathStartsWith(const std::vector<PathStep>& path, const std::vector<PathStep>& start) {
  return start.size() <= path.size() && std::equal(start.begin(), start.end(), path.begin());
}

/// A list of structs and a struct of lists have leaves of one name and depth.
bool ListsLieAlike(const std::vector<PathStep>& a, const std::vector<PathStep>& b) {
  const auto is_field = [](const PathStep& step) { return step.kind == PathStep::Kind::kField; };
  return std::ranges::equal(a, b, {}, is_field, is_field);
}

/// For each schema and each of its columns, whether all its files hold nothing but nulls there.
/// DuckDB calls such a column int32, and pandas often float64.
std::vector<std::vector<bool>> FindAllNull(const Tables& tables) {
  std::vector<std::vector<bool>> all_null;
  for (const Tables::Schema& schema : tables.schemas) {
    std::vector<bool>& columns = all_null.emplace_back();
    for (const StoredColumn& column : schema.stored->columns) {
      columns.push_back(column.leaf.null_type ||
                        (column.depth() == 0 && tables.schemas.size() > 1));
    }
  }
  for (size_t group = 0; group < tables.groups.size() && all_null.size() > 1; ++group) {
    ThrowIfCancelled();
    const size_t file = tables.groups[group].file;
    const FileTable& table = tables.files[file];
    std::vector<bool>& columns = all_null[tables.schema_of[file]];
    for (size_t slot = 0; slot < columns.size(); ++slot) {
      if (columns[slot] && !table.schema().columns[slot].leaf.null_type) {
        columns[slot] =
            table.chunk(group - tables.first_group[file], slot).nulls == tables.groups[group].rows;
      }
    }
  }
  return all_null;
}

/// One schema's columns by name.
class ColumnIndex {
 public:
  /// `all_null` is empty, or marks the columns that hold nothing but nulls.
  explicit ColumnIndex(const StoredSchema& schema, std::vector<bool> all_null = {})
      : columns_(schema.columns), all_null_(std::move(all_null)) {
    all_null_.resize(columns_.size());
    for (size_t slot = 0; slot < columns_.size(); ++slot) {
      slots_.emplace(columns_[slot].name, slot);
    }
  }

  /// The column of that name, or one of nothing but nulls that stands for a struct around it.
  uint32_t Find(const StoredColumn& wanted) const {
    return FindAround(wanted, [&](uint32_t slot) {
      const StoredColumn& column = columns_[slot];
      return column.name == wanted.name || ((all_null_[slot] || column.leaf.null_type) &&
                                            PathStartsWith(wanted.path, column.path));
    });
  }

  /// The columns that one of nothing but nulls stands for, in order. Only the null type also gives
  /// way to a column of its own name.
  std::vector<const StoredColumn*> Below(const StoredColumn& null) const {
    std::vector<const StoredColumn*> below;
    for (auto at = null.leaf.null_type ? slots_.lower_bound(null.name)
                                       : slots_.upper_bound(null.name);
         at != slots_.end() && at->first.starts_with(null.name); ++at) {
      if (PathStartsWith(columns_[at->second].path, null.path)) {
        below.push_back(&columns_[at->second]);
      }
    }
    std::ranges::sort(below);
    return below;
  }

  /// A leaf where `wanted` has a struct around it, or one inside a struct of `wanted`'s name.
  const StoredColumn* Clash(const StoredColumn& wanted) const {
    const auto has_same_top = [&](uint32_t slot) {
      return columns_[slot].path[0].name == wanted.path[0].name;
    };
    if (const uint32_t slot = FindAround(wanted, has_same_top); slot != kNoSlot) {
      return &columns_[slot];
    }
    const std::string prefix = wanted.name + ".";
    const auto inner = slots_.lower_bound(prefix);
    return inner != slots_.end() && inner->first.starts_with(prefix) && has_same_top(inner->second)
               ? &columns_[inner->second]
               : nullptr;
  }

 private:
  /// Tries `a.b.c`, then `a.b`, then `a`.
  template <typename Accept>
  uint32_t FindAround(const StoredColumn& wanted, const Accept& accept) const {
    const std::string_view name = wanted.name;
    for (size_t end = name.size(); end != std::string_view::npos;
         end = end == 0 ? std::string_view::npos : name.rfind('.', end - 1)) {
      const auto found = slots_.find(name.substr(0, end));
      if (found != slots_.end() && accept(found->second)) {
        return found->second;
      }
    }
    return kNoSlot;
  }

  const std::vector<StoredColumn>& columns_;
  std::vector<bool> all_null_;
  std::map<std::string_view, uint32_t> slots_;
};

class ColumnJoin {
 public:
  ColumnJoin(const Tables& tables, const DatasetOptions& options)
      : tables_(tables),
        options_(options),
        all_null_(FindAllNull(tables)),
        comparison_(tables, options) {}

  std::vector<Candidate> Run() {
    if (tables_.declared) {
      for (const StoredColumn& column : tables_.declared->columns) {
        models_.push_back({&column, tables_.schemas[0].file});
      }
    } else {
      Collect();
    }
    std::erase_if(models_, [](const Model& model) { return model.column->only_for_others; });
    OrderLikeFirstFile();
    std::vector<Candidate> candidates(models_.size());
    for (size_t schema = 0; schema < tables_.schemas.size(); ++schema) {
      ThrowIfCancelled();
      const ColumnIndex index(*tables_.schemas[schema].stored, all_null_[schema]);
      for (size_t i = 0; i < models_.size(); ++i) {
        const uint32_t slot = index.Find(*models_[i].column);
        candidates[i].source.slots.push_back(slot);
        if (slot == kNoSlot && candidates[i].refusal.empty()) {
          if (const StoredColumn* clash = index.Clash(*models_[i].column)) {
            candidates[i].refusal =
                LeafBesideStruct(models_[i], {clash, tables_.schemas[schema].file});
          }
        }
      }
    }
    size_t kept = 0;
    for (size_t i = 0; i < candidates.size(); ++i) {
      const StoredColumn& model = *models_[i].column;
      Candidate& candidate = candidates[i];
      if (model.pandas_index && std::ranges::count(candidate.source.slots, kNoSlot) > 0 &&
          std::ranges::count(options_.columns, model.name) == 0) {
        continue;
      }
      const bool clashes = !candidate.refusal.empty();
      Describe(models_[i], {}, candidate);
      if (!candidate.refusal.empty() && !clashes && !tables_.declared) {
        DescribeByFilesWithValues(candidate);
      }
      if (candidate.refusal.empty()) {
        Complete(model, candidate);
      }
      std::swap(candidates[kept++], candidate);
    }
    candidates.resize(kept);
    RefuseByChunks(candidates);
    for (const Tables::Schema& schema : tables_.schemas) {
      if (const auto& hidden = schema.stored->hidden; !hidden.empty()) {
        Fail(
            ErrorKind::kUsage, tables_.path(schema.file), ": the struct fields ",
            ListNames(hidden, 5),
            " have the same names as top-level columns; choose their struct or those columns with ",
            SpellOption(options_.interface, "columns"));
      }
    }
    return candidates;
  }

 private:
  /// The stored column that gives a field its name and path.
  struct Model {
    const StoredColumn* column = nullptr;
    size_t file = 0;
    bool all_null = false;
  };

  /// Every column of any schema. One that is all null gives way to what others have in its place.
  void Collect() {
    std::set<std::string_view> seen;
    for (const Tables::Schema& schema : tables_.schemas) {
      ThrowIfCancelled();
      const std::vector<bool>& all_null = all_null_[&schema - tables_.schemas.data()];
      const ColumnIndex index(*schema.stored, all_null);
      std::vector<Model> models;
      std::vector<bool> used(schema.stored->columns.size());
      const auto add = [&](const StoredColumn* column) {
        models.push_back({column, schema.file, all_null[column - schema.stored->columns.data()]});
        seen.insert(column->name);
      };
      for (const Model& model : models_) {
        const auto below =
            model.all_null ? index.Below(*model.column) : std::vector<const StoredColumn*>();
        std::ranges::for_each(below, add);
        if (below.empty()) {
          models.push_back(model);
          if (const uint32_t slot = index.Find(*model.column); slot != kNoSlot) {
            used[slot] = true;
          }
        }
      }
      for (size_t slot = 0; slot < used.size(); ++slot) {
        if (!used[slot] && !seen.contains(schema.stored->columns[slot].name)) {
          add(&schema.stored->columns[slot]);
        }
      }
      models_ = std::move(models);
    }
  }

  /// A first file without rows still gives the order, if it has just these columns.
  void OrderLikeFirstFile() {
    const StoredSchema& first = tables_.files[0].schema();
    const ColumnIndex index(first);
    const auto slot_of = [&](const Model& model) { return index.Find(*model.column); };
    if (!tables_.declared && tables_.files[0].rows() == 0 &&
        first.columns.size() == models_.size() &&
        std::ranges::count(models_, kNoSlot, slot_of) == 0) {
      std::ranges::stable_sort(models_, {}, slot_of);
    }
  }

  std::string LeaveOut() const {
    return Cat("; leave it out with ", SpellOption(options_.interface, "columns"));
  }

  std::string CannotDeliver(size_t file, const std::string& name, const std::string& why) const {
    return Cat(tables_.path(file), ": column '", name, "' ", why, ", so it cannot be delivered",
               LeaveOut());
  }

  std::string LeafBesideStruct(Model leaf, Model inner) const {
    if (leaf.column->name.size() > inner.column->name.size()) {
      std::swap(leaf, inner);
    }
    return Cat(tables_.path(leaf.file), ": column '", leaf.column->name, "' is ",
               leaf.column->TypeName(), ", but in ", tables_.path(inner.file),
               " it holds a struct or a map, and no one type holds both", LeaveOut(),
               ", or open the files apart");
  }

  void DescribeByFilesWithValues(Candidate& candidate) {
    std::vector<bool> all_null(tables_.schemas.size());
    for (size_t i = 0; i < all_null.size(); ++i) {
      all_null[i] = candidate.source.slots[i] == kNoSlot || all_null_[i][candidate.source.slots[i]];
    }
    for (size_t i = 0; i < all_null.size(); ++i) {
      const size_t file = tables_.schemas[i].file;
      if (!all_null[i]) {
        candidate.refusal.clear();
        Describe({&tables_.in_slot(file, candidate.source), file}, all_null, candidate);
        return;
      }
    }
  }

  /// `all_null` is empty, or marks the schemas whose type for the column has no say.
  void Describe(const Model& model, const std::vector<bool>& all_null, Candidate& candidate) {
    const StoredColumn& first = *model.column;
    Column& column = candidate.field.column;
    column = {.name = first.name,
              .dtype = first.leaf.null_type ? DType::kInt32 : first.leaf.type.dtype,
              .ragged_depth = static_cast<int>(first.depth()),
              .temporal = first.temporal,
              .path = first.path,
              .uuid = first.uuid};
    if (tables_.declared && !first.refusal.empty()) {
      candidate.refusal =
          Cat(options_.table->root, ": column '", first.name, "' ", first.refusal, LeaveOut());
    }
    const std::string& origin = tables_.declared ? options_.table->root : tables_.path(model.file);
    for (size_t i = 0; i < tables_.schemas.size() && candidate.refusal.empty(); ++i) {
      const Tables::Schema& schema = tables_.schemas[i];
      if (candidate.source.slots[i] == kNoSlot) {
        candidate.refusal =
            tables_.declared ? "" : comparison_.Refusal(first.name, model.file, schema.file);
        continue;
      }
      const StoredColumn& other = schema.stored->columns[candidate.source.slots[i]];
      if (!other.refusal.empty()) {
        candidate.refusal = CannotDeliver(schema.file, other.name, other.refusal);
      } else if ((other.name != first.name || (!all_null.empty() && all_null[i])) &&
                 PathStartsWith(first.path, other.path)) {
        continue;
      } else if (!other.leaf.null_type && other.depth() == first.depth() && first.depth() > 0 &&
                 !ListsLieAlike(first.path, other.path)) {
        candidate.refusal = Cat(tables_.path(schema.file), ": column '", first.name,
                                "' nests its lists and structs in another order than in ", origin,
                                LeaveOut(), ", or open the files apart");
      } else if (!Widen(other, column)) {
        candidate.refusal = Cat(tables_.path(schema.file), ": column '", first.name, "' is ",
                                other.TypeName(), ", but in ", origin, " it is ", first.TypeName(),
                                tables_.declared ? ", to which pqfeed cannot convert it"
                                                 : ", and no one type holds both",
                                LeaveOut(), tables_.declared ? "" : ", or open the files apart");
      }
    }
  }

  /// Once its type is known.
  void Complete(const StoredColumn& model, Candidate& candidate) {
    AddStandIns(tables_, candidate);
    if (!candidate.refusal.empty()) {
      candidate.refusal += LeaveOut();
      return;
    }
    if (tables_.declared) {
      AddTableConstants(tables_, *options_.table, model.leaf.ordinal, candidate);
    }
    const std::string& temporal = candidate.field.column.temporal;
    for (size_t i = 0; i < tables_.schemas.size() && !temporal.empty(); ++i) {
      const std::string& own = tables_.stored(tables_.schemas[i].file, candidate.source).temporal;
      if (MeasureTheSame(own, temporal) && UnitSteps(own, temporal) != 0) {
        tables_.LeavesToChange(candidate.source)[i].type.unit_steps =
            static_cast<int8_t>(UnitSteps(own, temporal));
      }
    }
    JoinClassNames(candidate);
  }

  bool Widen(const StoredColumn& other, Column& column) const {
    if (other.leaf.null_type) {
      return PathStartsWith(column.path, other.path);
    }
    const std::optional<DType> dtype = JoinTypes(column.dtype, other.leaf.type.dtype);
    if (tables_.declared) {  // the table's type holds
      return dtype && MeasureTheSame(column.temporal, other.temporal) &&
             std::cmp_equal(column.ragged_depth, other.depth());
    }
    const std::optional<std::string> temporal = JoinTemporal(column.temporal, other.temporal);
    if (!dtype || !temporal || std::cmp_not_equal(column.ragged_depth, other.depth())) {
      return false;
    }
    column.dtype = *dtype;
    column.temporal = *temporal;
    column.uuid &= other.uuid;
    return true;
  }

  void JoinClassNames(Candidate& candidate) {
    Column& column = candidate.field.column;
    size_t named_in = 0;
    for (const Tables::Schema& schema : tables_.schemas) {
      const std::vector<std::string>& names =
          tables_.stored(schema.file, candidate.source).class_names;
      if (column.class_names.empty()) {
        column.class_names = names;
        named_in = schema.file;
      } else if (!names.empty() && names != column.class_names) {
        candidate.refusal =
            Cat("the class names of column '", column.name, "' differ: ", tables_.path(named_in),
                " has ", ListNames(column.class_names, 5), ", but ", tables_.path(schema.file),
                " has ", ListNames(names, 5), ", so one number may mean different classes",
                LeaveOut(), ", or open the files apart");
        return;
      }
    }
  }

  void RefuseByChunks(std::vector<Candidate>& candidates) const {
    for (size_t file = 0; file < tables_.files.size(); ++file) {
      const auto& refusals = tables_.files[file].refusals();
      for (size_t i = 0; i < candidates.size() && !refusals.empty(); ++i) {
        Candidate& candidate = candidates[i];
        const auto found = refusals.find(candidate.source.slots[tables_.schema_of[file]]);
        if (found != refusals.end() && candidate.refusal.empty() &&
            !tables_.stored(file, candidate.source).leaf.is_constant()) {
          candidate.refusal = CannotDeliver(file, candidate.field.column.name, found->second);
        }
      }
    }
  }

  const Tables& tables_;
  const DatasetOptions& options_;
  const std::vector<std::vector<bool>> all_null_;
  std::vector<Model> models_;
  TableComparison comparison_;
};

}  // namespace

std::vector<Candidate> JoinColumns(const Tables& tables, const DatasetOptions& options) {
  return ColumnJoin(tables, options).Run();
}

}  // namespace pqfeed
