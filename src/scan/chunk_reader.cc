#include "scan/chunk_reader.h"

#include <algorithm>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/clock.h"
#include "base/streaming_copy.h"
#include "base/wait_times.h"

namespace pqfeed {
namespace {

/// So many are worth waiting for, one after another, to spare each rank reading the whole chunk.
constexpr uint64_t kMostHeadersInTurn = 256;

bool BlamesTheFile(const Error& error) {
  return error.kind() == ErrorKind::kCorrupt || error.kind() == ErrorKind::kUnsupported;
}

}  // namespace

/// A page's values, from its body if that was kept, and otherwise from the file.
class ChunkReader::PageValues final : public ValueBytes {
 public:
  PageValues(ByteSource& source, const PagePlace& place, const LoadedPage& page)
      : source_(source), page_(page), offset_(place.range.end - page.data.values.size()) {}

  Bytes View(ByteRange range) override {
    if (page_.body) {
      return page_.body->bytes.subspan(page_.data.values.begin + range.begin, range.size());
    }
    fetched_ = source_.ViewOnce(InFile(range));
    return fetched_.bytes;
  }

  void Copy(ByteRange range, std::byte* out) override {
    if (page_.split) {
      page_.split->values.Copy(range, out);
    } else if (page_.body) {
      CopyToBatch(View(range), out);
    } else {
      source_.Copy(InFile(range).begin, {out, range.size()});
    }
  }

  std::span<std::byte> Scratch(size_t size) override {
    scratch_.reset();
    return scratch_.emplace(source_.pool().Take(size)).span();
  }

  ByteRange InFile(ByteRange range) const { return {offset_ + range.begin, offset_ + range.end}; }

 private:
  ByteSource& source_;
  const LoadedPage& page_;
  const uint64_t offset_;
  SharedBytes fetched_;
  std::optional<BufferPool::Lease> scratch_;
};

ChunkReader::ChunkReader(const Context& context, GroupTables& tables, size_t field,
                         std::span<const RowRun> runs)
    : scan_(context.scan),
      context_(context),
      tables_(tables),
      shared_(tables.chunks[field]),
      field_(field),
      runs_(runs),
      loader_(scan_, context.limits, context.source, runs[0].group, field, context.access,
              runs.size()),
      in_order_(context.access == Access::kSequential && tables.scans > 0),
      page_offset_(loader_.chunk().offset) {
  context.source.Use(loader_.group().file);
  context.source.Forget();
}

template <typename Work>
auto ChunkReader::Explaining(const Work& work) {
  try {
    try {
      return work();
    } catch (const Error& error) {
      // If it is the page that is at fault, walking the chunk finds that again.
      const std::lock_guard lock(shared_.mutex);
      if (!BlamesTheFile(error) ||
          (key_.value_or(shared_.key) == shared_.key && !shared_.table.indexed())) {
        throw;
      }
      if (shared_.table.indexed()) {
        shared_.table.DistrustIndex();
        shared_.key = scan_.NewKeys();
      }
    }
  } catch (const std::exception&) {
    scan_.catalog.Rethrow(&context_.source.file(), runs_[0].group, field_,
                          Cat(", page at byte ", page_offset_));
  }
  throw IndexContradicted();
}

template <typename Loading>
std::shared_ptr<LoadedPage> ChunkReader::Cached(uint64_t key, const Loading& load) {
  return scan_.pages.Get(key, [&] {
    const ScanState::Limits& limits = context_.limits;
    scan_.pages.Trim(context_.access == Access::kRandom ? limits.random_pages
                                                        : limits.sequential_pages);
    return load();
  });
}

std::unique_lock<std::mutex> ChunkReader::LockTable() {
  std::unique_lock lock(shared_.mutex);
  if (key_.value_or(shared_.key) != shared_.key) {
    throw IndexContradicted();
  }
  key_ = shared_.key;
  return lock;
}

void ChunkReader::ChargeTable(size_t pages) {
  const std::lock_guard lock(tables_.charge_mutex);
  if (pages > shared_.charged_pages) {
    const size_t more = std::max(pages - shared_.charged_pages, shared_.charged_pages);
    tables_.charge.Resize(tables_.charge.bytes() + more * sizeof(PagePlace));
    shared_.charged_pages += more;
  }
}

bool ChunkReader::Locate(uint64_t end_row, std::vector<ByteRange>* wanted) {
  while (true) {
    auto lock = LockTable();
    const PageTable::Need need = shared_.table.Next(end_row, in_order_);
    const size_t pages = shared_.table.pages().size();
    lock.unlock();
    if (need.kind == PageTable::Need::Kind::kNothing) {
      return true;
    }
    ThrowIfCancelled();
    if (need.kind == PageTable::Need::Kind::kIndex) {
      constexpr size_t kSmallestLocation = 7;
      ChargeTable(need.range.size() / kSmallestLocation);
    } else if (pages > 0) {
      ChargeTable(pages + 1);
    }
    if (!Satisfy(need, wanted)) {
      return false;
    }
  }
}

std::optional<ByteRange> ChunkReader::SmallPagesFrom(ByteRange within) {
  const StorageCosts& costs = context_.source.costs();
  const auto lock = LockTable();
  const std::vector<PagePlace>& pages = shared_.table.pages();
  if (costs.cached || shared_.table.indexed() || pages.empty()) {
    return std::nullopt;
  }
  const uint64_t mean_page = (pages.back().range.end - pages.front().range.begin) / pages.size();
  if (mean_page > costs.gap_bytes || loader_.chunk().bytes <= kMostHeadersInTurn * mean_page) {
    return std::nullopt;
  }
  const uint64_t end = RoundUp(loader_.HeaderRange(within).end, costs.request_bytes);
  return ByteRange{within.begin, std::min(within.end, end)};
}

bool ChunkReader::WantsHeaders(ByteRange within, std::vector<ByteRange>& wanted) {
  ByteSource& source = context_.source;
  const ByteRange header = loader_.HeaderRange(within);
  if (source.IsUnderWay(header)) {
    return false;
  }
  auto lock = LockTable();
  const std::vector<uint64_t> guesses = shared_.table.GuessHeaders(4 * source.costs().depth);
  const bool passes_pages = !in_order_ && !shared_.table.counts_levels();
  lock.unlock();
  // Passing over pages must not fetch, one after another, what is planned for much later.
  if (source.Has(header) && (guesses.empty() || !passes_pages)) {
    return false;
  }
  wanted.push_back(SmallPagesFrom(within).value_or(header));
  const uint64_t end = loader_.chunk().end();
  for (const uint64_t offset : guesses) {
    wanted.push_back(loader_.HeaderRange({std::min(offset, end), end}));
  }
  return true;
}

bool ChunkReader::Satisfy(const PageTable::Need& need, std::vector<ByteRange>* wanted) {
  ByteSource& source = context_.source;
  const auto lacks = [&](ByteRange range) {
    if (wanted == nullptr || source.Has(range)) {
      return false;
    }
    wanted->push_back(range);
    return true;
  };
  if (need.kind == PageTable::Need::Kind::kIndex) {
    if (lacks(need.range)) {
      return false;
    }
    const SharedBytes index = source.ViewOnce(need.range);
    const auto lock = LockTable();
    shared_.table.TakeIndex(index.bytes);
    return true;
  }
  page_offset_ = need.range.begin;
  if (need.kind == PageTable::Need::Kind::kHeader) {
    if (wanted != nullptr && WantsHeaders(need.range, *wanted)) {
      return false;
    }
    if (!source.Has(loader_.HeaderRange(need.range))) {
      if (const auto pages = SmallPagesFrom(need.range)) {
        source.View(*pages);
      }
    }
    const PageHeader header = loader_.ReadHeader(need.range);
    const auto lock = LockTable();
    shared_.table.TakeHeader(need.range.begin, header);
    return true;
  }
  if (!loader_.ReadsInParts(*need.page.header) && lacks(need.range)) {
    if (loader_.chunk().compressed()) {
      wanted->back().end = loader_.chunk().end();  // the later pages must be counted too
    }
    return false;
  }
  const auto page =
      Cached(*key_ + 1 + need.page.number, [&] { return loader_.LoadData(need.page, false); });
  const auto lock = LockTable();
  shared_.table.TakeLevels(need.page, page->data.rows);
  return true;
}

PagePlace ChunkReader::PageOf(uint64_t row) {
  Locate(row + 1);
  const auto lock = LockTable();
  return *shared_.table.Find(row);
}

std::optional<PagePlace> ChunkReader::PageAfter(const PagePlace& page, uint64_t end_row) {
  if (page.end_row > end_row) {
    return std::nullopt;
  }
  Locate(std::min(end_row, page.end_row + 1));
  const auto lock = LockTable();
  const std::vector<PagePlace>& pages = shared_.table.pages();
  if (page.number + 1 == pages.size()) {
    return std::nullopt;
  }
  const PagePlace& next = pages[page.number + 1];
  // Whatever an index says, the last row goes on unless the next page is seen to begin another.
  const bool doubtful = next.unconfirmed && shared_.table.counts_levels();
  return next.first_row < end_row || doubtful ? std::optional(next) : std::nullopt;
}

ByteRange ChunkReader::dictionary_range() {
  const auto lock = LockTable();
  return shared_.table.dictionary();
}

void ChunkReader::RequireHeader(PagePlace& place) {
  if (!place.header) {
    place.header = loader_.ReadHeader(place.range);
    const auto lock = LockTable();
    shared_.table.SetHeader(place.number, *place.header);
  }
}

std::shared_ptr<LoadedPage> ChunkReader::Open(PagePlace& place, bool whole) {
  RequireHeader(place);
  std::shared_ptr<LoadedPage> page = loader_.LoadData(place, whole);
  const PageRows& rows = page->data.rows;
  if (rows.rows != place.end_row - place.first_row || (rows.continued > 0) != place.continues ||
      (place.unconfirmed && !loader_.field().lengths.empty() && rows.carry != 0)) {
    Corrupt("the page holds ", rows.rows, " rows where ", place.end_row - place.first_row,
            " are expected");
  }
  if (place.unconfirmed) {
    const auto lock = LockTable();
    shared_.table.Confirm(place.number);
  }
  return page;
}

std::shared_ptr<LoadedPage> ChunkReader::Load(PagePlace& place, bool whole) {
  page_offset_ = place.range.begin;
  const uint64_t key = *key_ + 1 + place.number;
  if (whole && context_.access == Access::kSequential && !scan_.keeps_pages) {
    // Nobody else will want it.
    std::shared_ptr<LoadedPage> known = scan_.pages.Find(key);
    return known ? known : Open(place, true);
  }
  return Cached(key, [&] { return Open(place, false); });
}

void ChunkReader::RequireDictionary(const LoadedPage& page, bool only_user) {
  if (!page.uses_dictionary() || dictionary_) {
    return;
  }
  const ByteRange range = dictionary_range();
  const auto load = [&] { return loader_.LoadDictionary(range); };
  const uint64_t data_offset = page_offset_;
  page_offset_ = range.size() > 0 ? range.begin : page_offset_;
  if (only_user || loader_.RereadsDictionary(range.size())) {
    dictionary_ = loader_.chunk().compressed() ? scan_.pages.Find(*key_) : nullptr;
    dictionary_ = dictionary_ ? dictionary_ : load();
  } else {
    dictionary_ = Cached(*key_, load);
  }
  page_offset_ = data_offset;
}

PageToCopy ChunkReader::ToCopy(const PagePlace& place, const LoadedPage& page, PageValues& values) {
  const PageRules& rules = loader_.rules();
  page_offset_ = place.range.begin;
  RequireDictionary(page, context_.access == Access::kSequential && !scan_.keeps_pages &&
                              runs_[0].rows == loader_.group().rows);
  return {.page = page.data,
          .bytes = values,
          .dictionary = page.uses_dictionary() ? dictionary_->dictionary.get() : nullptr,
          .split = page.split_values(),
          .nested = rules.nesting.depth() > 0,
          .stored_as_delivered =
              page.encoding == Encoding::kPlain && IsStoredAsDelivered(rules.type, rules.delivered),
          .carry = loader_.field().lengths.empty() ? 0 : place.carry,
          .first_row = loader_.group().first_row + place.first_row};
}

void ChunkReader::DecodeAhead() {
  if (shared_.begun || shared_.ahead.exchange(true)) {
    return;
  }
  const uint64_t start = NowNanoseconds();
  const uint64_t storage_start = ThreadStorageNanoseconds();
  try {
    Explaining([&] {
      const uint64_t rows = loader_.group().rows;
      for (std::optional place = PageOf(0); place && !shared_.begun;
           place = PageAfter(*place, rows)) {
        ThrowIfCancelled();
        RequireDictionary(*Load(*place, false), false);
      }
    });
    context_.source.file().CheckUnchanged();
  } catch (...) {
    // They may have been made from bytes that were not the file's.
    std::unique_lock lock(shared_.mutex);
    const uint64_t first_key = shared_.key;
    const uint64_t last_key = first_key + 1 + shared_.table.pages().size();
    lock.unlock();
    for (uint64_t key = first_key; key <= last_key; ++key) {
      scan_.pages.Erase(key);
    }
  }
  const std::lock_guard lock(shared_.mutex);
  shared_.ahead = false;
  shared_.ahead_stopped.notify_all();
  shared_.ahead_storage_share = static_cast<float>(ThreadStorageNanoseconds() - storage_start) /
                                static_cast<float>(NowNanoseconds() - start + 1);
}

void ChunkReader::AwaitDecodeAhead() {
  if (!loader_.chunk().compressed()) {
    return;
  }
  if (!shared_.begun) {
    shared_.begun = true;
  }
  if (!shared_.ahead) {
    return;
  }
  const uint64_t start = NowNanoseconds();
  std::unique_lock lock(shared_.mutex);
  while (shared_.ahead) {
    WaitOrCancel(shared_.ahead_stopped, lock);
  }
  AddStorageWait(static_cast<uint64_t>(static_cast<float>(NowNanoseconds() - start) *
                                       shared_.ahead_storage_share));
}

bool ChunkReader::IsDueToExpand() {
  const auto lock = LockTable();
  if (!loader_.MayExpand() || shared_.unexpandable) {
    return false;
  }
  if (!shared_.expanded.expired()) {
    return true;
  }
  shared_.wanted_pages.resize(shared_.table.pages().size());
  const PagePlace* page = nullptr;
  for (const RowRun& run : runs_) {
    if (page == nullptr || run.first >= page->end_row) {
      page = shared_.table.Find(run.first);
      shared_.wanted_rows +=
          shared_.wanted_pages[page->number] ? 0 : page->end_row - page->first_row;
      shared_.wanted_pages[page->number] = true;
    }
  }
  return 2 * shared_.wanted_rows >= loader_.group().rows;
}

std::shared_ptr<LoadedPage> ChunkReader::Expand(const ColumnWriter& out) {
  auto whole = std::make_shared<LoadedPage>();
  whole->expanded = std::make_unique<ExpandedChunk>(
      scan_.StripOf(runs_[0].group, tables_, field_), scan_.strip_places[field_],
      loader_.group().rows, out.row_bytes(), scan_.budget);
  loader_.BeginExpanding();
  for (std::optional place = PageOf(0); place; place = PageAfter(*place, loader_.group().rows)) {
    ThrowIfCancelled();
    page_offset_ = place->range.begin;
    const uint64_t key = *key_ + 1 + place->number;
    std::shared_ptr<LoadedPage> page = scan_.pages.Find(key);
    page = page && page->body ? page : Open(*place, false);
    PageValues values(context_.source, *place, *page);
    whole->expanded->Add(ToCopy(*place, *page, values), page->route, out);
    scan_.pages.Erase(key);
  }
  scan_.pages.Erase(*key_);
  return whole;
}

std::shared_ptr<const ExpandedChunk> ChunkReader::Expanded(const ColumnWriter& out) {
  if (!loader_.MayExpand()) {
    return nullptr;
  }
  Locate(loader_.group().rows);
  if (!IsDueToExpand()) {
    return nullptr;
  }
  std::shared_ptr<LoadedPage> whole;
  try {
    whole = Cached(*key_ + kKeysPerChunk - 1, [&] { return Expand(out); });
  } catch (const Error& error) {
    // The fault may be the index's. If it is a page's, it is for that page's rows to meet.
    const auto lock = LockTable();
    if (!BlamesTheFile(error) || shared_.table.indexed()) {
      throw;
    }
    shared_.unexpandable = true;
    return nullptr;
  }
  std::shared_ptr<const ExpandedChunk> expanded(whole, whole->expanded.get());
  const auto lock = LockTable();
  shared_.expanded = expanded;
  shared_.wanted_pages.clear();
  shared_.wanted_rows = 0;
  return expanded;
}

void ChunkReader::Read(ColumnWriter& out, RouteTally& routes) {
  AwaitDecodeAhead();
  Explaining([&] {
    if (const auto expanded = Expanded(out)) {
      expanded->Gather(runs_, out, routes);
    } else {
      ReadPages(out, routes);
    }
  });
}

void ChunkReader::ReadPages(ColumnWriter& out, RouteTally& routes) {
  std::optional<PagePlace> place;
  std::shared_ptr<LoadedPage> page;
  const auto move_to = [&](const PagePlace& next, const RowRun& run) {
    ThrowIfCancelled();
    page.reset();
    place = next;
    page = Load(*place, run.first <= next.first_row && next.end_row <= run.end());
  };
  const bool sequential = context_.access == Access::kSequential;
  for (auto run = runs_.begin(); run != runs_.end(); ++run) {
    if (!place || run->first < place->first_row + (place->continues ? 1 : 0) ||
        run->first >= place->end_row || page->rows_left <= 0) {
      move_to(PageOf(run->first), *run);
    }
    for (uint64_t begin = std::max(run->first, place->first_row);;) {
      PageValues values(context_.source, *place, *page);
      const PageToCopy from = ToCopy(*place, *page, values);
      CopiedRuns copied =
          sequential && run + 1 != runs_.end()
              ? CopyCloseRuns(from, {run, runs_.end()}, begin, place->first_row, out)
              : CopiedRuns();
      const uint64_t end = std::min(run->end(), place->end_row);
      if (copied.rows == 0) {
        copied.next_row = end;
        copied.rows = end - std::min(begin, end);
        copied.bytes = copied.rows == 0
                           ? 0
                           : CopyRows(from, static_cast<uint32_t>(begin - place->first_row),
                                      static_cast<uint32_t>(end - place->first_row),
                                      run->batch_row + (begin - run->first), out);
      }
      if (const auto rows = static_cast<int64_t>(copied.rows); rows > 0) {
        routes.Add(page->route, copied.bytes);
        if (sequential && !scan_.keeps_pages && page->rows_left.fetch_sub(rows) <= rows) {
          scan_.pages.Erase(*key_ + 1 + place->number);
        }
      }
      run += static_cast<ptrdiff_t>(copied.next_run);
      begin = copied.next_row;
      if (begin >= std::min(run->end(), place->end_row)) {
        const std::optional<PagePlace> next = PageAfter(*place, run->end());
        if (!next) {
          break;
        }
        move_to(*next, *run);
        begin = std::max(run->first, place->first_row);
      }
    }
  }
}

bool ChunkReader::PreparePage(PagePlace& place, uint64_t begin, uint64_t end,
                              std::vector<ByteRange>& wanted) {
  ByteSource& source = context_.source;
  page_offset_ = place.range.begin;
  std::shared_ptr<LoadedPage> page = scan_.pages.Find(*key_ + 1 + place.number);
  if (!page) {
    const bool mostly_wanted = 2 * (end - begin) >= place.end_row - place.first_row ||
                               place.range.size() <= source.costs().gap_bytes;
    const ByteRange start = loader_.HeaderRange(place.range);
    if (!place.header && !source.Has(start)) {
      wanted.push_back(mostly_wanted || loader_.chunk().compressed() ? place.range : start);
      return false;
    }
    RequireHeader(place);
    if (mostly_wanted || !loader_.ReadsInParts(*place.header)) {
      wanted.push_back(place.range);
    } else if (source.Has(start)) {
      page = Load(place, false);
    } else {
      wanted.push_back(start);
      return false;
    }
  }
  if (page && !page->body && begin < end) {
    wanted.push_back(PageValues(source, place, *page)
                         .InFile(ValueRangeOfRows(page->data, loader_.field(), place.carry,
                                                  static_cast<uint32_t>(begin - place.first_row),
                                                  static_cast<uint32_t>(end - place.first_row))));
  }
  if (place.header && place.header->uses_dictionary() && !scan_.pages.Find(*key_)) {
    wanted.push_back(dictionary_range());
  }
  return true;
}

bool ChunkReader::Prepare(std::vector<ByteRange>& wanted) {
  return Explaining([&] {
    if (!Locate(loader_.group().rows, &wanted)) {
      return false;
    }
    const RowRun all_rows{.group = runs_[0].group, .rows = loader_.group().rows};
    bool complete = true;
    uint64_t whole_until = 0;
    for (const RowRun& run : IsDueToExpand() ? std::span(&all_rows, 1) : runs_) {
      if (run.end() < whole_until) {
        continue;
      }
      for (std::optional place = PageOf(run.first); place; place = PageAfter(*place, run.end())) {
        const uint64_t begin = std::max(run.first, place->first_row);
        complete &= PreparePage(*place, begin, std::min(run.end(), place->end_row), wanted);
        if (place->header && !loader_.ReadsAgain(*place->header)) {
          whole_until = place->end_row;
        }
      }
    }
    return complete;
  });
}

void ChunkReader::Survey(const std::function<void(const PagePlace&, const LoadedPage&)>& visit) {
  Explaining([&] {
    const uint64_t rows = loader_.group().rows;
    for (std::optional place = PageOf(0); place; place = PageAfter(*place, rows)) {
      const std::shared_ptr<LoadedPage> page = Open(*place, true);
      visit(*place, *page);
    }
  });
}

}  // namespace pqfeed
