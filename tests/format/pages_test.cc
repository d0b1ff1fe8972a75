#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <random>

#include "format/levels.h"
#include "format/npy.h"
#include "format/page_header.h"
#include "support/files.h"

namespace pqfeed {
namespace {

using Numbers = std::vector<uint32_t>;

Bytes View(const std::string& text) { return std::as_bytes(std::span(text)); }

std::string Pack(const Numbers& values, int width) {
  std::string packed((values.size() * width + 7) / 8, '\0');
  for (size_t bit = 0; bit < values.size() * width; ++bit) {
    const unsigned set = (values[bit / width] >> (bit % width)) & 1U;
    packed[bit / 8] = static_cast<char>(packed[bit / 8] | (set << (bit % 8)));
  }
  return packed;
}

/// Encodes with a random mix of repeated and bit-packed runs, and leaves the last group unpadded.
std::string Encode(const Numbers& values, int width, std::mt19937& random) {
  std::string runs;
  for (auto at = values.begin(); at != values.end();) {
    if (random() % 2 == 0) {
      const auto limit = at + std::min<ptrdiff_t>(8000, values.end() - at);
      const auto end = std::find_if(at, limit, [&](uint32_t value) { return value != *at; });
      const ptrdiff_t header = (end - at) << 1;
      runs += {static_cast<char>(header | 0x80), static_cast<char>(header >> 7)};
      runs += Pack({*at}, (width + 7) / 8 * 8);
      at = end;
    } else {
      const auto count = std::min<ptrdiff_t>(8 * (1 + random() % 63), values.end() - at);
      runs += static_cast<char>((count + 7) / 8 << 1 | 1) + Pack({at, at + count}, width);
      at += count;
    }
  }
  return runs;
}

struct LevelRules {
  Nesting nesting;
  Numbers lengths;
};

/// Nullable lists of nullable values, `depth` deep.
LevelRules Lists(int depth, Numbers lengths) {
  Nesting nesting{static_cast<uint8_t>(2 * depth + 1)};
  for (int level = 1; level <= depth; ++level) {
    nesting.item_definition.push_back(2 * level);
  }
  return {nesting, std::move(lengths)};
}

PageRows Scan(const LevelRules& rules, const Numbers& repetitions, Numbers definitions = {},
              uint64_t carry = 0, unsigned seed = 1) {
  std::mt19937 random(seed);
  definitions.resize(repetitions.size(), rules.nesting.max_definition);
  const auto bits = [](size_t most) { return static_cast<int>(std::bit_width(most)); };
  const std::string first = Encode(repetitions, bits(rules.nesting.depth()), random);
  const std::string second = Encode(definitions, bits(rules.nesting.max_definition), random);
  return ScanLevels(rules.nesting, rules.lengths,
                    {View(first), View(second), static_cast<uint32_t>(repetitions.size())},
                    {carry, 10, 100'000}, [](uint64_t) {});
}

TEST(Levels, EqualTotalsAreNotEqualRows) {
  EXPECT_EQ(Scan(Lists(1, {3}), {0, 1, 1, 0, 1, 1}).rows, 2U);
  EXPECT_ERROR(Scan(Lists(1, {3}), {0, 1, 0, 1, 1, 1}), kUnsupported, "row 10 ");
  EXPECT_ERROR(Scan(Lists(1, {3}), {0, 1, 1, 0, 1, 1, 1, 0}), kUnsupported, "row 11 ");
  EXPECT_ERROR(Scan(Lists(2, {2, 3}), {0, 2, 1, 2, 1, 2}), kUnsupported, "row 10 ");
}

TEST(Levels, ARowCanSpanPages) {
  const PageRows page = Scan(Lists(1, {4}), {1, 0, 1, 1, 1, 0, 1}, {}, 3);
  EXPECT_TRUE(page.continued == 1 && page.regular());
  EXPECT_EQ(page.rows, 3U);
  EXPECT_EQ(page.carry, 2U);
  EXPECT_ERROR(Scan(Lists(1, {4}), {1, 0, 1, 1, 1}), kUnsupported, "row 9 ");
}

TEST(Levels, NullAndEmptyRows) {
  const PageRows page = Scan(Lists(1, {}), {0, 1, 0, 0, 0}, {3, 3, 0, 1, 3});
  EXPECT_EQ(page.lists[0].starts, (Numbers{0, 2, 2, 2, 3}));
  EXPECT_EQ(page.lists[0].valid, (std::vector<uint8_t>{1, 0, 1, 1}));
  EXPECT_ERROR(Scan(Lists(1, {2}), {0, 1, 0}, {3, 3, 1}), kUnsupported, "row 11 does not have");
}

TEST(Levels, NullsAtEveryDepth) {
  // [[1, null], null, []], null, [[2]]
  const PageRows page = Scan(Lists(2, {}), {0, 2, 1, 1, 0, 0}, {5, 4, 2, 3, 0, 5});
  EXPECT_EQ(page.lists[0].starts, (Numbers{0, 3, 3, 4}));
  EXPECT_EQ(page.lists[0].valid, (std::vector<uint8_t>{1, 0, 1}));
  EXPECT_EQ(page.lists[1].starts, (Numbers{0, 2, 2, 2, 3}));
  EXPECT_EQ(page.lists[1].valid, (std::vector<uint8_t>{1, 0, 1, 1}));
  EXPECT_EQ(page.valid, (std::vector<uint8_t>{1, 0, 1}));
  EXPECT_EQ(page.ValuesBefore(2), 1U);
  EXPECT_EQ(page.values, 2U);
}

/// Makes random rows for Lists(depth), and notes both their levels and what a scan should find.
struct RandomLists {
  RandomLists(size_t depth, unsigned seed) : random(seed), starts(depth), valid(depth + 1) {
    while (repetitions.size() < 3000) {
      AddSlot(0, 0);
    }
    for (size_t level = 0; level < depth; ++level) {
      starts[level].push_back(valid[level + 1].size());
    }
  }

  void AddSlot(uint32_t level, uint32_t repetition) {
    const bool null = random() % 2000 < null_rate;
    valid[level].push_back(null ? 0 : 1);
    size_t items = 0;
    if (level < starts.size()) {
      starts[level].push_back(valid[level + 1].size());
      items = null ? 0 : random() % (level + 1 == starts.size() && random() % 99 == 0 ? 2000 : 5);
    }
    if (items == 0) {
      repetitions.push_back(repetition);
      definitions.push_back(2 * level + (null ? 0 : 1));
    }
    for (size_t item = 0; item < items; ++item) {
      AddSlot(level + 1, item == 0 ? repetition : level + 1);
    }
  }

  std::mt19937 random;
  size_t null_rate = std::array{0, 1, 300}[random() % 3];
  Numbers repetitions;
  Numbers definitions;
  std::vector<Numbers> starts;
  std::vector<std::vector<uint8_t>> valid;
};

TEST(Levels, RandomListsOfEveryDepth) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const int depth = 1 + static_cast<int>(seed % 4);
    RandomLists lists(depth, seed);
    const PageRows page = Scan(Lists(depth, {}), lists.repetitions, lists.definitions, 0, seed);
    for (int level = 0; level <= depth; ++level) {
      const std::vector<uint8_t>& valid = lists.valid[level];
      ASSERT_EQ(level < depth ? page.lists[level].valid : page.valid,
                std::ranges::count(valid, 0) > 0 ? valid : std::vector<uint8_t>());
      ASSERT_TRUE(level == depth || page.lists[level].starts == lists.starts[level]);
    }
    ASSERT_EQ(page.value_slots, lists.valid[depth].size());

    const std::string stored = Encode(lists.repetitions, std::bit_width(0U + depth), lists.random);
    const RowCount rows = CountRows(View(stored), depth, lists.repetitions.size());
    const auto last_row = std::find(lists.repetitions.rbegin(), lists.repetitions.rend(), 0);
    ASSERT_EQ(rows.begun, lists.valid[0].size());
    ASSERT_EQ(rows.last_entries, 1 + (last_row - lists.repetitions.rbegin()));

    // An entry cannot go on with a list after one that left none open.
    const size_t entry = 1 + lists.random() % (lists.repetitions.size() - 1);
    lists.definitions[entry - 1] = 0;
    lists.repetitions[entry - 1] = 0;
    lists.repetitions[entry] = 1;
    EXPECT_ERROR(Scan(Lists(depth, {}), lists.repetitions, lists.definitions), kCorrupt,
                 "has not begun");
  }
}

TEST(Levels, OnlyAnOpenListCanGoOn) {
  EXPECT_EQ(Scan(Lists(2, {}), {2, 1, 0}, {}, 2).continued, 2U);
  EXPECT_ERROR(Scan(Lists(2, {}), {2, 1, 0}, {}, 1), kCorrupt, "has not begun");
  EXPECT_ERROR(Scan(Lists(1, {}), {0, 1}, {1, 3}), kCorrupt, "has not begun");
}

TEST(Levels, TheOldEncodingIsPackedFromTheHighBit) {
  const auto free = [](uint64_t) {};
  const auto runs = HybridFromBitPacked(View("\xE3\x40"), 2, 5, free);  // 3 2 0 3 1
  const PageRows page = ScanLevels({3}, {}, {{}, runs, 5}, {.rows_left = 5}, free);
  EXPECT_EQ(page.valid, (std::vector<uint8_t>{1, 0, 0, 1, 0}));
}

TEST(Levels, AnyOneWrongLevelIsSeen) {
  const LevelRules rules = Lists(3, {2, 3, 5});
  Numbers repetitions(30 * 40);
  for (size_t i = 0; i < repetitions.size(); ++i) {
    repetitions[i] = i % 30 == 0 ? 0 : (i % 15 == 0 ? 1 : (i % 5 == 0 ? 2 : 3));
  }
  std::mt19937 random(1);
  for (unsigned round = 0; round < 100; ++round) {
    // The right levels come first, so that remembering them must not let the wrong ones through.
    ASSERT_EQ(Scan(rules, repetitions, {}, 0, round).rows, 40U);
    Numbers wrong = repetitions;
    wrong[random() % wrong.size()] ^= 1 + random() % 3;
    EXPECT_THROW(Scan(rules, wrong, {}, 0, round), Error);
  }
}

TEST(PageHeader, AsksForMoreUntilItIsWhole) {
  const std::string header("\x15\x00\x15\x28\x15\x28\x2c\x15\x0a\x15\x00\x15\x06\x15\x06\x00\x00",
                           17);
  for (size_t size = 0; size < header.size(); ++size) {
    EXPECT_FALSE(ParsePageHeader(View(header).first(size))) << size;
  }
  const PageHeader parsed = ParsePageHeader(View(header + "body")).value();
  EXPECT_EQ(parsed.total_bytes(), 37U);
  EXPECT_EQ(parsed.entries, 5U);
  EXPECT_ERROR(ParsePageHeader(View("\x15\x02" + header.substr(2))), kCorrupt, "does not match");
  EXPECT_ERROR(ParsePageHeader(View(std::string(100, '\xfc'))), kCorrupt, "nest deeper");
}

std::string Npy(const std::string& header, size_t value_bytes) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(value_bytes, 'v');
}

TEST(Npy, ChecksTheHeaderAgainstTheValues) {
  const std::string header = "{'descr': '<u2', 'fortran_order': False, 'shape': (2, 3), }  \n";
  EXPECT_EQ(ParseNpy(View(Npy(header, 12))).shape, (std::vector<int64_t>{2, 3}));
  EXPECT_ERROR(ParseNpy(View(Npy(header, 10))), kCorrupt, "describes 12 bytes");
  EXPECT_ERROR(ParseNpy(View(Npy("{'descr': '>u2'}", 2))), kUnsupported, "'>u2'");
  EXPECT_ERROR(ParseNpy(View(Npy("{'descr':'|u1','fortran_order':True,'shape':(2,2)}", 4))),
               kUnsupported, "Fortran");
}

}  // namespace
}  // namespace pqfeed
