// Reader::Select: the rows that pass a filter.

#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "catalog/filter_fields.h"
#include "catalog/table_plan.h"
#include "engine/paged_reader.h"
#include "engine/pruning.h"
#include "io/disk_cache/disk_cache.h"
#include "io/host_cache.h"
#include "io/local/private_files.h"
#include "pqfeed/loader.h"
#include "pqfeed/version.h"

namespace pqfeed {
namespace {

/// Gives the parts of ascending ranges that lie in one part of the rows after another.
class RangeWalk {
 public:
  explicit RangeWalk(std::span<const IdRange> ranges) : ranges_(ranges) {}

  /// Sets the bits of a RowSelection::Marker's words. `next_bits(count)` gives up to 64 of them.
  template <typename NextBits>
  void Mark(uint64_t first, std::span<uint64_t> words, const NextBits& next_bits) {
    const uint64_t limit = first + 64 * words.size();
    for (; !ranges_.empty() && ranges_[0].begin < limit; ranges_ = ranges_.subspan(1)) {
      const uint64_t end = std::min(ranges_[0].end, limit);
      for (uint64_t row = std::max(ranges_[0].begin, first); row < end;) {
        const uint64_t count = std::min(end - row, 64 - row % 64);
        words[(row - first) / 64] |= next_bits(count) << row % 64;
        row += count;
      }
      if (ranges_[0].end > limit) {
        return;
      }
    }
  }
  void MarkAll(uint64_t first, std::span<uint64_t> words) {
    Mark(first, words, [](uint64_t count) { return ~uint64_t{0} >> (64 - count); });
  }

 private:
  std::span<const IdRange> ranges_;
};

/// Reads the undecided rows of a filter's fields, and tells which pass.
class FilterScan {
 public:
  FilterScan(const std::shared_ptr<Reader>& reader, size_t columns, std::span<const IdRange> ids)
      : columns_(columns), loader_(reader, OptionsFor(reader->dataset(), ids)) {
    loader_.StartEpoch(1);
  }

  uint64_t NextBits(uint64_t count) {
    while (passes_.size() - used_ < count) {
      Fetch();
    }
    uint64_t bits = 0;
    uint64_t row = 0;
    for (; row + 8 <= count; row += 8) {
      // The product has the lowest bit of each byte in its highest byte.
      bits |= (LoadUnaligned<uint64_t>(&passes_[used_ + row]) * 0x0102'0408'1020'4080) >> 56 << row;
    }
    for (; row < count; ++row) {
      bits |= static_cast<uint64_t>(passes_[used_ + row]) << row;
    }
    used_ += count;
    return bits;
  }

 private:
  static LoaderOptions OptionsFor(const DatasetInfo& dataset, std::span<const IdRange> ids) {
    RangeWalk walk(ids);
    return {.batch_size = std::max<size_t>(256 * kKiB / dataset.columns.size(), 1024),
            .selection = std::make_shared<RowSelection>(
                dataset.rows,
                [&](uint64_t first, std::span<uint64_t> words) { walk.MarkAll(first, words); })};
  }

  void Fetch() {
    const std::shared_ptr<const Batch> batch = loader_.Next();
    const size_t rows = batch->rows();
    passes_.erase(passes_.begin(),
                  passes_.begin() + static_cast<ptrdiff_t>(std::exchange(used_, 0)));
    passes_.resize(passes_.size() + rows);
    std::byte* const passes = &passes_[passes_.size() - rows];
    for (size_t first = 0; first < batch->columns().size(); first += columns_) {
      terms_.assign(rows, std::byte{0xff});
      std::byte* const terms = terms_.data();
      for (size_t field = first; field < first + columns_; ++field) {
        std::transform(terms, terms + rows, batch->column(field).values.data(), terms,
                       std::bit_and());
      }
      for (size_t row = 0; row < rows; ++row) {
        passes[row] |= terms[row] != std::byte{0} ? std::byte{1} : std::byte{0};
      }
    }
  }

  const size_t columns_;
  Loader loader_;
  /// 0 or 1 for each row.
  std::vector<std::byte> passes_;
  size_t used_ = 0;
  std::vector<std::byte> terms_;
};

std::string Evaluate(DatasetReader& all, const Filter& filter) {
  const MemoryBudget& shared = *all.budget();
  if (shared.used() > shared.limit() / 2) {
    all.DropCachedData();
  }
  const auto budget = std::make_shared<MemoryBudget>(
      std::max(shared.limit() - std::min(shared.limit(), shared.used()), shared.limit() / 2));
  const auto* const cache = dynamic_cast<const DiskCache*>(&all.catalog().store());
  const auto catalog = std::make_shared<Catalog>(
      cache != nullptr ? cache->ForOtherReads() : all.catalog().shared_store(), all.catalog(),
      all.options().dataset, filter, budget);
  const size_t columns = ColumnsOf(filter).size();
  const Pruned pruned = Prune(*catalog, columns);
  std::optional<FilterScan> scan;
  if (!pruned.undecided.empty()) {
    const ReaderOptions options{.verify_checksums = all.options().verify_checksums};
    scan.emplace(std::make_shared<PagedReader>(catalog, options, budget), columns,
                 pruned.undecided);
  }
  RangeWalk passing(pruned.passing);
  RangeWalk undecided(pruned.undecided);
  const auto mark = [&](uint64_t first, std::span<uint64_t> words) {
    passing.MarkAll(first, words);
    undecided.Mark(first, words, [&](uint64_t count) { return scan->NextBits(count); });
  };
  return RowSelection(all.dataset().rows, mark).Serialize();
}

/// All that a selection depends on, with each piece's length, so that no two keys are alike.
class SelectionKey {
 public:
  /// False if the file could change without its description doing so.
  bool AddFile(const FileInfo& file, uint64_t footer_hash) {
    Add(file.path);
    Add(Cat(file.size, " ", footer_hash, " ", file.etag));
    if (!file.etag.empty()) {
      return true;
    }
    struct stat status{};
    if (file.inode == 0 || stat(file.path.c_str(), &status) != 0 ||
        ModifiedNanoseconds(status) != file.mtime_ns || status.st_ino != file.inode) {
      return false;
    }
    // Unlike the time of modification, this cannot be set. Its clock ticks slowly, so a change just
    // after a recent one would go unseen.
    const int64_t changed_ns = status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
    Add(Cat(file.device, " ", file.inode, " ", changed_ns));
    return WallNanoseconds() - changed_ns >
           (status.st_ctim.tv_nsec == 0 ? 2'000'000'000 : 20'000'000);
  }

  /// Iceberg renames and drops columns without a new version. Deleted rows are in a file's hash.
  void AddTableColumn(const TablePlan::Column& column) {
    Add(Cat(static_cast<int>(column.dtype), " ", column.temporal, " ", column.uuid ? "uuid " : "",
            column.is_partition ? "partition " : "", column.path.size(), " ",
            column.field_ids.size(), " ", column.stored_names.size(), " ",
            column.constants.size()));
    Add(column.refusal);
    for (const PathStep& step : column.path) {
      Add(Cat(static_cast<int>(step.kind), " ", step.name));
    }
    for (const std::optional<int32_t>& id : column.field_ids) {
      Add(id ? Cat(*id) : "");
    }
    for (const std::string& name : column.stored_names) {
      Add(name);
    }
    for (const std::optional<std::string>& constant : column.constants) {
      Add(constant ? "=" + *constant : "");
    }
  }

  void AddCondition(const Condition& condition) {
    Add(condition.column);
    Add(Cat(static_cast<int>(condition.op), " ", condition.values.size()));
    for (const Literal& value : condition.values) {
      text_ += static_cast<char>(value.index());
      std::visit([&](const auto& held) { AddValue(held); }, value);
    }
  }

  void Add(std::string_view piece) { text_ += Cat(piece.size(), ":", piece); }
  const std::string& text() const { return text_; }

 private:
  template <typename Number>
  void AddValue(const Number& number) {
    text_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void AddValue(std::monostate /*null*/) {}
  void AddValue(const std::string& text) { Add(text); }
  void AddValue(const Decimal& decimal) { Add(decimal.text); }
  void AddValue(const Uuid& uuid) { Add(uuid.bytes); }
  void AddValue(const Temporal& time) {
    Add(Cat(static_cast<int>(time.kind), " ", time.seconds, " ", time.nanoseconds));
  }

  std::string text_ = Cat("selection 3 of ", Version());
};

}  // namespace

std::shared_ptr<const RowSelection> Reader::Select(const Filter& filter) {
  auto* const reader = dynamic_cast<DatasetReader*>(this);
  if (reader == nullptr) {
    Fail(ErrorKind::kUsage, "only a reader of files can be filtered");
  }
  SelectionKey key;
  bool can_share = true;
  const std::vector<FileInfo>& files = reader->catalog().handles().files();
  for (size_t file = 0; file < files.size(); ++file) {
    can_share &= key.AddFile(files[file], dataset().files[file].footer_hash);
  }
  const ReaderOptions& options = reader->options();
  if (const TablePlan* const table = options.dataset.table.get()) {
    key.Add(Cat("table of ", table->columns.size()));
    for (const TablePlan::Column& column : table->columns) {
      key.AddTableColumn(column);
    }
  }
  key.Add(reader->catalog().store().traits().endpoint);
  key.Add(options.verify_checksums ? "verified" : "");
  for (const std::vector<Condition>& term : filter) {
    key.Add(Cat("or ", term.size()));
    std::ranges::for_each(term, [&](const Condition& condition) { key.AddCondition(condition); });
  }
  const auto evaluate = [&] { return Evaluate(*reader, filter); };
  return std::make_shared<RowSelection>(can_share ? HostCache::Default().Get(key.text(), evaluate)
                                                  : evaluate());
}

}  // namespace pqfeed
