#include <utility>

#include "base/checked.h"
#include "format/decoders/decoders.h"
#include "format/kernels.h"

namespace pqfeed {
namespace {

uint64_t TakeVarint(Bytes& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint64_t>(bytes[0]);
    bytes = bytes.subspan(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  Corrupt("a number in a delta-coded page is cut short or too long");
}

/// In two's complement, since deltas wrap around.
uint64_t TakeZigzag(Bytes& bytes) {
  const uint64_t value = TakeVarint(bytes);
  return (value >> 1) ^ (0 - (value & 1));
}

struct DeltaHeader {
  uint64_t block_values = 0;
  uint64_t miniblocks = 0;
  uint64_t first_value = 0;
};

DeltaHeader TakeDeltaHeader(Bytes& bytes, uint32_t count) {
  DeltaHeader header;
  header.block_values = TakeVarint(bytes);
  header.miniblocks = TakeVarint(bytes);
  const uint64_t total = TakeVarint(bytes);
  header.first_value = TakeZigzag(bytes);
  if (header.block_values == 0 || header.block_values > UINT32_MAX || header.miniblocks == 0 ||
      header.miniblocks > header.block_values ||
      header.block_values % (header.miniblocks * 32) != 0) {
    Corrupt("a delta-coded page has blocks of ", header.block_values, " values in ",
            header.miniblocks, " parts");
  }
  if (total != count) {
    Corrupt("a delta-coded page holds ", total, " values where ", count, " are expected");
  }
  return header;
}

/// Reads DELTA_BINARY_PACKED values, from the start of a block on. Each block gives its least
/// delta and its miniblocks' bit widths, and then the miniblocks.
class DeltaReader {
 public:
  /// `value` is the one before the block, and the first that is read. Each has `width` bytes.
  DeltaReader(const DeltaHeader& header, Bytes blocks, uint64_t value, size_t width)
      : rest_(blocks),
        width_(width),
        miniblocks_(header.miniblocks),
        miniblock_values_(header.block_values / header.miniblocks),
        used_(miniblock_values_),
        value_(value) {}

  /// What follows the last miniblock that was begun.
  Bytes rest() const { return rest_; }
  uint64_t last_value() const { return value_; }

  /// Passes over the values if `out` is null.
  void Read(size_t count, std::byte* out) {
    if (count > 0 && !std::exchange(started_, true)) {
      if (out != nullptr) {
        std::memcpy(std::exchange(out, out + width_), &value_, width_);
      }
      --count;
    }
    while (count > 0) {
      size_t parts = 0;
      size_t values = 0;
      for (; parts < parts_.size() && values < count; ++parts) {
        parts_[parts] = TakeDeltas(count - values);
        values += parts_[parts].count;
      }
      value_ = AddDeltas(std::span(parts_).first(parts), value_, width_, out);
      out = out == nullptr ? nullptr : out + values * width_;
      count -= values;
    }
  }

  void Skip(size_t count) { Read(count, nullptr); }

 private:
  Deltas TakeDeltas(size_t most) {
    if (used_ == miniblock_values_) {
      StartMiniblock();
    }
    const size_t count = std::min(most, miniblock_values_ - used_);
    const auto skipped = static_cast<uint32_t>(std::exchange(used_, used_ + count));
    // Only the bits really taken must be there: some writers leave out the last padding.
    if (used_ * bit_width_ > packed_.size() * 8) {
      Corrupt("a delta-coded page ends before its values do");
    }
    return {packed_, bit_width_, skipped, count, least_delta_};
  }

  void StartMiniblock() {
    if (bit_widths_.empty()) {
      least_delta_ = TakeZigzag(rest_);
      if (rest_.size() < miniblocks_) {
        Corrupt("a delta-coded page ends before its values do");
      }
      bit_widths_ = rest_.first(miniblocks_);
      rest_ = rest_.subspan(miniblocks_);
    }
    bit_width_ = static_cast<uint32_t>(bit_widths_[0]);
    bit_widths_ = bit_widths_.subspan(1);
    if (bit_width_ > 64) {
      Corrupt("deltas of ", bit_width_, " bits are wider than any integer");
    }
    packed_ = rest_;
    rest_ = rest_.subspan(std::min(rest_.size(), miniblock_values_ / 8 * bit_width_));
    used_ = 0;
  }

  Bytes rest_;
  size_t width_;
  Bytes bit_widths_;
  /// From the current miniblock on.
  Bytes packed_;
  size_t miniblocks_;
  size_t miniblock_values_;
  size_t used_;
  uint32_t bit_width_ = 0;
  uint64_t least_delta_ = 0;
  uint64_t value_;
  bool started_ = false;
  std::array<Deltas, 16> parts_;
};

class DeltaDecoder final : public ValueDecoder {
 public:
  explicit DeltaDecoder(const DecoderInput& input)
      : converter_(input.type, input.delivered), size_(input.section.size) {
    const uint32_t count = input.section.count;
    Bytes blocks = input.section.bytes;
    header_ = TakeDeltaHeader(blocks, count);
    stride_ = input.section.read_whole ? count : header_.block_values;
    DeltaReader reader(header_, blocks, header_.first_value, converter_.stored_width());
    reader.Skip(1);
    for (uint64_t value = 0; value < count; value += stride_) {
      reader.Skip(value == 0 ? 0 : stride_);
      AppendCharged(marks_, {size_ - reader.rest().size(), reader.last_value()}, input.charge);
    }
  }

  ByteRange RangeFor(uint32_t first, uint32_t count) const override {
    const uint64_t after = CeilDiv(uint64_t{first} + std::max(count, 1U) - 1, stride_);
    return {marks_[first / stride_].byte, after < marks_.size() ? marks_[after].byte : size_};
  }

  void DecodeNumbers(const ValueRun& run, std::byte* out) const override {
    DeltaReader reader(header_, run.bytes, marks_[run.first / stride_].value,
                       converter_.stored_width());
    reader.Skip(run.first % stride_);
    ProduceAndConvert(converter_, run.count, out,
                      [&](size_t, size_t count, std::byte* to) { reader.Read(count, to); });
  }

 private:
  /// The start of a block, and the value before it.
  struct Mark {
    uint64_t byte = 0;
    uint64_t value = 0;
  };

  Converter converter_;
  uint64_t size_;
  DeltaHeader header_;
  uint64_t stride_;
  std::vector<Mark> marks_;
};

}  // namespace

std::unique_ptr<ValueDecoder> MakeDeltaDecoder(const DecoderInput& input) {
  return std::make_unique<DeltaDecoder>(input);
}

std::vector<uint32_t> TakeDeltaLengths(Bytes& bytes, uint32_t count, const Charge& charge) {
  const DeltaHeader header = TakeDeltaHeader(bytes, count);
  if (CeilDiv(count - 1, header.block_values) * (1 + header.miniblocks) > bytes.size()) {
    Corrupt("the page claims ", count, " values in ", bytes.size(), " bytes");
  }
  charge((uint64_t{count} + 1) * sizeof(uint32_t));
  std::vector<uint32_t> lengths(size_t{count} + 1);
  DeltaReader reader(header, bytes, header.first_value, sizeof(uint32_t));
  reader.Read(count, reinterpret_cast<std::byte*>(lengths.data()));
  bytes = reader.rest();
  return lengths;
}

}  // namespace pqfeed
