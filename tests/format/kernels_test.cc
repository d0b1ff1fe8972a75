#include "format/kernels.h"

#include <algorithm>
#include <bit>
#include <random>

#include "format/hybrid.h"
#include "support/fenced_bytes.h"
#include "support/files.h"
#include "support/instruction_sets.h"

namespace pqfeed::kernels_test {

using Integers = std::vector<uint32_t>;
using Kernels = WithInstructionSet;
WITH_EVERY_INSTRUCTION_SET(Kernels);

std::string PackBits(const Integers& values, int width) {
  std::string packed((values.size() * width + 7) / 8, '\0');
  for (size_t bit = 0; bit < values.size() * width; ++bit) {
    const unsigned set = (values[bit / width] >> (bit % width)) & 1U;
    packed[bit / 8] = static_cast<char>(packed[bit / 8] | (set << (bit % 8)));
  }
  return packed;
}

/// A random mix of repeated and bit-packed runs, with the last group unpadded.
std::string EncodeRuns(const Integers& values, int width, std::mt19937& random) {
  std::string runs;
  for (auto at = values.begin(); at != values.end();) {
    if (random() % 2 == 0) {
      const auto limit = at + std::min<ptrdiff_t>(63, values.end() - at);
      const auto end = std::find_if(at, limit, [&](uint32_t value) { return value != *at; });
      runs += static_cast<char>((end - at) << 1) + PackBits({*at}, (width + 7) / 8 * 8);
      at = end;
    } else {
      const auto count = std::min<ptrdiff_t>(8 * (1 + random() % 20), values.end() - at);
      runs += static_cast<char>((count + 7) / 8 << 1 | 1) + PackBits({at, at + count}, width);
      at += count;
    }
  }
  return runs;
}

/// Stretches of equal, consecutive and unrelated values below `limit`.
Integers RandomIndices(size_t count, uint64_t limit, std::mt19937& random) {
  Integers values(count);
  for (size_t i = 0, kind = 2; i < count; ++i) {
    const uint64_t value = kind == 2 || random() % 64 == 0 ? random() : values[i - 1] + kind;
    values[i] = static_cast<uint32_t>(value % limit);
    kind = random() % 50 == 0 ? random() % 3 : kind;
  }
  return values;
}

TEST_P(Kernels, UnpackEveryWidth) {
  std::mt19937 random(1);
  for (int width = 0; width <= 32; ++width) {
    for (const size_t count : {0, 1, 15, 16, 17, 203}) {
      const Integers values = RandomIndices(count, uint64_t{1} << width, random);
      const FencedBytes out(count * 4);
      auto* unpacked = reinterpret_cast<uint32_t*>(out.data());
      Unpack(FencedBytes(PackBits(values, width)).span(), width, count, unpacked);
      EXPECT_EQ(Integers(unpacked, unpacked + count), values) << width;
    }
  }
}

TEST_P(Kernels, UnpackLevels) {
  for (unsigned seed = 0; seed < 90; ++seed) {
    std::mt19937 random(seed);
    const int width = seed % 2 == 0 ? 1 : static_cast<int>(seed / 2 % 9);
    const Integers levels = RandomIndices(1 + random() % 700, 1U << width, random);
    const std::string runs = EncodeRuns(levels, width, random);
    const FencedBytes out(levels.size());
    const std::span bytes(reinterpret_cast<uint8_t*>(out.data()), levels.size());
    const auto unpack = [&, first = random() % levels.size()](const std::string& stored) {
      const FencedBytes input(stored);
      RunReader reader(input.span(), width);
      UnpackLevels(reader, bytes.first(first));
      UnpackLevels(reader, bytes.subspan(first));
    };
    unpack(runs);
    ASSERT_EQ(Integers(bytes.begin(), bytes.end()), levels) << "seed " << seed;
    EXPECT_THROW(unpack(runs.substr(0, runs.size() - 1)), Error);
  }
}

TEST_P(Kernels, UnpackIndicesAndCheckThem) {
  for (unsigned seed = 0; seed < 99; ++seed) {
    std::mt19937 random(seed);
    const auto width = static_cast<int>(1 + seed % 32);
    const auto size = static_cast<uint32_t>(1 + random() % ((uint64_t{1} << width) - 1));
    Integers indices = RandomIndices(1 + random() % 700, size, random);
    const auto unpack = [&] {
      const FencedBytes runs(EncodeRuns(indices, width, random));
      const FencedBytes out(indices.size() * 4);
      const std::span found(reinterpret_cast<uint32_t*>(out.data()), indices.size());
      RunReader reader(runs.span(), width);
      UnpackIndices(reader, size, found);
      return Integers(found.begin(), found.end());
    };
    ASSERT_EQ(unpack(), indices) << "seed " << seed;
    indices[random() % indices.size()] = size;
    EXPECT_ERROR(unpack(), kCorrupt, Cat("index ", size, " is past"));
  }
}

TEST_P(Kernels, MarkLevelsAndRankTheMarks) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    const FencedBytes stored(RandomBytes(random() % 300, seed));
    const std::span levels(reinterpret_cast<const uint8_t*>(stored.data()), stored.span().size());
    const auto least = static_cast<uint8_t>(seed < 5 ? 0 : random());
    const auto other_least = static_cast<uint8_t>(random());
    std::vector<uint64_t> marks((levels.size() + 63) / 64);
    std::vector<uint64_t> others(marks.size());
    MarkLevels(levels, least, marks.data());
    MarkLevels(levels, other_least, others.data());
    Integers expected;
    uint32_t before = 7;
    for (const uint8_t level : levels) {
      expected.insert(expected.end(), level >= least ? 1 : 0, before);
      before += level >= other_least ? 1 : 0;
    }
    Integers ranks(levels.size());
    const MarkCounts counts = RankMarks(marks, others.data(), 7, ranks.data());
    ranks.resize(counts.marks);
    EXPECT_EQ(ranks, expected) << "seed " << seed;
    EXPECT_EQ(counts.others, before - 7);
  }
}

TEST_P(Kernels, GatherFromTablesOfEverySize) {
  std::mt19937 random(1);
  for (const uint32_t width : {1, 2, 4, 8}) {
    for (const uint32_t size : {1, 2, 8, 9, 16, 17, 32, 33, 64, 65, 200, 256, 257, 3001}) {
      SCOPED_TRACE(Cat(size, " values of ", width, " bytes"));
      const std::string values = RandomBytes(size * width, size);
      const FencedBytes table(values);
      Integers indices = RandomIndices(100 + random() % (size % 2 == 0 ? 600 : 5000), size, random);
      const size_t first = random() % 50;
      indices[first + 20] = size - 1;
      const auto gather = [&](int bits) {
        const FencedBytes runs(EncodeRuns(indices, bits, random));
        const FencedBytes out((indices.size() - first) * width);
        RunReader reader(runs.span(), bits);
        reader.Skip(first);
        Gather(reader, indices.size() - first, {table.data(), size, width}, out.data());
        return out.str();
      };
      std::string expected;
      for (size_t i = first; i < indices.size(); ++i) {
        expected += values.substr(indices[i] * width, width);
      }
      EXPECT_EQ(gather(std::bit_width(size - 1)), expected);
      EXPECT_EQ(gather(static_cast<int>(12 + random() % 21)), expected);
      indices[first + random() % (indices.size() - first)] = size;
      EXPECT_ERROR(gather(std::bit_width(size)), kCorrupt, Cat("index ", size, " is past"));
    }
  }
}

TEST_P(Kernels, JoinArraysOfEveryLength) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    std::mt19937 random(seed);
    const auto length_bytes = static_cast<uint32_t>(random() % 2 * 4);
    const uint32_t base = random() % 1000;
    Integers starts = {base};
    const size_t count = 1 + random() % 50;
    while (starts.size() <= count) {
      starts.push_back(starts.back() + length_bytes + random() % (2U << seed % 8));
    }
    const std::string source = RandomBytes(starts.back() - base, seed);
    Integers indices = RandomIndices(count, count, random);
    const bool indexed = seed % 3 != 0;
    std::string expected;
    for (size_t i = 0; i < count; ++i) {
      const size_t index = indexed ? indices[i] : i;
      expected += source.substr(starts[index] - base + length_bytes,
                                starts[index + 1] - starts[index] - length_bytes);
    }
    const PickedArrays values{{starts.data(), length_bytes, base},
                              indexed ? indices.data() : nullptr,
                              count,
                              random() % 36};
    const FencedBytes out(expected.size());
    ASSERT_TRUE(JoinArrays(values, FencedBytes(source).span(), out.span()).empty());
    ASSERT_EQ(out.str(), expected) << "seed " << seed;
    if (!expected.empty()) {
      EXPECT_ERROR(JoinArrays(values, FencedBytes(source).span(), out.span().subspan(1)), kCorrupt,
                   "changed");
    }
  }
}

TEST_P(Kernels, AddDeltasOfEveryWidth) {
  std::mt19937_64 random(1);
  for (uint32_t round = 0; round < 4 * 65; ++round) {
    const uint32_t bits = round % 65;
    const size_t width = round % 2 == 0 ? 4 : 8;
    const auto skipped = static_cast<uint32_t>(random() % 3 * (random() % 20));
    const size_t count = 1 + random() % 130;
    const std::string packed = RandomBytes(((skipped + count) * bits + 7) / 8, round);
    const FencedBytes input(packed);
    const Deltas deltas{input.span(), bits, skipped, count, random()};
    const uint64_t first = random();
    uint64_t value = first;
    std::string expected;
    for (size_t index = skipped; index < skipped + count; ++index) {
      value += deltas.least;
      for (size_t bit = index * bits; bit < (index + 1) * bits; ++bit) {
        value += static_cast<uint64_t>(packed[bit / 8] >> bit % 8 & 1) << (bit - index * bits);
      }
      expected.append(reinterpret_cast<const char*>(&value), width);
    }
    const FencedBytes out(count * width);
    for (std::byte* const to : {out.data(), static_cast<std::byte*>(nullptr)}) {
      ASSERT_EQ((AddDeltas({&deltas, 1}, first, width, to) ^ value) << (64 - 8 * width), 0U)
          << round;
    }
    ASSERT_EQ(out.str(), expected) << round;
  }
}

TEST_P(Kernels, NarrowKeepsTheLowBytes) {
  for (const size_t width : {1, 2}) {
    for (const size_t count : {0, 1, 16, 31, 32, 101}) {
      const std::string values = RandomBytes(count * 4);
      std::string expected;
      for (size_t i = 0; i < count; ++i) {
        expected += values.substr(i * 4, width);
      }
      const FencedBytes out(count * width);
      Narrow(FencedBytes(values).data(), count, width, out.data());
      EXPECT_EQ(out.str(), expected);
    }
  }
}

TEST_P(Kernels, JoinStreamsOfEveryWidth) {
  for (const size_t width : {1, 2, 3, 4, 8, 16}) {
    for (const size_t count : {0, 1, 16, 63, 64, 201}) {
      const size_t stride = count + 5;
      const std::string streams = RandomBytes((width - 1) * stride + count);
      std::string expected;
      for (size_t at = 0; at < count * width; ++at) {
        expected += streams[at % width * stride + at / width];
      }
      const FencedBytes out(count * width);
      JoinStreams(FencedBytes(streams).data(), stride, width, count, out.data());
      EXPECT_EQ(out.str(), expected);
    }
  }
}

TEST_P(Kernels, ExpandNullsInPlace) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const size_t width = size_t{1} << seed % 4;
    const std::string fill = RandomBytes(width, seed + 1000);
    std::vector<uint8_t> valid(random() % 600);
    const std::string values = RandomBytes(valid.size() * width, seed);
    std::string expected;
    size_t present = 0;
    for (uint8_t& flag : valid) {
      flag = random() % 10 < seed % 11 ? 1 : 0;
      expected += flag == 1 ? values.substr(present++ * width, width) : fill;
    }
    ASSERT_EQ(CountOnes(valid), present);
    const FencedBytes out(values);
    ExpandNulls(out.data(), width, valid, present, FencedBytes(fill).data());
    ASSERT_EQ(out.str(), expected) << "seed " << seed;
  }
}

TEST_P(Kernels, HybridDecoderResumesAnywhere) {
  for (unsigned seed = 0; seed < 33; ++seed) {
    std::mt19937 random(seed);
    const auto bits = static_cast<int>(seed);
    const Integers values = RandomIndices(700, uint64_t{1} << bits, random);
    const FencedBytes runs(EncodeRuns(values, bits, random));
    Integers found(values.begin(), values.begin() + random() % 300);
    HybridDecoder skipper(runs.span(), bits);
    skipper.Skip(found.size());
    HybridDecoder decoder(runs.span().subspan(skipper.position().byte), bits, skipper.position());
    while (found.size() < values.size()) {
      const auto run = decoder.Next(std::min<size_t>(1 + random() % 99, 700 - found.size()));
      found.insert(found.end(), run.values.empty() ? run.count : 0, run.repeated_value);
      found.insert(found.end(), run.values.begin(), run.values.end());
    }
    ASSERT_EQ(found, values) << "seed " << seed;
  }
}

TEST(Runs, RefuseWhatIsEmptyShortOrTooWide) {
  const auto skip = [](const std::string& runs, int bits = 8) {
    RunReader(FencedBytes(runs).span(), bits).Skip(8);
  };
  EXPECT_ERROR(skip({0, 1}), kCorrupt, "length 0");
  EXPECT_ERROR(skip({3, 1, 2}), kCorrupt, "cut short");
  EXPECT_ERROR(skip({4, 1}), kCorrupt, "end before");
  EXPECT_ERROR(skip({16, 2}, 1), kCorrupt, "does not fit its 1 bits");
  EXPECT_ERROR(skip({16, 2}, 33), kCorrupt, "more than 32");
}

}  // namespace pqfeed::kernels_test
