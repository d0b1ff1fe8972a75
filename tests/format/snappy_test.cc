#include <snappy.h>

#include <random>

#include "format/kernels.h"
#include "format/snappy_stream.h"
#include "support/fenced_bytes.h"
#include "support/instruction_sets.h"

namespace pqfeed::snappy_test {

using Snappy = WithInstructionSet;
WITH_EVERY_INSTRUCTION_SET(Snappy);

std::string LittleEndian(uint64_t number, size_t bytes) {
  return {reinterpret_cast<const char*>(&number), bytes};
}

struct Stream {
  std::string elements;
  size_t yield = 0;

  std::string stored() const {
    std::string length;
    for (size_t rest = yield; length.empty() || rest > 0; rest >>= 7) {
      length += static_cast<char>((rest & 0x7f) | (rest >= 0x80 ? 0x80 : 0));
    }
    return length + elements;
  }
};

/// All that the format allows, which is more than compressors write: copies from any distance and
/// of one byte, and lengths and distances in more bytes than they need.
Stream RandomStream(size_t least, std::mt19937& random) {
  const auto skewed = [&](uint64_t most) {
    return 1 + random() % std::min<uint64_t>(most, uint64_t{2} << random() % 18);
  };
  Stream stream;
  while (stream.yield < least) {
    const uint64_t kind = stream.yield == 0 ? 0 : random() % 13 / 4;
    uint64_t length = 0;
    if (kind == 0) {
      length = skewed(random() % 50 == 0 ? 3000 : 70);
      const size_t needed = length <= 60 ? 0 : (length <= 256 ? 1 : 2);
      const size_t bytes = random() % 20 == 0 ? needed + random() % (5 - needed) : needed;
      stream.elements += LittleEndian((bytes == 0 ? length - 1 : 59 + bytes) << 2, 1);
      stream.elements += LittleEndian(length - 1, bytes);
      std::generate_n(std::back_inserter(stream.elements), length, std::ref(random));
    } else if (kind == 1) {
      length = 4 + random() % 8;
      const uint64_t distance = skewed(std::min<size_t>(stream.yield, 2047));
      stream.elements += LittleEndian(1 | (length - 4) << 2 | distance >> 8 << 5, 1);
      stream.elements += LittleEndian(distance, 1);
    } else {
      length = skewed(64);
      stream.elements += LittleEndian(kind | (length - 1) << 2, 1);
      stream.elements += kind == 2 ? LittleEndian(skewed(std::min<size_t>(stream.yield, 65535)), 2)
                                   : LittleEndian(skewed(stream.yield), 4);
    }
    stream.yield += length;
  }
  return stream;
}

std::optional<std::string> ByLibrary(const std::string& stored) {
  std::string text;
  return snappy::Uncompress(stored.data(), stored.size(), &text) ? std::optional(text)
                                                                 : std::nullopt;
}

std::optional<std::string> ByUs(const std::string& stored, size_t yield) {
  const FencedBytes out(yield);
  return DecompressSnappy(FencedBytes(stored).span(), out.span()) ? std::optional(out.str())
                                                                  : std::nullopt;
}

TEST_P(Snappy, DecodesAllThatTheFormatAllows) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const Stream stream = RandomStream(seed < 3 ? 200'000 : random() % (2 << seed % 14), random);
    const std::optional<std::string> text = ByLibrary(stream.stored());
    ASSERT_TRUE(text) << "seed " << seed;
    ASSERT_EQ(ByUs(stream.stored(), stream.yield), text) << "seed " << seed;
    std::string again;
    snappy::Compress(text->data(), text->size(), &again);
    ASSERT_EQ(ByUs(again, stream.yield), text) << "seed " << seed;
  }
}

TEST_P(Snappy, JudgesDamageAsTheLibraryDoes) {
  size_t refused = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    Stream stream = RandomStream(1 + random() % 3000, random);
    char& byte = stream.elements[random() % stream.elements.size()];
    byte = static_cast<char>(seed % 2 == 0 ? 0 : random());
    const std::optional<std::string> text = ByLibrary(stream.stored());
    ASSERT_EQ(ByUs(stream.stored(), stream.yield), text) << "seed " << seed;
    refused += text ? 0 : 1;
  }
  EXPECT_GT(refused, 100U);
  EXPECT_LT(refused, 900U);
}

TEST_P(Snappy, StopsWhereEitherSideEnds) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Stream stream = RandomStream(1 + random() % 5000, random);
    const FencedBytes start(random() % stream.yield);
    ASSERT_EQ(DecodeSnappy(FencedBytes(stream.elements).span(), start.span()),
              SnappyEnd::kOutputFull);
    ASSERT_EQ(start.str(), ByLibrary(stream.stored()).value_or("").substr(0, start.span().size()));
    const FencedBytes cut(stream.elements.substr(0, random() % stream.elements.size()));
    ASSERT_EQ(DecodeSnappy(cut.span(), FencedBytes(stream.yield).span()), SnappyEnd::kCutShort);
  }
}

}  // namespace pqfeed::snappy_test
