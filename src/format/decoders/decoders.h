#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "base/fail.h"
#include "format/convert.h"
#include "format/values.h"

/// One decoder for each encoding, and what they share.
namespace pqfeed {

/// The arguments of MakeValueDecoder.
struct DecoderInput {
  const ValueType& type;
  DType delivered;
  const ValueSection& section;
  const Charge& charge;

  bool delivers_bytes() const { return delivered == DType::kString || delivered == DType::kBinary; }
  /// Empty where strings or binary are delivered.
  std::optional<Converter> converter() const {
    return delivers_bytes() ? std::nullopt : std::optional(Converter(type, delivered));
  }
};

std::unique_ptr<ValueDecoder> MakePlainDecoder(const DecoderInput& input);
std::unique_ptr<ValueDecoder> MakePlainBooleanDecoder(const DecoderInput& input);
std::unique_ptr<ValueDecoder> MakeStreamSplitDecoder(const DecoderInput& input);
std::unique_ptr<ValueDecoder> MakeDictionaryDecoder(const DecoderInput& input);
std::unique_ptr<ValueDecoder> MakeRleBooleanDecoder(const DecoderInput& input);
std::unique_ptr<ValueDecoder> MakeDeltaDecoder(const DecoderInput& input);
std::unique_ptr<ValueDecoder> MakePlainByteArrayDecoder(const DecoderInput& input);
std::unique_ptr<ValueDecoder> MakeDeltaLengthDecoder(const DecoderInput& input);
std::unique_ptr<ValueDecoder> MakeDeltaByteArrayDecoder(const DecoderInput& input);
/// For a type with a ValueMap, in any encoding but a dictionary's indices.
std::unique_ptr<ValueDecoder> MakeMappingDecoder(const DecoderInput& input);

/// False and true in the delivered type, so that booleans decode as a dictionary's indices do.
class BooleanTable {
 public:
  explicit BooleanTable(const DecoderInput& input)
      : width_(static_cast<uint32_t>(ByteWidth(input.delivered))) {
    StoreNumber(1, input.delivered, values_.data() + width_);
  }

  NumberTable numbers() const { return {values_.data(), 2, width_}; }

 private:
  std::array<std::byte, 16> values_{};
  uint32_t width_;
};

/// Where each of `count` length-prefixed values begins, and where the last ends.
std::vector<uint32_t> FindByteArrays(Bytes values, uint32_t count, const Charge& charge);
std::vector<uint32_t> FindByteArrays(const SplitBytes& values, uint32_t count,
                                     const Charge& charge);

/// Decodes the `count` DELTA_BINARY_PACKED lengths at the front of `bytes`, and moves past them.
/// The result has a spare entry at its end.
std::vector<uint32_t> TakeDeltaLengths(Bytes& bytes, uint32_t count, const Charge& charge);

/// Throws kCorrupt unless `bytes` is exactly `count` values of `width`.
inline void CheckValueBytes(uint64_t bytes, uint64_t count, size_t width) {
  if (bytes != count * width) {
    Corrupt("the page holds ", bytes, " bytes of values where ", count, " values take ",
            count * width);
  }
}

inline uint64_t FillLengths(size_t count, size_t length, int64_t* lengths) {
  std::fill_n(lengths, lengths == nullptr ? 0 : count, static_cast<int64_t>(length));
  return count * length;
}

/// JoinArrays, from `split` if that is not null.
inline std::span<std::byte> AppendValues(const PickedArrays& values, Bytes source,
                                         const SplitBytes* split, std::span<std::byte> out) {
  if (split == nullptr) {
    return JoinArrays(values, source, out);
  }
  for (size_t i = 0; i < values.count; ++i) {
    if (values[i].size() > out.size()) {
      Corrupt("the page changed while it was decoded");
    }
    split->Copy(values[i], out.data());
    out = out.subspan(values[i].size());
  }
  return out;
}

/// For values that must be put together before they are converted. `produce(first, count, out)`
/// writes that part of the run's stored values; the parts come in order.
template <typename Produce>
void ProduceAndConvert(const Converter& converter, size_t count, std::byte* out,
                       const Produce& produce) {
  if (converter.is_copy()) {
    return produce(0, count, out);
  }
  std::array<std::byte, 4096> block;
  const size_t most = block.size() / converter.stored_width();
  if (most == 0) {
    Fail(ErrorKind::kUnsupported, "numbers of ", converter.stored_width(), " bytes are too wide");
  }
  for (size_t done = 0; done < count; done += most) {
    const size_t step = std::min(most, count - done);
    produce(done, step, block.data());
    converter.Convert(block.data(), step, out + done * converter.delivered_width());
  }
}

template <typename Item>
void AppendCharged(std::vector<Item>& items, const Item& item, const Charge& charge) {
  if (items.size() == items.capacity()) {
    const size_t more = std::max<size_t>(items.size(), 16);
    charge(more * sizeof(Item));
    items.reserve(items.size() + more);
  }
  items.push_back(item);
}

}  // namespace pqfeed
