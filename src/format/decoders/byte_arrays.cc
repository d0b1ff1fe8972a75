#include <utility>

#include "format/decoders/decoders.h"

namespace pqfeed {
namespace {

/// Values that each lie in one piece: after its length (PLAIN), or end to end after all the
/// lengths (DELTA_LENGTH_BYTE_ARRAY).
class ByteArrayDecoder final : public ValueDecoder {
 public:
  ByteArrayDecoder(const DecoderInput& input, std::vector<uint32_t> starts, uint32_t length_bytes)
      : converter_(input.converter()), starts_(std::move(starts)), length_bytes_(length_bytes) {}

  ByteRange RangeFor(uint32_t first, uint32_t count) const override {
    return {starts_[first], starts_[first + count]};
  }

  void DecodeNumbers(const ValueRun& run, std::byte* out) const override {
    for (uint32_t i = 0; i < run.count; ++i) {
      converter_->ConvertByteArray(Value(run, i), out + i * converter_->delivered_width());
    }
  }

  uint64_t DecodeLengths(const ValueRun& run, int64_t* lengths) const override {
    const uint32_t* starts = &starts_[run.first];
    for (size_t i = 0, count = lengths == nullptr ? 0 : run.count; i < count; ++i) {
      lengths[i] = starts[i + 1] - starts[i] - length_bytes_;
    }
    return starts[run.count] - starts[0] - uint64_t{run.count} * length_bytes_;
  }

  void DecodeBytes(const ValueRun& run, std::span<std::byte> out) const override {
    if (length_bytes_ == 0) {
      return CopyBytes(run.bytes.first(out.size()), out.data());
    }
    AppendValues({ArraysOf(run), nullptr, run.count, out.size() / std::max(run.count, 1U)},
                 run.bytes, run.split, out);
  }

  bool PointAtBytes(const ValueRun& run, const std::byte** places) const override {
    if (length_bytes_ == 0 || run.split != nullptr) {
      return false;
    }
    for (uint32_t i = 0; i < run.count; ++i) {
      places[i] = run.bytes.data() + (starts_[run.first + i] - starts_[run.first]);
    }
    return true;
  }

  Bytes ViewBytes(const ValueRun& run, const Scratch& scratch) const override {
    return run.split != nullptr ? ValueDecoder::ViewBytes(run, scratch) : Value(run, 0);
  }

 private:
  ByteArrays ArraysOf(const ValueRun& run) const {
    return {&starts_[run.first], length_bytes_, run.split != nullptr ? 0 : starts_[run.first]};
  }

  Bytes Value(const ValueRun& run, uint32_t i) const {
    const ByteRange range = ArraysOf(run)[i];
    return run.bytes.subspan(range.begin, range.size());
  }

  std::optional<Converter> converter_;
  std::vector<uint32_t> starts_;
  uint32_t length_bytes_;
};

/// Reads the lengths at the front of `rest`, which ends the section, and gives where in the
/// section each value begins and the last ends.
std::vector<uint32_t> FindDeltaLengthArrays(const DecoderInput& input, Bytes rest) {
  std::vector<uint32_t> starts = TakeDeltaLengths(rest, input.section.count, input.charge);
  uint64_t position = input.section.size - rest.size();
  for (uint32_t& start : starts) {
    position += std::exchange(start, static_cast<uint32_t>(position));
    if (position > input.section.size) {
      Corrupt("value ", &start - starts.data(), " runs past the end of the page");
    }
  }
  return starts;
}

/// DELTA_BYTE_ARRAY: each value is a prefix of the one before, and a suffix of its own. A page can
/// stand for far more than its size, so only the values that are asked for are put together.
class DeltaByteArrayDecoder final : public ValueDecoder {
 public:
  explicit DeltaByteArrayDecoder(const DecoderInput& input) : converter_(input.converter()) {
    const uint32_t count = input.section.count;
    Bytes rest = input.section.bytes;
    prefixes_ = TakeDeltaLengths(rest, count, input.charge);
    suffix_starts_ = FindDeltaLengthArrays(input, rest);
    input.charge(uint64_t{count} * sizeof(uint32_t));
    shorter_.resize(count);
    const bool fixed = input.type.physical == PhysicalType::kFixedLenByteArray;
    for (uint32_t i = 0; i < count; ++i) {
      if (prefixes_[i] > (i == 0 ? 0 : Length(i - 1))) {
        Corrupt("value ", i, " shares more bytes with the one before it than that has");
      }
      if (fixed && Length(i) != input.type.length) {
        Corrupt("value ", i, " has ", Length(i), " bytes, but its type has ", input.type.length);
      }
      if (prefixes_[i] > 0) {
        uint32_t earlier = i - 1;
        while (prefixes_[earlier] >= prefixes_[i]) {
          earlier = shorter_[earlier];
        }
        shorter_[i] = earlier;
      }
    }
  }

  ByteRange RangeFor(uint32_t first, uint32_t count) const override {
    return {FirstByteOf(first), suffix_starts_[first + count]};
  }

  void DecodeNumbers(const ValueRun& run, std::byte* out) const override {
    const uint32_t base = FirstByteOf(run.first);
    std::array<std::byte, 256> value;
    for (uint32_t i = run.first; i < run.first + run.count; ++i) {
      if (Length(i) > value.size()) {
        Fail(ErrorKind::kUnsupported, "numbers of ", Length(i), " bytes are too wide");
      }
      Assemble(i, run.bytes, base, value.data());
      converter_->ConvertByteArray(Bytes(value).first(Length(i)), out);
      out += converter_->delivered_width();
    }
  }

  uint64_t DecodeLengths(const ValueRun& run, int64_t* lengths) const override {
    uint64_t total = 0;
    for (uint32_t i = 0; i < run.count; ++i) {
      if (lengths != nullptr) {
        lengths[i] = Length(run.first + i);
      }
      total += Length(run.first + i);
    }
    return total;
  }

  void DecodeBytes(const ValueRun& run, std::span<std::byte> out) const override {
    if (out.empty()) {
      return;
    }
    const uint32_t base = FirstByteOf(run.first);
    std::byte* previous = out.data();
    Assemble(run.first, run.bytes, base, previous);
    for (uint32_t i = run.first + 1; i < run.first + run.count; ++i) {
      std::byte* value = previous + Length(i - 1);
      std::memcpy(value, previous, prefixes_[i]);
      CopyBytes(run.bytes.subspan(suffix_starts_[i] - base, Length(i) - prefixes_[i]),
                value + prefixes_[i]);
      previous = value;
    }
  }

 private:
  /// At most the sum of the suffixes, which lie in the page.
  uint32_t Length(uint32_t i) const {
    return prefixes_[i] + (suffix_starts_[i + 1] - suffix_starts_[i]);
  }

  uint32_t FirstByteOf(uint32_t i) const {
    while (prefixes_[i] > 0) {
      i = shorter_[i];
    }
    return suffix_starts_[i];
  }

  /// Writes value `i` from its end to its start. `bytes` begin at `base` in the section.
  void Assemble(uint32_t i, Bytes bytes, uint32_t base, std::byte* out) const {
    for (uint32_t missing = Length(i); missing > 0; i = shorter_[i]) {
      CopyBytes(bytes.subspan(suffix_starts_[i] - base, missing - prefixes_[i]),
                out + prefixes_[i]);
      missing = prefixes_[i];
    }
  }

  std::optional<Converter> converter_;
  std::vector<uint32_t> prefixes_;
  std::vector<uint32_t> suffix_starts_;
  /// The nearest earlier value with a shorter prefix, whose suffix holds the end of this prefix.
  std::vector<uint32_t> shorter_;
};

/// `length_at` reads the four bytes at a position.
template <typename LengthAt>
std::vector<uint32_t> FollowLengths(uint64_t size, uint32_t count, const Charge& charge,
                                    const LengthAt& length_at) {
  if (count > size / 4) {
    Corrupt("the page claims ", count, " values in ", size, " bytes");
  }
  charge((uint64_t{count} + 1) * sizeof(uint32_t));
  std::vector<uint32_t> starts(size_t{count} + 1);
  uint64_t position = 0;
  for (uint32_t i = 0; i < count; ++i) {
    position += 4 + uint64_t{position + 4 <= size ? length_at(position) : 0};
    if (position > size) {
      Corrupt("value ", i, " runs past the end of the page");
    }
    starts[i + 1] = static_cast<uint32_t>(position);
  }
  return starts;
}

}  // namespace

std::vector<uint32_t> FindByteArrays(Bytes values, uint32_t count, const Charge& charge) {
  return FollowLengths(values.size(), count, charge, [&](uint64_t position) {
    return LoadUnaligned<uint32_t>(&values[position]);
  });
}

std::vector<uint32_t> FindByteArrays(const SplitBytes& values, uint32_t count,
                                     const Charge& charge) {
  return FollowLengths(values.size(), count, charge, [&](uint64_t position) {
    std::array<std::byte, 4> length{};
    values.Copy({position, position + length.size()}, length.data());
    return LoadUnaligned<uint32_t>(length.data());
  });
}

std::unique_ptr<ValueDecoder> MakePlainByteArrayDecoder(const DecoderInput& input) {
  const ValueSection& section = input.section;
  return std::make_unique<ByteArrayDecoder>(
      input,
      section.split != nullptr ? FindByteArrays(*section.split, section.count, input.charge)
                               : FindByteArrays(section.bytes, section.count, input.charge),
      4);
}

std::unique_ptr<ValueDecoder> MakeDeltaLengthDecoder(const DecoderInput& input) {
  return std::make_unique<ByteArrayDecoder>(input,
                                            FindDeltaLengthArrays(input, input.section.bytes), 0);
}

std::unique_ptr<ValueDecoder> MakeDeltaByteArrayDecoder(const DecoderInput& input) {
  return std::make_unique<DeltaByteArrayDecoder>(input);
}

}  // namespace pqfeed
