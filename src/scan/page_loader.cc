#include "scan/page_loader.h"

#include <algorithm>

#include "base/units.h"

namespace pqfeed {
namespace {

constexpr uint64_t kLongRow = kKiB;
/// Enough for nearly every header, and for the levels of a long row behind it.
constexpr uint64_t kHeaderBytes = kKiB;
constexpr uint64_t kMaxHeaderBytes = 16 * kMiB;
/// A chunk this small is read at once.
constexpr uint64_t kSmallChunk = 128 * kKiB;

PageRules RulesOf(const ScanState& scan, const Chunk& chunk, const Field& field, const Leaf& leaf) {
  return {.type = leaf.type,
          .nesting = leaf.nesting,
          .lengths = field.lengths,
          .delivered = field.npy ? DType::kBinary : field.column.dtype,
          .codec = chunk.codec,
          .always_compressed = chunk.always_compressed,
          .verify_checksums = scan.verify_checksums};
}

Charge ChargeTo(LoadedPage& page, const std::shared_ptr<MemoryBudget>& budget) {
  return [&page, &budget](uint64_t bytes) {
    if (page.tables.bytes() == 0) {
      page.tables = Reservation(budget);
    }
    page.tables.Resize(page.tables.bytes() + bytes);
  };
}

}  // namespace

PageLoader::PageLoader(ScanState& scan, const ScanState::Limits& limits, ByteSource& source,
                       size_t group, size_t field, Access access, size_t runs)
    : scan_(scan),
      limits_(limits),
      source_(source),
      chunk_(scan.catalog.chunk(group, field)),
      group_(scan.catalog.groups()[group]),
      field_(scan.catalog.fields()[field]),
      rules_(RulesOf(scan, chunk_, field_, scan.catalog.leaf(group_.file, field))),
      has_strip_(scan.strip_places[field].stride > 0),
      access_(access),
      runs_(runs),
      long_rows_(chunk_.uncompressed_bytes / kLongRow >= group_.rows) {}

ByteRange PageLoader::HeaderRange(ByteRange within) const {
  const StorageCosts& costs = source_.costs();
  uint64_t size = std::max(kHeaderBytes, costs.cached ? 0 : 4 * kKiB);
  if (chunk_.bytes <= std::max(kSmallChunk, 2 * costs.gap_bytes) && within.begin == chunk_.offset) {
    size = chunk_.bytes;
  }
  return {within.begin, std::min(within.end, within.begin + size)};
}

PageHeader PageLoader::ReadHeader(ByteRange within) {
  if (const auto header = ParsePageHeader(source_.AtHand(within.begin).bytes)) {
    return *header;
  }
  for (ByteRange range = HeaderRange(within);;) {
    if (const auto header = ParsePageHeader(source_.View(range).bytes)) {
      return *header;
    }
    if (range.end == within.end || range.size() >= kMaxHeaderBytes) {
      Corrupt("damaged page header: it does not end within ", range.size(), " bytes");
    }
    range.end = std::min(within.end, range.begin + std::min(8 * range.size(), kMaxHeaderBytes));
  }
}

bool PageLoader::ReadsInParts(const PageHeader& header) const {
  if (!rules_.IsAddressable(header) || !rules_.HasPlainNumbers(header)) {
    return false;
  }
  if (access_ == Access::kSequential) {
    return chunk_.bytes > kSmallChunk;
  }
  return long_rows_ ||
         (!limits_.everything_fits && runs_ * source_.costs().gap_bytes < header.stored_bytes);
}

bool PageLoader::ReadsAgain(const PageHeader& header) const {
  // Under a shuffle, reading a long row's part again is cheaper than keeping the others'.
  return ReadsInParts(header) ||
         (access_ == Access::kRandom && long_rows_ && rules_.IsAddressable(header));
}

bool PageLoader::RereadsDictionary(uint64_t bytes) const {
  return access_ == Access::kRandom && long_rows_ && source_.costs().cached && !scan_.keeps_pages &&
         !chunk_.compressed() && bytes > kSmallChunk &&
         IsStoredAsDelivered(rules_.type, rules_.delivered);
}

SharedBytes PageLoader::LoadBody(ByteRange range, const PageHeader& header, bool to_keep,
                                 LoadedPage& page) {
  if (header.total_bytes() != range.size()) {
    Corrupt("damaged page header: it does not describe a page of ", range.size(), " bytes");
  }
  range.begin += header.header_bytes;
  if (!rules_.IsCompressed(header)) {
    SharedBytes stored = to_keep ? source_.ViewToKeep(range) : source_.View(range);
    CheckStoredBody(rules_, header, stored.bytes);
    return stored;
  }
  SharedBytes stored = source_.ViewOnce(range);
  CheckStoredBody(rules_, header, stored.bytes);
  // A page that is kept for long must be a copy in any case.
  if (access_ == Access::kSequential && !scan_.keeps_pages) {
    page.split = SplitStoredBody(rules_, header, stored.bytes, ChargeTo(page, scan_.budget));
    if (page.split) {
      return stored;
    }
  }
  const auto body = std::make_shared<BufferPool::Lease>(scan_.pool.Take(header.uncompressed_bytes));
  DecompressBody(rules_, header, stored.bytes, body->span());
  return {body->span(), body};
}

SharedBytes PageLoader::LoadLevels(ByteRange range, const PageHeader& header) {
  CheckStoredBody(rules_, header, {});
  const uint64_t body = range.begin + header.header_bytes;
  SharedBytes start = source_.AtHand(body);
  start.bytes = start.bytes.first(std::min<uint64_t>(start.bytes.size(), header.stored_bytes));
  for (uint64_t needed = 0;
       (needed = FindValues(rules_.nesting, header, start.bytes)) > start.bytes.size();) {
    start = source_.View({body, std::min(range.end, body + needed + kHeaderBytes / 2)});
  }
  return start;
}

Route PageLoader::RouteOf(const PageHeader& header, const LoadedPage& page) const {
  if (rules_.IsCompressed(header)) {
    return Route::kCompressed;
  }
  if (header.uses_dictionary()) {
    return Route::kDictionary;
  }
  if (header.encoding == Encoding::kByteStreamSplit) {
    return Route::kStreamSplit;
  }
  if (header.encoding != Encoding::kPlain && header.encoding != Encoding::kRle) {
    return Route::kDelta;
  }
  if (rules_.delivered == DType::kString || rules_.delivered == DType::kBinary) {
    return Route::kByteArrays;
  }
  if (!IsStoredAsDelivered(rules_.type, rules_.delivered)) {
    const bool narrow =
        rules_.type.physical == PhysicalType::kInt32 && ByteWidth(rules_.delivered) < 4;
    return narrow ? Route::kWidened : Route::kConverted;
  }
  if (!page.data.rows.regular()) {
    return Route::kIrregular;
  }
  if (rules_.IsChecked(header)) {
    return Route::kChecksum;
  }
  return KeepsForLong() && page.body ? Route::kShortRows : Route::kInPlace;
}

std::shared_ptr<LoadedPage> PageLoader::LoadData(const PagePlace& place, bool read_whole) {
  const PageHeader& header = *place.header;
  if (!header.is_data() || header.total_bytes() != place.range.size()) {
    Corrupt("damaged page header: this is not a data page of ", place.range.size(), " bytes");
  }
  auto page = std::make_shared<LoadedPage>();
  const SharedBytes body =
      ReadsInParts(header) ? LoadLevels(place.range, header)
                           : LoadBody(place.range, header, KeepsForLong() && !expanding_, *page);
  const uint64_t next_row = place.first_row + (place.continues ? 1 : 0);
  const PageStart start{place.carry, group_.first_row + next_row, place.end_row - next_row};
  // A .npy file is decoded on its own.
  page->data =
      OpenDataPage(rules_, header, page->split ? page->split->levels : body.bytes, start,
                   read_whole && !field_.npy, ChargeTo(*page, scan_.budget), page->split_values());
  page->encoding = rules_.nesting.outline     ? Encoding::kPlain
                   : header.uses_dictionary() ? Encoding::kRleDictionary
                                              : header.encoding;
  if (!ReadsAgain(header)) {
    page->body = body;
  }
  page->route = RouteOf(header, *page);
  page->rows_left = static_cast<int64_t>(scan_.catalog.CountLive(
      group_, place.first_row,
      place.first_row + std::min<uint64_t>(page->data.rows.rows, group_.rows - place.first_row)));
  return page;
}

std::shared_ptr<LoadedPage> PageLoader::LoadDictionary(ByteRange range) {
  if (range.size() == 0) {
    Corrupt("the page needs a dictionary, but the chunk has none");
  }
  const PageHeader header = ReadHeader(range);
  if (header.type != PageType::kDictionary) {
    Corrupt("damaged page header: this is not a dictionary page");
  }
  if (header.encoding != Encoding::kPlain && header.encoding != Encoding::kPlainDictionary) {
    Fail(ErrorKind::kUnsupported, "a dictionary cannot be stored in ", Name(header.encoding));
  }
  auto page = std::make_shared<LoadedPage>();
  const bool to_keep = access_ == Access::kRandom && !RereadsDictionary(range.size());
  page->body = LoadBody(range, header, to_keep, *page);
  const Charge charge = ChargeTo(*page, scan_.budget);
  page->dictionary = page->split
                         ? std::make_unique<Dictionary>(page->split->values, header.entries, charge)
                         : std::make_unique<Dictionary>(rules_.type, rules_.delivered,
                                                        page->body->bytes, header.entries, charge);
  return page;
}

bool PageLoader::MayExpand() const {
  return KeepsForLong() && limits_.everything_fits && rules_.nesting.depth() == 0 && has_strip_;
}

}  // namespace pqfeed
