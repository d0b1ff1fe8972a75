#include "engine/pruning.h"

#include <algorithm>

#include "base/cancel.h"
#include "base/parallel.h"
#include "catalog/predicate.h"
#include "format/file_structures.h"
#include "plan/requests.h"

namespace pqfeed {

namespace {

/// A field's outcomes for the rows of a group up to `end`.
struct Judged {
  uint64_t end = 0;
  Outcomes outcomes;
};

/// For each field, from a group's first row to its last.
using Judgements = std::vector<std::vector<Judged>>;

class FilePruner {
 public:
  FilePruner(Catalog& catalog, size_t columns, size_t file)
      : catalog_(catalog), columns_(columns), file_(file) {}

  Pruned Run() {
    const std::span<const RowGroup> all = catalog_.groups();
    const auto groups = std::ranges::equal_range(all, file_, {}, &RowGroup::file);
    const size_t first = groups.begin() - all.begin();
    std::vector<Judgements> judged;
    for (size_t group = first; group < first + groups.size(); ++group) {
      ThrowIfCancelled();
      judged.push_back(JudgeGroup(group));
    }
    ReadIndexes();
    for (const auto& [group, field] : indexed_) {
      JudgePages(group, field, judged[group - first][field]);
    }
    Pruned pruned;
    for (size_t index = 0; index < groups.size(); ++index) {
      Add(groups[static_cast<ptrdiff_t>(index)], judged[index], pruned);
    }
    return pruned;
  }

 private:
  struct Fetched {
    uint64_t offset = 0;
    std::vector<std::byte> bytes;
  };

  static ByteRange OffsetIndexOf(const Chunk& chunk) {
    return {chunk.index_offset, chunk.index_offset + chunk.index_bytes};
  }

  Outcomes Judge(size_t field, const Statistics& statistics, uint64_t rows, bool counts_all) const {
    const Leaf& leaf = catalog_.leaf(file_, field);
    const Outcomes of_null =
        Outcomes::Of(static_cast<uint8_t>(catalog_.fields()[field].fill.value_or(0)));
    if (leaf.constant) {
      return Outcomes::Of(static_cast<uint8_t>(leaf.constant->front()));
    }
    if (leaf.is_constant() || leaf.null_type || (statistics.nulls == rows && !statistics.bounds)) {
      return of_null;
    }
    Outcomes outcomes;
    try {
      if (statistics.bounds) {
        outcomes =
            static_cast<const Predicate&>(*leaf.type.map).Within(leaf.type, *statistics.bounds);
      }
    } catch (const Error&) {
      return {};  // a bound that is no value of the type
    }
    const bool no_nulls = leaf.nesting.max_definition == 0 || (counts_all && statistics.nulls == 0);
    return no_nulls ? outcomes : outcomes.Or(of_null);
  }

  /// Whether any row may pass, and all must. `of` gives a field's outcomes.
  template <typename Of>
  Outcomes Decide(const Of& of) const {
    Outcomes any{0, 0};
    for (size_t first = 0; first < catalog_.fields().size(); first += columns_) {
      Outcomes all = Outcomes::Of(0xff);
      for (size_t field = first; field < first + columns_; ++field) {
        all.may &= of(field).may;
        all.must &= of(field).must;
      }
      any.may |= all.may;
      any.must |= all.must;
    }
    return any;
  }

  /// Notes the chunks whose pages may tell more.
  Judgements JudgeGroup(size_t group) {
    const uint64_t rows = catalog_.groups()[group].rows;
    Judgements judged;
    std::vector<ChunkStatistics> statistics;
    for (size_t field = 0; field < catalog_.fields().size(); ++field) {
      const ChunkStatistics& own = statistics.emplace_back(catalog_.leaf(file_, field).is_constant()
                                                               ? ChunkStatistics()
                                                               : catalog_.statistics(group, field));
      judged.push_back({{rows, Judge(field, own, rows, own.counts_all_nulls)}});
    }
    const Outcomes whole = Decide([&](size_t field) { return judged[field][0].outcomes; });
    for (size_t field = 0; field < judged.size() && whole.may != 0 && whole.must == 0; ++field) {
      const Outcomes own = judged[field][0].outcomes;
      const Chunk chunk = catalog_.chunk(group, field);
      if (own.may != own.must && statistics[field].column_index.size() > 0 &&
          chunk.index_bytes > 0 && chunk.data_pages != 1) {
        indexed_.emplace_back(group, field);
        index_ranges_.push_back(statistics[field].column_index);
        index_ranges_.push_back(OffsetIndexOf(chunk));
      }
    }
    return judged;
  }

  void ReadIndexes() {
    // No budget sees them.
    constexpr uint64_t kMostBytes = 4 * kMiB;
    uint64_t total = 0;
    for (const ByteRange range : MergeRanges(index_ranges_, catalog_.store().costs().gap_bytes)) {
      if (total += range.size(); total <= kMostBytes) {
        fetched_.push_back({range.begin, std::vector<std::byte>(range.size())});
        catalog_.handles().Get(file_)->ReadAt(range.begin, fetched_.back().bytes);
      }
    }
    if (!fetched_.empty()) {
      catalog_.handles().Get(file_)->CheckUnchanged();
    }
  }

  /// Empty if they were not read.
  Bytes BytesOf(ByteRange range) const {
    const auto next = std::ranges::upper_bound(fetched_, range.begin, {}, &Fetched::offset);
    if (next == fetched_.begin() || range.end > next[-1].offset + next[-1].bytes.size()) {
      return {};
    }
    return Bytes(next[-1].bytes).subspan(range.begin - next[-1].offset, range.size());
  }

  void JudgePages(size_t group, size_t field, std::vector<Judged>& judged) const {
    const ChunkStatistics whole = catalog_.statistics(group, field);
    const Chunk chunk = catalog_.chunk(group, field);
    const uint64_t rows = catalog_.groups()[group].rows;
    std::vector<PageLocation> places;
    std::vector<Statistics> pages;
    try {
      places = ParseOffsetIndex(BytesOf(OffsetIndexOf(chunk)), chunk.offset, chunk.end(), rows);
      pages = ParseColumnIndex(BytesOf(whole.column_index));
    } catch (const Error&) {
      return;  // the rows can be read without it
    }
    if (pages.size() != places.size()) {
      return;
    }
    judged.clear();
    for (size_t page = 0; page < pages.size(); ++page) {
      const uint64_t end = page + 1 < pages.size() ? places[page + 1].first_row : rows;
      judged.push_back(
          {end, Judge(field, pages[page], end - places[page].first_row, whole.counts_all_nulls)});
    }
  }

  void Add(const RowGroup& group, const Judgements& judged, Pruned& pruned) const {
    const RowSelection* const live = catalog_.selection(group);
    const auto id_of = [&](uint64_t row) {
      return live == nullptr
                 ? group.first_id + row
                 : catalog_.info().files[file_].first_id + live->CountBefore(group.first_row + row);
    };
    std::vector<size_t> next(judged.size());
    for (uint64_t begin = 0, end = 0; begin < group.rows; begin = end) {
      end = group.rows;
      for (size_t field = 0; field < judged.size(); ++field) {
        while (judged[field][next[field]].end <= begin) {
          ++next[field];
        }
        end = std::min(end, judged[field][next[field]].end);
      }
      const Outcomes outcomes =
          Decide([&](size_t field) { return judged[field][next[field]].outcomes; });
      if (const IdRange ids{id_of(begin), id_of(end)}; outcomes.may != 0 && ids.size() > 0) {
        AppendRange(ids, outcomes.must != 0 ? pruned.passing : pruned.undecided);
      }
    }
  }

  Catalog& catalog_;
  const size_t columns_;
  const size_t file_;
  /// Groups and fields.
  std::vector<std::pair<size_t, size_t>> indexed_;
  std::vector<ByteRange> index_ranges_;
  std::vector<Fetched> fetched_;
};

}  // namespace

Pruned Prune(Catalog& catalog, size_t columns) {
  std::vector<Pruned> files(catalog.info().files.size());
  ParallelFor(files.size(), RequestsAtOnce(catalog.store()),
              [&](size_t file) { files[file] = FilePruner(catalog, columns, file).Run(); });
  Pruned all;
  for (const Pruned& file : files) {
    all.passing.insert(all.passing.end(), file.passing.begin(), file.passing.end());
    all.undecided.insert(all.undecided.end(), file.undecided.begin(), file.undecided.end());
  }
  return all;
}

}  // namespace pqfeed
