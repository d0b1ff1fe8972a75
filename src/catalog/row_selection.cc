#include "catalog/row_selection.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "base/fail.h"
#include "format/footer.h"

namespace pqfeed {
namespace {

constexpr uint64_t kWordBits = 64;
constexpr uint64_t kBlockWords = 8;

uint64_t BitsBelow(uint64_t bit) { return (uint64_t{1} << bit % kWordBits) - 1; }

}  // namespace

RowSelection::RowSelection(std::string_view deleted, uint64_t rows)
    : rows_(rows), words_(rows / kWordBits + 1) {
  deleted = deleted.substr(0, deleted.find_last_not_of('\0') + 1);
  if (!deleted.empty()) {
    const uint64_t last =
        8 * (deleted.size() - 1) + std::bit_width(static_cast<uint8_t>(deleted.back())) - 1;
    if (last >= rows) {
      Corrupt("the table deletes its row ", last, ", but it has only ", rows, " rows");
    }
    std::memcpy(words_.data(), deleted.data(), deleted.size());
  }
  words_.back() |= ~BitsBelow(rows);
  uint64_t count = 0;
  for (size_t index = 0; index < words_.size(); ++index) {
    if (index % kBlockWords == 0) {
      counts_.push_back(count);
    }
    words_[index] = ~words_[index];
    count += std::popcount(words_[index]);
  }
}

uint64_t RowSelection::CountBefore(uint64_t row) const {
  const size_t word = row / kWordBits;
  uint64_t count = counts_[word / kBlockWords];
  for (size_t index = word - word % kBlockWords; index < word; ++index) {
    count += std::popcount(words_[index]);
  }
  return count + std::popcount(words_[word] & BitsBelow(row));
}

uint64_t RowSelection::Find(uint64_t count) const {
  const auto block = std::ranges::upper_bound(counts_, count) - 1;
  size_t index = static_cast<size_t>(block - counts_.begin()) * kBlockWords;
  auto left = static_cast<int>(count - *block);
  for (; left >= std::popcount(words_[index]); ++index) {
    left -= std::popcount(words_[index]);
  }
  uint64_t word = words_[index];
  for (; left > 0; --left) {
    word &= word - 1;
  }
  return index * kWordBits + std::countr_zero(word);
}

uint64_t RowSelection::Next(uint64_t row, uint64_t flip) const {
  size_t index = row / kWordBits;
  uint64_t word = (words_[index] ^ flip) & ~BitsBelow(row);
  while (word == 0 && index + 1 < words_.size()) {
    word = words_[++index] ^ flip;
  }
  return word == 0 ? rows_ : index * kWordBits + std::countr_zero(word);
}

uint64_t RowSelection::Hash() const { return HashBytes(std::as_bytes(std::span(words_))); }

}  // namespace pqfeed
