#include "decode/page_decoder.h"

#include <algorithm>

#include "base/fail.h"
#include "base/units.h"
#include "plan/estimate.h"

namespace pqfeed {
namespace {

constexpr uint64_t kLongRow = kKiB;
/// Enough for nearly every header, and for the levels of a long row behind it.
constexpr uint64_t kHeaderBytes = kKiB;
/// A chunk this small is read at once.
constexpr uint64_t kSmallChunk = 128 * kKiB;

}  // namespace

PageDecoder::PageDecoder(const ChunkOfGroup& of, const Reading& reading, ChunkInput& input,
                         size_t runs)
    : of_(of),
      reading_(reading),
      input_(input),
      rules_{.type = of.leaf.type,
             .nesting = of.leaf.nesting,
             .lengths = of.field.lengths,
             .delivered = of.field.npy ? DType::kBinary : of.field.column.dtype,
             .codec = of.chunk.codec,
             .always_compressed = of.chunk.always_compressed,
             .verify_checksums = reading.verify_checksums},
      runs_(runs),
      long_rows_(of.chunk.uncompressed_bytes / kLongRow >= of.group.rows) {}

Charge PageDecoder::ChargeTo(LoadedPage& page) {
  return [this, &page](uint64_t bytes) {
    input_.ChargePage(bytes);
    page.table_bytes += bytes;
  };
}

ByteRange PageDecoder::HeaderRange(ByteRange within) const {
  const StorageCosts& costs = reading_.costs;
  uint64_t size = std::max(kHeaderBytes, costs.cached ? 0 : 4 * kKiB);
  if (of_.chunk.bytes <= std::max(kSmallChunk, 2 * costs.gap_bytes) &&
      within.begin == of_.chunk.offset) {
    size = of_.chunk.bytes;
  }
  return {within.begin, std::min(within.end, within.begin + size)};
}

std::optional<PageHeader> PageDecoder::ReadHeader(ByteRange within) {
  return ReadPageHeader(input_, within, HeaderRange(within).size());
}

bool PageDecoder::ReadsInParts(const PageHeader& header) const {
  if (!header.is_data() || !rules_.IsAddressable(header) || !rules_.HasPlainNumbers(header)) {
    return false;
  }
  if (reading_.forwards) {
    return !reading_.keeps_pages && of_.chunk.bytes > kSmallChunk;
  }
  return long_rows_ ||
         (!reading_.pages_fit && runs_ * reading_.costs.gap_bytes < header.stored_bytes);
}

bool PageDecoder::ReadsAgain(const PageHeader& header) const {
  // Under a shuffle, reading a long row's part again is cheaper than keeping the others'.
  return ReadsInParts(header) || (!reading_.forwards && long_rows_ && rules_.IsAddressable(header));
}

bool PageDecoder::RereadsDictionary(uint64_t bytes) const {
  return !reading_.forwards && long_rows_ && reading_.costs.cached && !reading_.keeps_pages &&
         !of_.chunk.compressed() && bytes > kSmallChunk &&
         IsStoredAsDelivered(rules_.type, rules_.delivered);
}

uint64_t PageDecoder::BytesToLoad(const PageHeader& header) const {
  const uint64_t body = header.uncompressed_bytes;
  return PageTableBytes(of_.chunk, of_.field.column, of_.group.rows, header.entries, body) +
         (ReadsInParts(header) ? 0 : (header.stored_bytes + body) / 8 * 11);
}

RowCount PageDecoder::Count(const Nesting& nesting, const PageHeader& header, Bytes start) {
  std::array<std::vector<std::byte>, 2> converted;
  const Levels levels = LevelsOf(nesting, header, start, converted,
                                 [&](uint64_t bytes) { input_.ChargePage(bytes); });
  return CountRows(levels.repetition, nesting.depth(), header.entries);
}

std::optional<RowCount> PageDecoder::CountRowsAtStart(const PagePlace& place) {
  Nesting repetitions = rules_.nesting;
  repetitions.max_definition = 0;
  const uint64_t least_read = rules_.IsCompressed(*place.header) ? 32 * kKiB : kHeaderBytes;
  PageStartReader reader(input_, place.range.begin, *place.header, rules_.codec,
                         rules_.always_compressed, least_read);
  const std::optional<Bytes> start = reader.UpToValues(repetitions);
  return start ? std::optional(Count(repetitions, *place.header, *start)) : std::nullopt;
}

RowCount PageDecoder::CountRowsIn(const PagePlace& place, const LoadedPage& page) {
  return Count(rules_.nesting, *place.header, page.split ? page.split->levels : page.body->bytes);
}

std::shared_ptr<LoadedPage> PageDecoder::LoadWhole(ByteRange range, const PageHeader& header,
                                                   bool own) {
  range.begin += header.header_bytes;
  if (!input_.Have(range)) {
    return nullptr;
  }
  input_.CountLoad(range.size());
  auto page = std::make_shared<LoadedPage>();
  const bool compressed = rules_.IsCompressed(header);
  if (own && !compressed) {
    const SharedMemory copy = input_.Allocate(range.size());
    input_.Copy(range, copy.bytes.data());
    page->body = copy;
  } else {
    page->body = input_.View(range);
  }
  const Bytes stored = page->body->bytes;
  CheckStoredBody(rules_, header, stored);
  if (compressed && !own && reading_.drops_pages()) {
    page->split = SplitStoredBody(rules_, header, stored, ChargeTo(*page));
  }
  if (compressed && !page->split) {
    const SharedMemory body = input_.Allocate(header.uncompressed_bytes);
    DecompressBody(rules_, header, stored, body.bytes);
    page->body = body;
  }
  page->owns_body = compressed ? !page->split : own;
  return page;
}

std::shared_ptr<LoadedPage> PageDecoder::LoadBody(const PagePlace& place) {
  const PageHeader& header = *place.header;
  if (!header.is_data() || header.total_bytes() != place.range.size()) {
    Corrupt("damaged page header: this is not a data page of ", place.range.size(), " bytes");
  }
  if (!ReadsInParts(header)) {
    return LoadWhole(place.range, header, !ReadsAgain(header) && !reading_.drops_pages());
  }
  CheckStoredBody(rules_, header, {});
  PageStartReader reader(input_, place.range.begin, header, rules_.codec, rules_.always_compressed,
                         kHeaderBytes / 2);
  if (!reader.UpToValues(rules_.nesting)) {
    return nullptr;
  }
  input_.CountLoad(reader.body().bytes.size());
  auto page = std::make_shared<LoadedPage>();
  page->body = reader.body();
  return page;
}

Decoding PageDecoder::DecodingOf(const PageHeader& header, const LoadedPage& page) const {
  if (rules_.IsCompressed(header)) {
    return Decoding::kCompressed;
  }
  if (header.uses_dictionary()) {
    return Decoding::kDictionary;
  }
  if (header.encoding == Encoding::kByteStreamSplit) {
    return Decoding::kStreamSplit;
  }
  if (header.encoding != Encoding::kPlain && header.encoding != Encoding::kRle) {
    return Decoding::kDelta;
  }
  if (rules_.delivered == DType::kString || rules_.delivered == DType::kBinary) {
    return Decoding::kByteArrays;
  }
  if (!IsStoredAsDelivered(rules_.type, rules_.delivered)) {
    const bool narrow =
        rules_.type.physical == PhysicalType::kInt32 && ByteWidth(rules_.delivered) < 4;
    return narrow ? Decoding::kWidened : Decoding::kConverted;
  }
  if (!page.data.rows.regular()) {
    return Decoding::kIrregular;
  }
  if (rules_.IsChecked(header)) {
    return Decoding::kChecksum;
  }
  return KeepsForLong() && !ReadsAgain(header) ? Decoding::kShortRows : Decoding::kInPlace;
}

void PageDecoder::Open(const PagePlace& place, bool read_whole, LoadedPage& page) {
  const PageHeader& header = *place.header;
  const uint64_t next_row = place.first_row + (place.continues ? 1 : 0);
  const PageStart start{place.carry, of_.group.first_row + next_row, place.end_row - next_row};
  // A .npy file is decoded on its own.
  page.data =
      OpenDataPage(rules_, header, page.split ? page.split->levels : page.body->bytes, start,
                   read_whole && !of_.field.npy, ChargeTo(page), page.split_values());
  page.encoding = rules_.nesting.outline     ? Encoding::kPlain
                  : header.uses_dictionary() ? Encoding::kRleDictionary
                                             : header.encoding;
  page.decoding = DecodingOf(header, page);
  const PageRows& rows = page.data.rows;
  if (rows.rows != place.end_row - place.first_row || (rows.continued > 0) != place.continues ||
      (place.unconfirmed && !of_.field.lengths.empty() && rows.carry != 0)) {
    Corrupt("the page holds ", rows.rows, " rows where ", place.end_row - place.first_row,
            " are expected");
  }
}

std::shared_ptr<LoadedPage> PageDecoder::LoadDictionary(ByteRange range, const PageHeader& header) {
  if (header.type != PageType::kDictionary) {
    Corrupt("damaged page header: this is not a dictionary page");
  }
  if (header.total_bytes() != range.size()) {
    Corrupt("damaged page header: it does not describe a page of ", range.size(), " bytes");
  }
  if (header.encoding != Encoding::kPlain && header.encoding != Encoding::kPlainDictionary) {
    Fail(ErrorKind::kUnsupported, "a dictionary cannot be stored in ", Name(header.encoding));
  }
  // A window points at strings that repeat, in place of copying each.
  const bool repeats = of_.field.column.is_bytes() && header.entries <= of_.chunk.entries / 2;
  std::shared_ptr<LoadedPage> page = LoadWhole(
      range, header, repeats || (!reading_.drops_pages() && !RereadsDictionary(range.size())));
  if (page) {
    const Charge charge = ChargeTo(*page);
    page->dictionary =
        page->split ? std::make_unique<Dictionary>(page->split->values, header.entries, charge)
                    : std::make_unique<Dictionary>(rules_.type, rules_.delivered, page->body->bytes,
                                                   header.entries, charge);
  }
  return page;
}

}  // namespace pqfeed
