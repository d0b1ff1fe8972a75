#include "format/page_reader.h"

#include <algorithm>

#include "base/fail.h"
#include "base/units.h"

namespace pqfeed {

std::optional<PageHeader> ReadPageHeader(PageBytes& bytes, ByteRange within, uint64_t first_read) {
  constexpr uint64_t kLongestHeader = 16 * kMiB;
  if (const auto header = ParsePageHeader(bytes.AtHand(within.begin))) {
    return header;
  }
  for (uint64_t size = first_read;; size = std::min(8 * size, kLongestHeader)) {
    const ByteRange range{within.begin, std::min(within.end, within.begin + size)};
    if (!bytes.Have(range)) {
      return std::nullopt;
    }
    if (const auto header = ParsePageHeader(bytes.View(range).bytes)) {
      return header;
    }
    if (range.end == within.end || size >= kLongestHeader) {
      Corrupt("damaged page header: it does not end within ", range.size(), " bytes");
    }
  }
}

PageStartReader::PageStartReader(PageBytes& bytes, uint64_t offset, const PageHeader& header,
                                 Codec codec, bool always_compressed, uint64_t least_read)
    : bytes_(bytes),
      begin_(offset + header.header_bytes),
      header_(header),
      codec_(codec),
      compressed_(codec != Codec::kNone && (header.compressed || always_compressed)),
      least_read_(least_read) {}

std::optional<Bytes> PageStartReader::Body(uint64_t size) {
  const uint64_t stored = header_.stored_bytes;
  const uint64_t plain =
      compressed_ ? uint64_t{header_.repetition_bytes} + header_.definition_bytes : stored;
  if (plain > stored || size > (compressed_ ? header_.uncompressed_bytes : plain)) {
    Corrupt("the page is too short for its levels and values");
  }
  if (size <= body_.bytes.size()) {
    return body_.bytes;
  }
  const auto view = [&](uint64_t least) -> std::optional<SharedBytes> {
    const uint64_t at_hand = bytes_.AtHand(begin_).size();
    const ByteRange range{
        begin_, begin_ + std::min(stored, at_hand >= least ? at_hand : least + least_read_)};
    return bytes_.Have(range) ? std::optional(bytes_.View(range)) : std::nullopt;
  };
  if (size <= plain) {
    const std::optional<SharedBytes> start = view(size);
    if (!start) {
      return std::nullopt;
    }
    body_ = start->Part(0, std::min<uint64_t>(start->bytes.size(), plain));
    return body_.bytes;
  }
  CheckExpansion(codec_, stored - plain, header_.uncompressed_bytes - plain);
  // Growing by doubles keeps the work of many calls linear.
  size = std::min<uint64_t>(header_.uncompressed_bytes,
                            std::max({size, 2 * body_.bytes.size(), plain + least_read_ / 4}));
  body_ = {};
  const SharedMemory out = bytes_.Allocate(size);
  for (uint64_t least = plain + (size - plain) / 4 + 1;;) {
    const std::optional<SharedBytes> start = view(least);
    if (!start) {
      return std::nullopt;
    }
    if (DecompressStart(codec_, start->bytes.subspan(plain), out.bytes.subspan(plain))) {
      CopyBytes(start->bytes.first(plain), out.bytes.data());
      body_ = out;
      return body_.bytes;
    }
    if (start->bytes.size() == stored) {
      Corrupt("the page holds fewer bytes than it claims");
    }
    least = 4 * start->bytes.size() + 1;
  }
}

std::optional<Bytes> PageStartReader::UpToValues(const Nesting& nesting) {
  std::optional<Bytes> start = body_.bytes;
  for (uint64_t end = 0; start && (end = FindValues(nesting, header_, *start)) > start->size();) {
    start = Body(end);
  }
  return start;
}

}  // namespace pqfeed
