#include "decode/chunk_decoder.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "format/shape_mismatch.h"

namespace pqfeed {

/// Ends a claim, if nothing else does.
class ChunkDecoder::Claim {
 public:
  Claim(ChunkInput& input, uint32_t slot) : input_(&input), slot_(slot) {}
  ~Claim() { Publish(nullptr); }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  void Publish(const Page& page) {
    if (input_ != nullptr) {
      std::exchange(input_, nullptr)->Publish(slot_, page);
    }
  }
  /// Leaves it to the input to end.
  void Keep() { input_ = nullptr; }

 private:
  ChunkInput* input_;
  uint32_t slot_;
};

ChunkDecoder::ChunkDecoder(const ChunkOfGroup& of, const Reading& reading, bool read_through,
                           ChunkInput& input, const Output& output, const RowsLeft& rows)
    : of_(of),
      reading_(reading),
      read_through_(read_through),
      input_(input),
      output_(output),
      rows_(rows),
      pages_(of, reading, input, rows.runs.size()),
      page_offset_(of.chunk.offset) {
  for (const RowRun& run : rows.runs) {
    end_row_ = std::max(end_row_, run.end());
  }
}

template <typename Use>
auto ChunkDecoder::WithTable(const Use& use) {
  const auto give_back = [this](PageTable*) { input_.ReturnTable(); };
  const std::unique_ptr<PageTable, decltype(give_back)> table(&input_.BorrowTable(), give_back);
  return use(*table);
}

bool ChunkDecoder::Locate() {
  // A page that is opened must have the values that its header says. Only levels can hide a row.
  const bool opens_all =
      rows_.runs.size() == 1 && rows_.runs[0].first == 0 && of_.leaf.nesting.depth() == 0;
  const bool passes_over = !read_through_ && !opens_all;
  std::optional<Claim> walk;
  while (true) {
    size_t pages = 0;
    const PageTable::Need need = WithTable([&](PageTable& table) {
      pages = table.pages().size();
      return table.Next(end_row_, passes_over);
    });
    if (need.kind == PageTable::Need::Kind::kNothing) {
      return true;
    }
    if (!walk) {
      if (!input_.Find(ChunkInput::kWalk).claimed) {
        return false;
      }
      walk.emplace(input_, ChunkInput::kWalk);
      continue;
    }
    constexpr size_t kSmallestLocation = 7;
    input_.ChargeTable(need.kind == PageTable::Need::Kind::kIndex
                           ? need.range.size() / kSmallestLocation
                           : pages + 1);
    page_offset_ = need.kind == PageTable::Need::Kind::kIndex ? page_offset_ : need.range.begin;
    if (need.kind == PageTable::Need::Kind::kRows && WantsAllOf(need.page, passes_over)) {
      // Meanwhile others can count this page from its start, and go on to theirs.
      walk.reset();
      if (!LoadUncounted(need.page)) {
        return false;
      }
      continue;
    }
    input_.SetPassingOver(passes_over);
    const bool satisfied = Satisfy(need);
    if (!satisfied && passes_over && need.kind != PageTable::Need::Kind::kIndex) {
      ExpectLaterHeaders({need.range.begin, of_.chunk.end()});
      walk->Keep();  // all others need the whole table too
    }
    input_.SetPassingOver(false);
    if (!satisfied) {
      return false;
    }
    input_.Forget();
    opened_elsewhere_ &= need.kind != PageTable::Need::Kind::kRows;
  }
}

bool ChunkDecoder::Satisfy(const PageTable::Need& need) {
  if (need.kind == PageTable::Need::Kind::kIndex) {
    if (!input_.Have(need.range)) {
      return false;
    }
    const SharedBytes index = input_.View(need.range);
    WithTable([&](PageTable& table) { table.TakeIndex(index.bytes); });
  } else if (need.kind == PageTable::Need::Kind::kHeader) {
    const std::optional<PageHeader> header = pages_.ReadHeader(need.range);
    if (!header) {
      return false;
    }
    WithTable([&](PageTable& table) { table.TakeHeader(need.range.begin, *header); });
  } else {
    const std::optional<RowCount> rows = pages_.CountRowsAtStart(need.page);
    if (!rows) {
      return false;
    }
    WithTable([&](PageTable& table) { table.TakeRows(need.page, *rows); });
  }
  return true;
}

void ChunkDecoder::ExpectLaterHeaders(ByteRange rest) {
  constexpr size_t kPagesToJudgeBy = 3;
  const StorageCosts& costs = reading_.costs;
  uint64_t mean_page = UINT32_MAX;
  const std::vector<uint64_t> guesses = WithTable([&](const PageTable& table) {
    if (const auto& pages = table.pages(); !table.indexed() && pages.size() >= kPagesToJudgeBy) {
      mean_page = (pages.back().range.end - pages.front().range.begin) / pages.size();
    }
    return table.GuessHeaders(4 * costs.depth);
  });
  // Walks that are under way together share the wait for each round trip, but not the bytes.
  if (mean_page <= costs.gap_bytes ||
      (guesses.empty() &&
       mean_page * std::max<size_t>(input_.walks(), 1) < costs.round_trip_bytes)) {
    rest.end =
        std::min(rest.end, rest.begin + std::max(costs.read_ahead_bytes, costs.request_bytes));
    while (rest.size() > 0) {
      const uint64_t end = std::min(rest.end, RoundUp(rest.begin + 1, costs.request_bytes));
      rest.begin = input_.Expect({rest.begin, end}) ? end : rest.end;
    }
    return;
  }
  for (const uint64_t offset : guesses) {
    if (offset >= rest.end || !input_.Expect(pages_.HeaderRange({offset, rest.end}))) {
      return;
    }
  }
}

bool ChunkDecoder::WantsAllOf(const PagePlace& place, bool passes_over) const {
  const uint64_t likely_end =
      place.first_row + Share(of_.group.rows, place.header->entries, of_.chunk.entries);
  return !passes_over && !opened_elsewhere_ && rows_.runs[0].first <= likely_end &&
         !pages_.ReadsInParts(*place.header);
}

bool ChunkDecoder::LoadUncounted(const PagePlace& uncounted) {
  const uint32_t slot = ChunkInput::kFirstPage + uncounted.number;
  const ChunkInput::Found found = input_.Find(slot);
  opened_elsewhere_ = !found.claimed && !found.page;
  if (!found.claimed) {
    return true;
  }
  Claim claim(input_, slot);
  std::shared_ptr<LoadedPage> page =
      Reserve(pages_.BytesToLoad(*uncounted.header)) ? pages_.LoadBody(uncounted) : nullptr;
  if (!page) {
    return false;
  }
  const RowCount rows = pages_.CountRowsIn(uncounted, *page);
  const PagePlace place = WithTable([&](PageTable& table) {
    table.TakeRows(uncounted, rows);
    return table.pages()[uncounted.number];
  });
  pages_.Open(place, false, *page);
  claim.Publish(WithoutSpareBody(place, std::move(page)));
  return true;
}

bool ChunkDecoder::Reserve(uint64_t page_bytes) {
  return input_.Reserve(page_bytes + (dictionary_ ? dictionary_->bytes() : 0));
}

ChunkDecoder::Page ChunkDecoder::WithoutSpareBody(const PagePlace& place,
                                                  std::shared_ptr<LoadedPage> page) {
  if (pages_.ReadsAgain(*place.header)) {
    fresh_body_ = pages_.ReadsInParts(*place.header) ? std::nullopt : page->body;
    page->body.reset();
  }
  return page;
}

ChunkDecoder::Page ChunkDecoder::LoadPage(PagePlace& place, std::span<const RowRun> runs,
                                          bool only_use) {
  const uint32_t slot = ChunkInput::kFirstPage + place.number;
  fresh_body_.reset();
  const ChunkInput::Found found = input_.Find(slot);
  if (!found.claimed) {
    return found.page && Reserve(found.page->bytes()) ? found.page : nullptr;
  }
  Claim claim(input_, slot);
  const bool mostly_wanted = 2 * runs[0].rows > place.end_row - place.first_row;
  if (!place.header) {
    place.header = pages_.ReadHeader(place.range);
    if (!place.header) {
      if (mostly_wanted || of_.chunk.compressed() ||
          place.range.size() <= reading_.costs.gap_bytes) {
        input_.Expect(place.range);
      }
      return nullptr;
    }
    WithTable([&](PageTable& table) { table.SetHeader(place.number, *place.header); });
  }
  // The values then come with the levels, and not a round trip later.
  if (mostly_wanted && !reading_.forwards && pages_.ReadsInParts(*place.header) &&
      output_.writer != nullptr && output_.writer->pass() != Pass::kSizes &&
      !input_.Have(place.range)) {
    return nullptr;
  }
  // A page that nobody else wants need not be prepared for starting in its middle.
  only_use = only_use && !pages_.ReadsInParts(*place.header) &&
             (!place.header->uses_dictionary() || LoadDictionary());
  std::shared_ptr<LoadedPage> page =
      Reserve(pages_.BytesToLoad(*place.header)) ? pages_.LoadBody(place) : nullptr;
  if (!page) {
    return nullptr;
  }
  pages_.Open(place, only_use, *page);
  if (place.unconfirmed) {
    WithTable([&](PageTable& table) { table.Confirm(place.number); });
  }
  Page loaded = WithoutSpareBody(place, std::move(page));
  claim.Publish(only_use ? nullptr : loaded);
  return loaded;
}

bool ChunkDecoder::LoadDictionary() {
  if (dictionary_ || output_.visit != nullptr || of_.leaf.nesting.outline) {
    return true;
  }
  const ByteRange range = WithTable([](const PageTable& table) { return table.dictionary(); });
  if (range.size() == 0) {
    Corrupt("the page needs a dictionary, but the chunk has none");
  }
  const ChunkInput::Found found = input_.Find(ChunkInput::kDictionary);
  if (!found.claimed) {
    dictionary_ =
        found.page && input_.Reserve(page_bytes_ + found.page->bytes()) ? found.page : nullptr;
    return dictionary_ != nullptr;
  }
  Claim claim(input_, ChunkInput::kDictionary);
  const uint64_t data_offset = std::exchange(page_offset_, range.begin);
  if (pages_.RereadsDictionary(range.size())) {
    claim.Publish(nullptr);
  }
  if (input_.Have(range)) {
    const std::optional<PageHeader> header = pages_.ReadHeader(range);
    if (header && input_.Reserve(page_bytes_ + pages_.BytesToLoad(*header))) {
      dictionary_ = pages_.LoadDictionary(range, *header);
      claim.Publish(dictionary_);
    }
  }
  page_offset_ = data_offset;
  return dictionary_ != nullptr;
}

bool ChunkDecoder::IsWorthKeeping(const PagePlace& place, const LoadedPage& page) const {
  const auto wanted =
      static_cast<double>(std::min(reading_.rows_together, of_.group.rows)) * reading_.density;
  if (page.uses_dictionary()) {
    const double values_per_row =
        static_cast<double>(of_.chunk.entries) / static_cast<double>(of_.group.rows);
    return 2 * wanted * values_per_row >= dictionary_->dictionary->size();
  }
  return 2 * reading_.density >= 1 &&
         (reading_.rows_together >= of_.group.rows ||
          reading_.rows_together / 2 >= place.end_row - place.first_row);
}

bool ChunkDecoder::Write(const PagePlace& place, const LoadedPage& page,
                         std::span<const RowRun> runs) {
  ColumnWriter& out = *output_.writer;
  const PageRules& rules = pages_.rules();
  const std::optional<SharedBytes>& body = page.body ? page.body : fresh_body_;
  const PageToCopy from{.page = page,
                        .place = place,
                        .input = input_,
                        .body = body ? &*body : nullptr,
                        .dictionary = page.uses_dictionary() ? dictionary_.get() : nullptr,
                        .nested = rules.nesting.depth() > 0,
                        .stored_as_delivered = page.encoding == Encoding::kPlain &&
                                               IsStoredAsDelivered(rules.type, rules.delivered),
                        .worth_keeping = out.points_at_strings() && IsWorthKeeping(place, page),
                        .may_decode_whole = reading_.values_fit && !reading_.forwards,
                        .group_row = of_.group.first_row};
  if (!body && NeedsValues(from, out)) {
    // As far as CopyRuns reads over gaps, for the widest stored value and the narrowest delivered.
    constexpr uint64_t kLongestGap = 32 << 10;
    bool complete = true;
    ByteRange joined;
    for (const RowRun& run : runs) {
      const ByteRange range = ValueRangeOf(from, of_.field, run);
      if (range.size() > 0 && (joined.size() == 0 || range.begin > joined.end + kLongestGap)) {
        complete &= input_.Have(std::exchange(joined, range));
      }
      joined.end = std::max(joined.end, range.end);
    }
    if (!input_.Have(joined) || !complete) {
      return false;
    }
  }
  const uint64_t bytes = CopyRuns(from, runs, out);
  output_.decodings->Add(page.decoding, out.pass() == Pass::kSizes ? 0 : bytes);
  return true;
}

ChunkDecoder::Page ChunkDecoder::DecodePage(PagePlace& place, std::span<const RowRun> runs,
                                            std::optional<uint64_t> carry) {
  page_offset_ = place.range.begin;
  const bool last_use = reading_.drops_pages() && output_.writer != nullptr &&
                        output_.writer->pass() != Pass::kSizes &&
                        runs[0].first <= place.first_row && place.end_row <= runs[0].end();
  page_bytes_ = 0;
  Page page = LoadPage(place, runs, last_use && !output_.writer->points_at_strings());
  if (!page) {
    if (place.header && place.header->uses_dictionary() && of_.chunk.dictionary_bytes > 0) {
      LoadDictionary();
    }
    return nullptr;
  }
  if (carry && of_.field.lengths.empty() && page->data.rows.continued > *carry) {
    Corrupt("a value continues a list that has not begun");
  }
  page_bytes_ = page->bytes();
  const bool has_rows = runs.back().end() > place.first_row;
  if (has_rows && ((page->uses_dictionary() && !LoadDictionary()) ||
                   (output_.writer != nullptr && !Write(place, *page, runs)))) {
    return nullptr;
  }
  if (has_rows && output_.visit != nullptr) {
    (*output_.visit)(place, *page);
  }
  if (last_use) {
    input_.Drop(ChunkInput::kFirstPage + place.number);
  }
  return page;
}

std::optional<PagePlace> ChunkDecoder::PageAfter(const PagePlace& place, const LoadedPage& page,
                                                 uint64_t end_row) {
  if (place.end_row > end_row) {
    return std::nullopt;
  }
  bool continues = false;
  std::optional<PagePlace> next =
      WithTable([&](const PageTable& table) -> std::optional<PagePlace> {
        if (place.number + 1 == table.pages().size()) {
          return std::nullopt;
        }
        const PagePlace& after = table.pages()[place.number + 1];
        continues = after.continues;
        // Whatever an index says, the last row goes on unless the next page is seen to begin
        // another.
        const bool doubtful = after.unconfirmed && table.counts_levels();
        return after.first_row < end_row || doubtful ? std::optional(after) : std::nullopt;
      });
  if (!of_.field.lengths.empty() && page.data.rows.carry != 0 && !continues) {
    throw ShapeMismatch(of_.group.first_row + place.end_row - 1);
  }
  return next;
}

void ChunkDecoder::ExpectRest(const PagePlace& place, const RowRun& run) {
  const uint64_t end = WithTable([&](const PageTable& table) {
    const PagePlace& last = *table.Find(run.end() - 1);
    return of_.chunk.compressed() || last.end_row == run.end() ? last.range.end : last.range.begin;
  });
  if (end > place.range.end) {
    input_.Expect({place.range.end, end});
  }
}

void ChunkDecoder::Decode(std::vector<RowsLeft>& left) {
  if (!Locate()) {
    left.push_back(rows_);
    return;
  }
  const size_t left_before = left.size();
  std::span<const RowRun> runs = rows_.runs;
  std::optional<PagePlace> place;
  std::optional<uint64_t> carry;
  if (rows_.page) {
    place = WithTable([&](const PageTable& table) { return table.pages()[*rows_.page]; });
    carry = rows_.carry;
  }
  while (!runs.empty()) {
    if (!place) {
      place = WithTable([&](const PageTable& table) { return *table.Find(runs[0].first); });
      carry.reset();
    }
    size_t count = 1;
    while (count < runs.size() && runs[count].first >= runs[count - 1].end() &&
           runs[count].first < place->end_row) {
      ++count;
    }
    const RowRun& last = runs[count - 1];
    if (const Page page = DecodePage(*place, runs.first(count), carry)) {
      carry = page->data.rows.carry;
      place = PageAfter(*place, *page, last.end());
    } else {
      left.push_back({runs.first(count), carry ? std::optional(place->number) : std::nullopt,
                      carry.value_or(0)});
      if (last.end() > place->end_row) {
        ExpectRest(*place, last);
      }
      place.reset();
    }
    runs = runs.subspan(place ? count - 1 : count);
  }
  if (dictionary_ && left.size() == left_before && reading_.drops_pages() &&
      rows_.runs[0].rows == of_.group.rows && output_.writer != nullptr &&
      output_.writer->pass() != Pass::kSizes) {
    input_.Drop(ChunkInput::kDictionary);
  }
}

void WriteConstants(const Leaf& leaf, std::span<const RowRun> runs,
                    const ChunkDecoder::Output& output) {
  for (const RowRun& run : runs.first(output.writer == nullptr ? 0 : runs.size())) {
    output.writer->SetRun(run.number);
    output.writer->PutConstant(run.batch_row, run.rows, leaf.constant);
    if (leaf.constant && output.writer->pass() != Pass::kSizes) {
      output.decodings->Add(Decoding::kPartition, run.rows * leaf.constant->size());
    }
  }
}

}  // namespace pqfeed
