#include "format/decoders/decoders.h"
#include "format/decoders/run_index.h"
#include "format/kernels.h"

namespace pqfeed {
namespace {

void GatherRun(const RunIndex& index, const ValueRun& run, const NumberTable& table,
               std::byte* out) {
  RunReader indices = index.Seek(run);
  Gather(indices, run.count, table, out);
  if (index.MustCheckEnd(run)) {
    indices.CheckEnd();
  }
}

using Indices = std::span<const uint32_t>;

/// A byte that gives the bit width, and then runs of indices.
class DictionaryDecoder final : public ValueDecoder {
 public:
  explicit DictionaryDecoder(const DecoderInput& input)
      : index_(input.section, {1, input.section.size}, static_cast<int>(input.section.bytes[0]),
               input.charge) {}

  ByteRange RangeFor(uint32_t first, uint32_t count) const override {
    return index_.RangeFor(first, count);
  }

  void DecodeNumbers(const ValueRun& run, std::byte* out) const override {
    GatherRun(index_, run, DictionaryOf(run).numbers(), out);
  }

  uint64_t DecodeLengths(const ValueRun& run, int64_t* lengths) const override {
    uint64_t total = 0;
    ForEachBlock(run, [&](Indices indices, ByteArrays arrays) {
      if (lengths == nullptr) {
        for (const uint32_t index : indices) {
          total += arrays[index].size();
        }
        return;
      }
      for (const uint32_t index : indices) {
        total += * lengths++ = static_cast<int64_t>(arrays[index].size());
      }
    });
    return total;
  }

  void DecodeBytes(const ValueRun& run, std::span<std::byte> out) const override {
    const Dictionary& dictionary = DictionaryOf(run);
    const size_t mean_bytes = out.size() / std::max(run.count, 1U);
    ForEachBlock(run, [&](Indices indices, ByteArrays arrays) {
      out = AppendValues({arrays, indices.data(), indices.size(), mean_bytes},
                         dictionary.padded_body(), dictionary.split(), out);
    });
  }

  bool PointAtBytes(const ValueRun& run, const std::byte** places) const override {
    if (!DictionaryOf(run).has_lengths()) {
      return false;
    }
    const std::byte* const body = DictionaryOf(run).body().data();
    ForEachBlock(run, [&](Indices indices, ByteArrays arrays) {
      for (const uint32_t index : indices) {
        *places++ = body + arrays.starts[index];
      }
    });
    return true;
  }

  Bytes ViewBytes(const ValueRun& run, const Scratch& scratch) const override {
    if (DictionaryOf(run).split() != nullptr) {
      return ValueDecoder::ViewBytes(run, scratch);
    }
    ByteRange found;
    ForEachBlock(run, [&](Indices indices, ByteArrays arrays) { found = arrays[indices[0]]; });
    return DictionaryOf(run).body().subspan(found.begin, found.size());
  }

 private:
  static const Dictionary& DictionaryOf(const ValueRun& run) {
    if (run.dictionary == nullptr) {
      Corrupt("the page needs a dictionary, and its chunk has none");
    }
    return *run.dictionary;
  }

  template <typename Visit>
  [[gnu::always_inline]] void ForEachBlock(const ValueRun& run, const Visit& visit) const {
    const Dictionary& dictionary = DictionaryOf(run);
    RunReader indices = index_.Seek(run);
    std::array<uint32_t, 1024> room;
    for (size_t done = 0; done < run.count; done += room.size()) {
      const std::span block(room.data(), std::min(run.count - done, room.size()));
      UnpackIndices(indices, dictionary.size(), block);
      visit(block, dictionary.arrays());
    }
    if (index_.MustCheckEnd(run)) {
      indices.CheckEnd();
    }
  }

  RunIndex index_;
};

/// Four bytes that give a length, and then runs of one bit.
class RleBooleanDecoder final : public ValueDecoder {
 public:
  RleBooleanDecoder(const DecoderInput& input, ByteRange runs)
      : table_(input), index_(input.section, runs, 1, input.charge) {}

  ByteRange RangeFor(uint32_t first, uint32_t count) const override {
    return index_.RangeFor(first, count);
  }

  void DecodeNumbers(const ValueRun& run, std::byte* out) const override {
    GatherRun(index_, run, table_.numbers(), out);
  }

 private:
  BooleanTable table_;
  RunIndex index_;
};

}  // namespace

std::unique_ptr<ValueDecoder> MakeDictionaryDecoder(const DecoderInput& input) {
  if (input.section.bytes.empty()) {
    Corrupt("a dictionary-coded page has no indices");
  }
  return std::make_unique<DictionaryDecoder>(input);
}

std::unique_ptr<ValueDecoder> MakeRleBooleanDecoder(const DecoderInput& input) {
  const Bytes bytes = input.section.bytes;
  const uint64_t end = 4 + uint64_t{bytes.size() < 4 ? 0 : LoadUnaligned<uint32_t>(bytes.data())};
  if (end > bytes.size()) {
    Corrupt("the runs of booleans go past the end of the page");
  }
  return std::make_unique<RleBooleanDecoder>(input, ByteRange{4, end});
}

}  // namespace pqfeed
