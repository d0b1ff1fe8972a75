#include "dataset/npy_peek.h"

#include <arrow/util/compression.h>

#include <algorithm>
#include <vector>

#include "base/units.h"
#include "dataset/arrow_errors.h"
#include "pages/page_header.h"
#include "pages/snappy_blocks.h"

namespace pqfeed {
namespace {

/// Holds a page's header and at least one of Snappy's blocks.
constexpr uint64_t kPeekBytes = 128 * kKiB;
constexpr uint64_t kSmallestPeeked = 4 * kMiB;

std::vector<std::byte> DecompressStart(Bytes body, uint32_t uncompressed) {
  const size_t preamble = SnappyPreamble(uncompressed).size();
  const Bytes elements = body.subspan(std::min(preamble, body.size()));
  const SnappyPiece piece = FindSnappyPiece(elements, uncompressed);
  std::vector<std::byte> stream = SnappyPreamble(static_cast<uint32_t>(piece.uncompressed));
  stream.insert(stream.end(), elements.begin(), elements.begin() + piece.stored);
  std::vector<std::byte> start(piece.uncompressed);
  const auto codec = Unwrap(arrow::util::Codec::Create(arrow::Compression::SNAPPY));
  Unwrap(codec->Decompress(
      static_cast<int64_t>(stream.size()), reinterpret_cast<const uint8_t*>(stream.data()),
      static_cast<int64_t>(start.size()), reinterpret_cast<uint8_t*>(start.data())));
  return start;
}

std::optional<NpyArray> FirstNpy(Bytes page, bool snappy) {
  const std::optional<PageHeader> header = ParsePageHeader(page);
  if (!header || header->type != PageType::kDictionary || header->entries == 0) {
    return std::nullopt;
  }
  Bytes values = page.subspan(header->header_bytes);
  std::vector<std::byte> decompressed;
  if (snappy) {
    decompressed = DecompressStart(values, header->uncompressed_bytes);
    values = decompressed;
  }
  if (values.size() < 4) {
    return std::nullopt;
  }
  const auto size = LoadUnaligned<uint32_t>(values.data());
  NpyArray array =
      ParseNpyStart(values.subspan(4, std::min<size_t>(size, values.size() - 4)), size);
  array.values = {};
  return array;
}

}  // namespace

std::optional<NpyArray> PeekAtNpyDictionary(File& file, const Chunk& chunk) {
  const bool snappy = chunk.codec == arrow::Compression::SNAPPY;
  if (chunk.dictionary_bytes < kSmallestPeeked || (chunk.compressed() && !snappy)) {
    return std::nullopt;
  }
  std::vector<std::byte> page(kPeekBytes);
  file.ReadAt(chunk.offset, page);
  try {
    return FirstNpy(page, snappy);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace pqfeed
