#include "format/values.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "format/convert.h"
#include "fuzz.h"

/// Every decoder, conversion and instruction set. A page must give the same values, or be refused,
/// whichever kernels decode it, and any part of it must decode from the bytes that it asks for.
namespace pqfeed {
namespace {

using Block = std::vector<std::byte>;

ValueType ChooseType(Bytes& input) {
  using enum DType;
  static const std::array<ValueType, 16> kTypes = {{
      {PhysicalType::kBoolean, 0, kBool},
      {PhysicalType::kInt32, 0, kInt8},
      {PhysicalType::kInt32, 0, kUInt16},
      {PhysicalType::kInt32, 0, kInt32},
      {PhysicalType::kInt64, 0, kInt64},
      {PhysicalType::kInt64, 0, kUInt64},
      {PhysicalType::kInt96, 0, kInt64},
      {PhysicalType::kFloat, 0, kFloat32},
      {PhysicalType::kDouble, 0, kFloat64},
      {PhysicalType::kFixedLenByteArray, 2, kFloat16},
      {PhysicalType::kFixedLenByteArray, 3, kBinary},
      {PhysicalType::kByteArray, 0, kString},
      {PhysicalType::kInt32, 0, kInt64, true},
      {PhysicalType::kInt64, 0, kInt64, true},
      {PhysicalType::kFixedLenByteArray, 11, kInt64, true},
      {PhysicalType::kByteArray, 0, kInt64, true},
  }};
  ValueType type = kTypes[Choose(input, kTypes.size() - 1)];
  if (const uint32_t scale = Choose(input, 40); type.decimal && scale > 0) {
    type.scale = static_cast<int32_t>(scale);
    type.dtype = kFloat64;
  }
  return type;
}

struct Decoded {
  std::vector<int64_t> lengths;
  Block values;

  bool operator==(const Decoded&) const = default;
};

struct FuzzedPage {
  ValueType type;
  DType delivered;
  ValueSection section;
  Block dictionary_body;
  uint32_t dictionary_size;

  /// Empty if the page is refused.
  std::optional<Decoded> Decode(uint32_t first, uint32_t count, bool whole) const try {
    const Charge charge = [](uint64_t bytes) { Require(bytes < 1 << 20); };
    const Dictionary dictionary(type, delivered, dictionary_body, dictionary_size, charge);
    ValueSection own = section;
    own.read_whole = whole;
    const auto decoder = MakeValueDecoder(type, delivered, own, charge);
    const ByteRange range = decoder->RangeFor(first, count);
    Require(range.begin <= range.end && range.end <= section.size);
    // A copy of just the part, so that the sanitizer sees any read past it.
    const Block part(section.bytes.begin() + range.begin, section.bytes.begin() + range.end);
    const ValueRun run{first, count, part, &dictionary};
    Decoded decoded{std::vector<int64_t>(count, ByteWidth(delivered))};
    if (delivered >= DType::kString) {
      decoded.values.resize(decoder->DecodeLengths(run, decoded.lengths.data()));
      decoder->DecodeBytes(run, decoded.values);
    } else {
      decoded.values.resize(count * ByteWidth(delivered));
      decoder->DecodeNumbers(run, decoded.values.data());
    }
    return decoded;
  } catch (const Error&) {
    return std::nullopt;
  }
};

}  // namespace

void Fuzz(Bytes input) {
  FuzzedPage page{ChooseType(input)};
  const uint32_t cast = Choose(input, 31);
  page.delivered =
      cast <= static_cast<uint32_t>(DType::kBinary) ? static_cast<DType>(cast) : page.type.dtype;
  page.section.encoding = static_cast<Encoding>(Choose(input, 10));
  const uint32_t count = page.section.count = 1 + Choose(input, 999);
  const uint32_t first = Choose(input, 999) % count;
  const uint32_t wanted = 1 + Choose(input, 999) % (count - first);
  page.dictionary_size = Choose(input, 300);
  const size_t body = std::min<size_t>(Choose(input, 4000), input.size());
  page.dictionary_body.assign(input.begin(), input.begin() + body);
  input = input.subspan(body);
  for (size_t i = body; i < page.dictionary_size * StoredWidth(page.type); ++i) {
    page.dictionary_body.push_back(static_cast<std::byte>(i * 31 + i / 256));
  }
  page.section.bytes = input;
  page.section.size = input.size();

  const std::vector<std::string> sets = InstructionSets();
  UseInstructionSet(sets.back());
  const std::optional<Decoded> whole = page.Decode(0, count, true);
  for (const std::string& set : sets) {
    UseInstructionSet(set);
    Require(page.Decode(0, count, set != sets.front()) == whole);
    const std::optional<Decoded> part = page.Decode(first, wanted, false);
    if (whole) {
      Require(part.has_value());
      const auto lengths = whole->lengths.begin() + first;
      const int64_t skipped = std::reduce(whole->lengths.begin(), lengths);
      Require(std::ranges::equal(part->lengths, std::span(lengths, wanted)));
      Require(std::ranges::equal(part->values,
                                 Bytes(whole->values).subspan(skipped, part->values.size())));
    }
  }
}

}  // namespace pqfeed
