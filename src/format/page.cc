#include "format/page.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/checked.h"
#include "base/units.h"
#include "format/snappy_stream.h"

namespace pqfeed {
namespace {

/// The repetition levels and then the definition levels, within the body.
struct LevelSections {
  std::array<ByteRange, 2> ranges;
  uint64_t end = 0;
};

LevelSections FindLevels(const Nesting& nesting, const PageHeader& header, Bytes start) {
  if (header.type == PageType::kDataV2) {
    const uint64_t end = uint64_t{header.repetition_bytes} + header.definition_bytes;
    return {{{{0, header.repetition_bytes}, {header.repetition_bytes, end}}}, end};
  }
  const std::array<size_t, 2> max_levels = {nesting.depth(), nesting.max_definition};
  const std::array encodings = {header.repetition_encoding, header.definition_encoding};
  LevelSections sections;
  for (size_t kind = 0; kind < 2; ++kind) {
    uint64_t begin = sections.end;
    if (max_levels[kind] == 0) {
      continue;
    }
    if (encodings[kind] == Encoding::kBitPacked) {
      sections.end += CeilDiv(uint64_t{header.entries} * std::bit_width(max_levels[kind]), 8);
    } else if (encodings[kind] == Encoding::kRle) {
      begin += sizeof(uint32_t);
      sections.end =
          begin + (begin <= start.size() ? LoadUnaligned<uint32_t>(&start[begin - 4]) : 0);
    } else {
      Fail(ErrorKind::kUnsupported, "levels cannot be stored in ", Name(encodings[kind]));
    }
    if (sections.end > header.uncompressed_bytes) {
      Corrupt("the levels are longer than the page");
    }
    sections.ranges[kind] = {begin, sections.end};
  }
  return sections;
}

bool OnlyCopiesValues(const PageRules& rules, const PageHeader& header) {
  if (rules.type.physical != PhysicalType::kByteArray) {
    return header.is_data() && header.encoding == Encoding::kPlain &&
           IsStoredAsDelivered(rules.type, rules.delivered);
  }
  // Short values are copied faster from a body in one piece.
  return (header.type == PageType::kDictionary || header.encoding == Encoding::kPlain) &&
         (rules.delivered == DType::kString || rules.delivered == DType::kBinary) &&
         header.uncompressed_bytes / kKiB >= header.entries;
}

/// For Nesting::outline.
class NoValues final : public ValueDecoder {
 public:
  ByteRange RangeFor(uint32_t /*first*/, uint32_t /*count*/) const override { return {}; }
  void DecodeNumbers(const ValueRun& /*run*/, std::byte* /*out*/) const override {}
};

}  // namespace

void CheckStoredBody(const PageRules& rules, const PageHeader& header, Bytes stored) {
  if (rules.IsChecked(header) && Crc32(stored) != *header.crc) {
    Corrupt("the page does not match its checksum");
  }
  const uint32_t levels = header.repetition_bytes + header.definition_bytes;
  if (!rules.IsCompressed(header)) {
    if (header.uncompressed_bytes != header.stored_bytes) {
      Corrupt("damaged page header: its two sizes differ, but the page is not compressed");
    }
  } else if (header.uncompressed_bytes > levels) {
    CheckUncompressedSize(rules.codec, stored.subspan(levels), header.uncompressed_bytes - levels);
  }
}

void DecompressBody(const PageRules& rules, const PageHeader& header, Bytes stored,
                    std::span<std::byte> out) {
  const uint32_t levels = header.repetition_bytes + header.definition_bytes;
  CopyBytes(stored.first(levels), out.data());
  if (out.size() > levels) {
    Decompress(rules.codec, stored.subspan(levels), out.subspan(levels));
  }
}

std::optional<SplitBody> SplitStoredBody(const PageRules& rules, const PageHeader& header,
                                         Bytes stored, const Charge& charge) {
  if (rules.codec != Codec::kSnappy || !OnlyCopiesValues(rules, header)) {
    return std::nullopt;
  }
  Bytes levels = stored.first(header.repetition_bytes + header.definition_bytes);
  std::optional<SplitBytes> values =
      SplitSnappy(stored.subspan(levels.size()), header.uncompressed_bytes - levels.size(), charge);
  if (!values) {
    return std::nullopt;
  }
  if (header.type == PageType::kData) {
    levels = values->StartOf({0, values->size()});
    const uint64_t end = FindValues(rules.nesting, header, levels);
    if (end > levels.size()) {
      return std::nullopt;
    }
    levels = levels.first(end);
    values->DropFront(end);
  }
  return SplitBody{levels, std::move(*values)};
}

uint32_t FindValues(const Nesting& nesting, const PageHeader& header, Bytes start) {
  return static_cast<uint32_t>(FindLevels(nesting, header, start).end);
}

Levels LevelsOf(const Nesting& nesting, const PageHeader& header, Bytes body,
                std::array<std::vector<std::byte>, 2>& converted, const Charge& charge) {
  const LevelSections sections = FindLevels(nesting, header, body);
  if (sections.end > body.size()) {
    Corrupt("the levels are longer than the page");
  }
  const auto runs = [&](size_t kind, Encoding encoding, size_t max_level) -> Bytes {
    const Bytes stored = body.subspan(sections.ranges[kind].begin, sections.ranges[kind].size());
    if (encoding != Encoding::kBitPacked || max_level == 0 || header.type == PageType::kDataV2) {
      return stored;
    }
    const auto width = static_cast<int>(std::bit_width(max_level));
    return converted[kind] = HybridFromBitPacked(stored, width, header.entries, charge);
  };
  return {runs(0, header.repetition_encoding, nesting.depth()),
          runs(1, header.definition_encoding, nesting.max_definition), header.entries};
}

DataPage OpenDataPage(const PageRules& rules, const PageHeader& header, Bytes body,
                      const PageStart& start, bool read_whole, const Charge& charge,
                      const SplitBytes* split) {
  const LevelSections sections = FindLevels(rules.nesting, header, body);
  // Mapped levels can differ from what they were when the values were found behind them.
  if (sections.end > body.size() || (split != nullptr && sections.end != body.size())) {
    Corrupt("the levels are longer than the page");
  }
  std::array<std::vector<std::byte>, 2> converted;
  const Levels levels = LevelsOf(rules.nesting, header, body, converted, charge);
  DataPage page{ScanLevels(rules.nesting, rules.lengths, levels, start, charge),
                {sections.end, header.uncompressed_bytes}};
  if (rules.nesting.outline) {
    page.decoder = std::make_unique<NoValues>();
  } else if (page.rows.values > 0) {
    // Null tensors part the others into runs.
    const bool one_run = read_whole && (rules.lengths.empty() || page.rows.lists.empty());
    const ValueSection section{header.encoding,
                               page.rows.values,
                               page.values.size(),
                               body.subspan(sections.end),
                               one_run,
                               split};
    page.decoder = MakeValueDecoder(rules.type, rules.delivered, section, charge);
  }
  return page;
}

}  // namespace pqfeed
