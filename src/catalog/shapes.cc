#include "catalog/shapes.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/parallel.h"
#include "base/units.h"
#include "catalog/error_place.h"
#include "catalog/list_peek.h"
#include "catalog/npy_peek.h"
#include "catalog/wording.h"

namespace pqfeed {
namespace {

/// How many values of a list column are looked at before its rows are taken to be equal.
constexpr uint64_t kProbedValues = 256 * 1024;
constexpr uint64_t kMaxRowBytes = 2 * kGiB;
constexpr size_t kMostPeeksAtOnce = 64;
constexpr size_t kGroupsProbedForNulls = 8;

/// Whether rows of `values` values each, and up to `null_rows` null rows, add up to the entries.
bool TotalsFit(const Chunk& chunk, uint64_t rows, uint64_t values, uint64_t null_rows) {
  const uint64_t extra = chunk.entries - rows;
  if (values == 1) {
    return extra == 0;
  }
  const uint64_t full_rows = extra / (values - 1);
  return extra % (values - 1) == 0 && full_rows <= rows && rows - full_rows <= null_rows;
}

struct ShapeContext {
  const Tables& tables;
  HandlePool& handles;
  const DatasetOptions& options;
  const std::shared_ptr<MemoryBudget>& budget;
  uint64_t least_read = 0;
  /// For the row groups of one column.
  size_t threads = 1;
};

class ShapeFinder {
 public:
  ShapeFinder(const ShapeContext& context, Candidate& candidate)
      : context_(context),
        tables_(context.tables),
        candidate_(candidate),
        field_(candidate.field),
        column_(candidate.field.column) {}

  void Run() {
    const DatasetOptions& options = context_.options;
    const bool ragged = std::ranges::any_of(
        options.ragged, [&](const std::string& name) { return NameCovers(name, column_.path); });
    const bool in_map = std::ranges::count(column_.path, PathStep::Kind::kMap, &PathStep::kind) > 0;
    const bool lacks_items = std::ranges::any_of(
        candidate_.source.stand_ins, [](const auto& entry) { return entry.second.depth() > 0; });
    if (column_.ragged_depth > 0 && !column_.is_bytes() && !ragged && !in_map && !lacks_items) {
      if (!TakeDeclaredShape()) {
        DeriveShape();
      }
    } else if (column_.ragged_depth == 0 && column_.dtype == DType::kBinary && options.decode_npy) {
      FindNpy(ragged);
    }
    if (!candidate_.refusal.empty()) {
      return;
    }
    __uint128_t row_bytes = ByteWidth(column_.dtype);
    for (const int64_t length : column_.shape) {
      row_bytes = std::min<__uint128_t>(row_bytes * static_cast<uint64_t>(length), UINT64_MAX);
    }
    if (row_bytes > kMaxRowBytes) {
      return Refuse(candidate_.source.shape_file, "has rows past the limit of ",
                    FormatBudget(kMaxRowBytes), "; leave it out with ",
                    SpellOption(options.interface, "columns"));
    }
    for (size_t group = 0; group < tables_.groups.size() && !column_.nullable; ++group) {
      column_.nullable = MayHaveNullRows(group);
    }
    if (depth_ > 0 && !column_.is_bytes() && !candidate_.source.has_null_values) {
      ExplainCountedNulls();
    }
  }

 private:
  const StoredColumn& Stored(size_t group) const {
    return tables_.stored(tables_.groups[group].file, candidate_.source);
  }
  Chunk ChunkOf(size_t group) const { return tables_.chunk(group, candidate_.source); }
  uint64_t Rows(size_t group) const { return tables_.groups[group].rows; }

  template <typename... Pieces>
  void Refuse(size_t file, const Pieces&... pieces) {
    candidate_.refusal = Cat(tables_.path(file), ": column '", column_.name, "' ", pieces...);
  }

  void RefuseOtherShape(size_t file, const std::string& what) {
    Refuse(file, what, ", but in ", tables_.path(candidate_.source.shape_file), " it is ",
           column_.TypeName(), "; to read lists of any length use ",
           SpellOption(context_.options.interface, "ragged", column_.name));
  }

  void TakeShape(size_t file, const DeclaredShape& shape) {
    candidate_.source.shape_file = file;
    field_.lengths = shape.lengths;
    field_.permutation = shape.permutation;
    column_.shape = shape.shape;
    column_.ragged_depth = shape.lengths.empty() ? depth_ : 0;
    row_values_ = 1;
    for (const uint32_t length : shape.lengths) {
      row_values_ = std::min<uint64_t>(row_values_ * length, 2 * kMaxRowBytes);
    }
  }

  bool MayHaveNullRows(size_t group) const {
    if (!Stored(group).rows_can_be_null()) {
      return false;
    }
    const Chunk chunk = ChunkOf(group);
    return row_values_ > 1 ? chunk.entries / row_values_ != Rows(group) : chunk.nulls != 0;
  }

  /// False if no file declares a shape.
  bool TakeDeclaredShape() {
    const DeclaredShape* first = nullptr;
    for (const Tables::Schema& schema : tables_.schemas) {
      const StoredColumn& stored = tables_.stored(schema.file, candidate_.source);
      if (stored.declared.lengths.empty() || std::cmp_not_equal(stored.depth(), depth_)) {
        continue;
      }
      if (first == nullptr) {
        first = &stored.declared;
        TakeShape(schema.file, *first);
      } else if (stored.declared != *first) {
        const bool reordered = stored.declared.permutation != first->permutation;
        RefuseOtherShape(schema.file,
                         Cat("is ", stored.TypeName(),
                             reordered ? " with its dimensions in another order" : ""));
        return true;
      }
    }
    field_.declared = first != nullptr;
    for (size_t group = 0; field_.declared && group < tables_.groups.size(); ++group) {
      if (!CheckDeclaredTotals(group)) {
        break;
      }
    }
    return first != nullptr;
  }

  bool CheckDeclaredTotals(size_t group) {
    const StoredColumn& stored = Stored(group);
    const Chunk chunk = ChunkOf(group);
    const bool fits =
        TotalsFit(chunk, Rows(group), row_values_, stored.rows_can_be_null() ? Rows(group) : 0);
    const bool declares = !stored.declared.lengths.empty();
    // Only a ragged column can show empty lists, and lists that are null inside a row.
    const bool empty_lists = stored.leaf.null_type && !declares && stored.depth() > 0;
    const bool null_lists = declares && HasNullableInnerLists(stored.leaf.nesting);
    if ((empty_lists || (null_lists && (!fits || chunk.nulls.value_or(0) > 0))) &&
        ((null_lists && !fits) || PeekAtGroup(group, UsualLimit(group)).ragged)) {
      TakeShape(0, {});
      field_.declared = false;
      return false;
    }
    if (!fits && row_values_ <= kMaxRowBytes) {
      const RowGroup& place = tables_.groups[group];
      const std::string what = Cat("has ", chunk.entries, " values for the ", place.rows,
                                   " rows of row group ", place.ordinal);
      if (!stored.leaf.fixed_lengths.empty()) {
        Corrupt(tables_.path(place.file), ": column '", column_.name, "' ", what,
                ", but is declared as ", stored.TypeName());
      }
      RefuseOtherShape(place.file, what);
    }
    return fits;
  }

  static bool HasNullableInnerLists(const Nesting& nesting) {
    return nesting.item_definition.back() - nesting.item_definition.front() + size_t{1} >
           nesting.depth();
  }

  PeekLimit UsualLimit(size_t group) const {
    const uint64_t values = ChunkOf(group).entries / Rows(group);
    return {CeilDiv(kProbedValues, values), std::max<uint64_t>(2, kProbedValues / values)};
  }

  template <typename Look>
  auto Peek(size_t group, const Look& look) const {
    const RowGroup& place = tables_.groups[group];
    const std::shared_ptr<File> file = context_.handles.Get(place.file);
    try {
      PagePeek pages(*file, ChunkOf(group), context_.least_read, context_.budget);
      return look(*file, pages);
    } catch (const OpeningNeedsMemory&) {
      throw;
    } catch (...) {
      RethrowAt(*file, Cat(tables_.path(place.file), ": row group ", place.ordinal, ", column '",
                           column_.name, "'"));
    }
  }

  PeekedLists PeekAtGroup(size_t group, const PeekLimit& limit) const {
    const StoredColumn& stored = Stored(group);
    if (stored.depth() == 0) {
      return {.saw_null_row = true};
    }
    PeekedLists lists = Peek(group, [&](File&, PagePeek& pages) {
      return PeekAtLists(pages, stored.leaf.nesting, limit);
    });
    lists.ragged |= lists.rows > 0 && std::cmp_not_equal(stored.depth(), depth_);
    return lists;
  }

  /// False if the rows show that the column is ragged.
  bool Accept(size_t group, const PeekedLists& lists) {
    saw_null_row_ |= lists.saw_null_row;
    saw_null_value_ |= lists.saw_null_value;
    if (field_.lengths.empty() && !lists.ragged) {
      TakeShape(tables_.groups[group].file,
                {.lengths = lists.lengths, .shape = {lists.lengths.begin(), lists.lengths.end()}});
    }
    return !lists.ragged && (lists.lengths.empty() || lists.lengths == field_.lengths);
  }

  bool FirstRowsAreEqual() {
    uint64_t probed = 0;
    for (size_t begin = 0, end = 0; end < tables_.groups.size() && probed < kProbedValues;
         begin = end) {
      // The first row group alone shows most ragged columns. Then come as many as should suffice.
      const size_t most = begin == 0 ? 1 : context_.threads;
      for (uint64_t expected = probed;
           end < tables_.groups.size() && end - begin < most && expected < kProbedValues; ++end) {
        expected += std::min(ChunkOf(end).entries, kProbedValues);
      }
      std::vector<PeekedLists> seen(end - begin);
      ParallelFor(seen.size(), context_.threads,
                  [&](size_t i) { seen[i] = PeekAtGroup(begin + i, UsualLimit(begin + i)); });
      for (size_t group = begin; group < end; ++group) {
        if (!Accept(group, seen[group - begin])) {
          return false;
        }
        probed += std::min(seen[group - begin].rows, kProbedValues) *
                  std::min(ChunkOf(group).entries / Rows(group), kProbedValues);
      }
    }
    return true;
  }

  /// Whether a row group can hold rows of the shape seen so far, mostly by the footer's totals.
  bool TotalsAgree(size_t group) {
    if (Stored(group).leaf.null_type) {
      return Accept(group, PeekAtGroup(group, UsualLimit(group)));
    }
    const Chunk chunk = ChunkOf(group);
    const uint64_t rows = Rows(group);
    if (!chunk.nulls) {
      // Any number of null rows fits so many totals that it takes a sighting to believe in them.
      return TotalsFit(chunk, rows, row_values_, saw_null_row_ ? rows : 0);
    }
    if (*chunk.nulls <= rows && chunk.entries - *chunk.nulls ==
                                    static_cast<__uint128_t>(rows - *chunk.nulls) * row_values_) {
      return true;
    }
    // The nulls that are left over are values or empty lists, and only the levels tell which.
    return TotalsFit(chunk, rows, row_values_, *chunk.nulls) &&
           (saw_null_value_ ||
            (Accept(group, PeekAtGroup(group, {.stop_at_null_value = true})) && saw_null_value_));
  }

  void DeriveShape() {
    bool equal = FirstRowsAreEqual();
    for (size_t group = 0; equal && group < tables_.groups.size() && !field_.lengths.empty();
         ++group) {
      equal = TotalsAgree(group);
    }
    candidate_.source.has_null_values = equal && saw_null_value_;
    if (!equal) {
      TakeShape(0, {});
    }
  }

  /// Whether only the levels tell if the footer counts null values, or empty and null lists.
  bool HasUnclearCount(size_t group) const {
    const FieldSource& source = candidate_.source;
    const size_t file = tables_.groups[group].file;
    const size_t schema = tables_.schema_of[file];
    const Nesting& nesting = Stored(group).leaf.nesting;
    if (source.stand_ins.contains(schema) || std::cmp_not_equal(nesting.depth(), depth_) ||
        nesting.item_definition.back() == nesting.max_definition ||
        tables_.files[file].null_levels(source.slots[schema])) {
      return false;
    }
    const Chunk chunk = ChunkOf(group);
    // The totals of a tensor column give its null rows, and the rest of the count is values.
    return chunk.counts_nulls && chunk.null_values == 0 && !(chunk.nulls && row_values_ > 1);
  }

  /// The footers alone choose what is read, so every rank finds the same.
  void ExplainCountedNulls() {
    std::vector<size_t> groups;
    for (uint64_t group = 0, entries = 0;
         group < tables_.groups.size() && entries < kProbedValues &&
         groups.size() < kGroupsProbedForNulls;
         ++group) {
      if (HasUnclearCount(group)) {
        groups.push_back(group);
        entries += std::min(ChunkOf(group).entries, kProbedValues);
      }
    }
    std::atomic<bool> found = false;
    ParallelFor(groups.size(), context_.threads, [&](size_t i) {
      if (Peek(groups[i], [&](File&, PagePeek& pages) {
            return PeekForNullValue(pages, Stored(groups[i]).leaf.nesting, kProbedValues);
          })) {
        found = true;
      }
    });
    candidate_.source.has_null_values = found;
  }

  void FindNpy(bool ragged) {
    for (size_t group = 0; group < tables_.groups.size(); ++group) {
      const Chunk chunk = ChunkOf(group);
      const Leaf& leaf = Stored(group).leaf;
      if (leaf.null_type || chunk.nulls == chunk.entries) {
        continue;
      }
      const PeekedBlob blob = Peek(group, [&](File& file, PagePeek& pages) {
        PagePeek dictionary(file, chunk, context_.least_read, context_.budget);
        return PeekAtNpy(pages, dictionary, leaf);
      });
      if (blob.npy) {
        TakeNpy(tables_.groups[group].file, *blob.npy, ragged);
      }
      if (blob.found) {
        return;
      }
    }
  }

  void TakeNpy(size_t file, const NpyArray& array, bool ragged) {
    field_.npy = true;
    candidate_.source.shape_file = file;
    column_.dtype = array.dtype;
    if (!ragged) {
      column_.shape = array.shape;
    } else if (array.shape.size() <= kMaxListDepth) {
      column_.ragged_depth = static_cast<int>(array.shape.size());
    } else {
      Refuse(file, "has more dimensions than the ", kMaxListDepth,
             " that a ragged column can have");
    }
  }

  const ShapeContext& context_;
  const Tables& tables_;
  Candidate& candidate_;
  Field& field_;
  Column& column_;
  const int depth_ = column_.ragged_depth;
  uint64_t row_values_ = 1;
  bool saw_null_row_ = false;
  bool saw_null_value_ = false;
};

}  // namespace

void FindShapes(const Tables& tables, HandlePool& handles, const StorageCosts& costs,
                const DatasetOptions& options, const std::shared_ptr<MemoryBudget>& budget,
                std::vector<Candidate>& candidates) {
  const auto lists =
      static_cast<size_t>(std::ranges::count_if(candidates, [&](const Candidate& one) {
        return one.field.column.ragged_depth > 0 || options.decode_npy;
      }));
  // Each look is a few dependent reads, so only threads can overlap them.
  const size_t threads = costs.cached ? 1 : std::clamp<size_t>(costs.depth, 1, kMostPeeksAtOnce);
  const size_t columns_at_once = std::clamp<size_t>(lists, 1, threads);
  const ShapeContext context{.tables = tables,
                             .handles = handles,
                             .options = options,
                             .budget = budget,
                             .least_read = costs.cached ? 4 * kKiB : 64 * kKiB,
                             .threads = threads / columns_at_once};
  ParallelFor(candidates.size(), columns_at_once, [&](size_t i) {
    if (candidates[i].refusal.empty()) {
      ShapeFinder(context, candidates[i]).Run();
    }
  });
}

}  // namespace pqfeed
