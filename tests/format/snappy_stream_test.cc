#include "format/snappy_stream.h"

#include <arrow/util/compression.h>

#include <random>

#include "support/compressed.h"
#include "support/fenced_bytes.h"
#include "support/files.h"

namespace pqfeed::snappy_stream_test {

std::string Part(const SplitBytes& split, ByteRange range) {
  const FencedBytes out(range.size());
  split.Copy(range, out.data());
  return out.str();
}

std::optional<std::string> Whole(const std::string& stored, size_t yield, size_t block_bytes) {
  const FencedBytes input(stored);
  const auto split = SplitSnappy(input.span(), yield, [](uint64_t) {}, block_bytes);
  return split ? std::optional(Part(*split, {0, split->size()})) : std::nullopt;
}

TEST(SplitSnappy, DecompressesOnlyTheBlocksThatShrank) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    std::string text = RandomBytes(8 * kSnappyBlockBytes + seed % 2 * (random() % 60'000), seed);
    text.replace(random() % 8 * kSnappyBlockBytes, 300, 300, 'a');
    const FencedBytes stored(Compressed(arrow::Compression::SNAPPY, text));
    uint64_t charged = 0;
    const auto split =
        SplitSnappy(stored.span(), text.size(), [&](uint64_t bytes) { charged += bytes; });
    ASSERT_TRUE(split);
    EXPECT_EQ(charged / kSnappyBlockBytes, 1U);
    EXPECT_EQ(Part(*split, {0, split->size()}), text);
    const size_t begin = random() % text.size();
    const size_t size = random() % (text.size() - begin);
    EXPECT_EQ(Part(*split, {begin, begin + size}), text.substr(begin, size));
  }
}

TEST(SplitSnappy, LeavesWhatCompresses) {
  const std::string text = RandomBytes(4 * kSnappyBlockBytes) + std::string(50'000, 'a');
  EXPECT_EQ(Whole(Compressed(arrow::Compression::SNAPPY, text), text.size(), kSnappyBlockBytes),
            std::nullopt);
}

TEST(SplitSnappy, LeavesOtherBlocksAndDamage) {
  using namespace std::string_literals;
  const std::string three_blocks = "\014abcd\014efgh\014ijkl";
  EXPECT_EQ(Whole("\020" + three_blocks + "\014mnop", 16, 4), "abcdefghijklmnop");
  EXPECT_EQ(Whole("\020" + three_blocks + "\004mn\004op", 16, 4), "abcdefghijklmnop");
  // A copy from the block before, and a literal that lies across two blocks.
  EXPECT_EQ(Whole("\020" + three_blocks + "\001\004", 16, 4), std::nullopt);
  EXPECT_EQ(Whole("\020\014abcd\014efgh\034ijklmnop", 16, 4), std::nullopt);
  // Cut short, too long, and of another size than the page's header says.
  EXPECT_EQ(Whole("\020" + three_blocks + "\014mno", 16, 4), std::nullopt);
  EXPECT_EQ(Whole("\020" + three_blocks + "\014mnop\000q"s, 16, 4), std::nullopt);
  EXPECT_EQ(Whole("\021" + three_blocks + "\014mnop", 16, 4), std::nullopt);
}

}  // namespace pqfeed::snappy_stream_test
