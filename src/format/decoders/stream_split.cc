#include "format/decoders/decoders.h"
#include "format/kernels.h"

namespace pqfeed {
namespace {

/// BYTE_STREAM_SPLIT: the first bytes of all values, then their second bytes, and so on.
class StreamSplitDecoder final : public ValueDecoder {
 public:
  explicit StreamSplitDecoder(const DecoderInput& input)
      : converter_(input.converter()),
        width_(StoredWidth(input.type)),
        stride_(input.section.count) {
    CheckValueBytes(input.section.size, stride_, width_);
  }

  ByteRange RangeFor(uint32_t first, uint32_t count) const override {
    return width_ == 0 ? ByteRange{} : ByteRange{first, (width_ - 1) * stride_ + first + count};
  }

  void DecodeNumbers(const ValueRun& run, std::byte* out) const override {
    ProduceAndConvert(*converter_, run.count, out, [&](size_t first, size_t count, std::byte* to) {
      JoinStreams(run.bytes.data() + first, stride_, width_, count, to);
    });
  }

  uint64_t DecodeLengths(const ValueRun& run, int64_t* lengths) const override {
    return FillLengths(run.count, width_, lengths);
  }

  void DecodeBytes(const ValueRun& run, std::span<std::byte> out) const override {
    JoinStreams(run.bytes.data(), stride_, width_, run.count, out.data());
  }

 private:
  std::optional<Converter> converter_;
  uint64_t width_;
  uint64_t stride_;
};

}  // namespace

std::unique_ptr<ValueDecoder> MakeStreamSplitDecoder(const DecoderInput& input) {
  return std::make_unique<StreamSplitDecoder>(input);
}

}  // namespace pqfeed
