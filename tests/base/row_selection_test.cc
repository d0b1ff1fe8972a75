#include "pqfeed/row_selection.h"

#include <gtest/gtest.h>

#include <random>

#include "pqfeed/error.h"

namespace pqfeed {
namespace {

/// Stretches in which no rows, all rows, few or half are selected.
std::vector<bool> RandomMask(uint64_t rows, std::mt19937& random) {
  std::vector<bool> mask;
  while (mask.size() < rows) {
    const uint32_t share = std::array{0, 1000, 2, 500}[random() % 4];
    for (uint64_t left = random() % (rows + 1); left > 0 && mask.size() < rows; --left) {
      mask.push_back(random() % 1000 < share);
    }
  }
  return mask;
}

TEST(RowSelectionTest, AgreesWithAListOfTheRows) {
  std::mt19937 random(1);
  for (const uint64_t rows : {0, 1, 63, 64, 513, 65536, 131072, 200'001, 262'144, 270'000}) {
    const std::vector<bool> mask = RandomMask(rows, random);
    const std::string stored = RowSelection(rows, [&](uint64_t first, std::span<uint64_t> words) {
                                 for (uint64_t bit = 0; bit < 64 * words.size(); ++bit) {
                                   const bool set = first + bit >= rows || mask[first + bit];
                                   words[bit / 64] |= uint64_t{set} << bit % 64;
                                 }
                               }).Serialize();
    EXPECT_THROW(RowSelection(stored.substr(0, stored.size() - 1)), Error);
    const RowSelection selection(stored);
    std::vector<uint64_t> list;
    for (uint64_t row = 0; row <= rows; ++row) {
      ASSERT_EQ(selection.CountBefore(row), list.size());
      if (row < rows && mask[row]) {
        ASSERT_EQ(selection.Find(list.size()), row);
        list.push_back(row);
      }
    }
    ASSERT_EQ(selection.size(), list.size());
    EXPECT_EQ(selection.NextSelected(list.empty() ? 0 : list.back() + 1), rows);
    const size_t skipped = list.size() / 7;
    std::vector<uint64_t> shown;
    selection.ForEachRun(skipped, list.size() - 2 * skipped, [&](uint64_t begin, uint64_t end) {
      EXPECT_TRUE(shown.empty() || shown.back() + 1 < begin);
      for (; begin < end; ++begin) {
        shown.push_back(begin);
      }
    });
    EXPECT_EQ(shown, std::vector(list.begin() + skipped, list.end() - skipped));
  }
}

}  // namespace
}  // namespace pqfeed
