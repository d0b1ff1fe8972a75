#include "format/value_map.h"

#include <utility>

#include "format/cast.h"
#include "format/decoders/decoders.h"

namespace pqfeed {

namespace {

/// Decodes a block of values at a time as the map takes them, and delivers what it gives.
class MappingDecoder final : public ValueDecoder {
 public:
  explicit MappingDecoder(const DecoderInput& input)
      : map_(input.type.map), delivered_(input.delivered) {
    ValueType stored = input.type;
    stored.map = nullptr;
    ValueSection section = input.section;
    section.read_whole = false;
    stored_ = MakeValueDecoder(stored, map_->source(), section, input.charge);
  }

  ByteRange RangeFor(uint32_t first, uint32_t count) const override {
    return stored_->RangeFor(first, count);
  }

  void DecodeNumbers(const ValueRun& run, std::byte* out) const override {
    std::array<uint64_t, kBlock> room;
    std::vector<std::byte> text;
    for (uint32_t done = 0; done < run.count; done += kBlock) {
      const std::span numbers(room.data(), std::min(kBlock, run.count - done));
      const ValueRun part = PartOf(run, done, static_cast<uint32_t>(numbers.size()));
      if (map_->source() == DType::kBinary) {
        MapStrings(part, numbers, text);
      } else {
        stored_->DecodeNumbers(part, std::as_writable_bytes(numbers).data());
        map_->MapNumbers(numbers);
      }
      CastNumbers(DType::kInt64, std::as_bytes(numbers).data(), numbers.size(), delivered_,
                  out + done * ByteWidth(delivered_));
    }
  }

 private:
  static constexpr uint32_t kBlock = 1024;
  /// No budget sees the strings of a block.
  static constexpr uint64_t kMostTextBytes = 256 << 10;

  ValueRun PartOf(const ValueRun& run, uint32_t skipped, uint32_t count) const {
    const ByteRange range = RangeFor(run.first + skipped, count);
    const uint64_t begin = range.begin - RangeFor(run.first, run.count).begin;
    return {run.first + skipped, count,
            range.size() == 0 ? Bytes() : run.bytes.subspan(begin, range.size())};
  }

  void MapStrings(const ValueRun& run, std::span<uint64_t> numbers,
                  std::vector<std::byte>& text) const {
    const uint64_t bytes = stored_->DecodeLengths(run, reinterpret_cast<int64_t*>(numbers.data()));
    if (const uint32_t half = run.count / 2; bytes > kMostTextBytes && half > 0) {
      MapStrings(PartOf(run, 0, half), numbers.first(half), text);
      return MapStrings(PartOf(run, half, run.count - half), numbers.subspan(half), text);
    }
    text.resize(std::max(text.size(), bytes));
    if (bytes > 0) {
      stored_->DecodeBytes(run, {text.data(), bytes});
    }
    const char* next = reinterpret_cast<const char*>(text.data());
    for (uint64_t& number : numbers) {
      const std::string_view value(std::exchange(next, next + number), number);
      number = map_->MapBytes(value);
    }
  }

  const std::shared_ptr<const ValueMap> map_;
  const DType delivered_;
  std::unique_ptr<ValueDecoder> stored_;
};

}  // namespace

std::unique_ptr<ValueDecoder> MakeMappingDecoder(const DecoderInput& input) {
  return std::make_unique<MappingDecoder>(input);
}

std::string ValueMap::MapConstant(DType dtype, std::string_view value, DType delivered) const {
  uint64_t number = 0;
  auto* const bits = reinterpret_cast<std::byte*>(&number);
  if (source_ == DType::kBinary) {
    number = MapBytes(value);
  } else {
    CastNumbers(dtype, reinterpret_cast<const std::byte*>(value.data()), 1, source_, bits);
    MapNumbers({&number, 1});
  }
  std::string mapped(ByteWidth(delivered), '\0');
  CastNumbers(DType::kInt64, bits, 1, delivered, reinterpret_cast<std::byte*>(mapped.data()));
  return mapped;
}

}  // namespace pqfeed
