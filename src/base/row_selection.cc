#include "pqfeed/row_selection.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/fail.h"

namespace pqfeed {

namespace {

constexpr uint64_t kEveryByte = 0x0101'0101'0101'0101;
/// How a part is serialized.
constexpr char kNoRows = 'n';
constexpr char kAllRows = 'a';
constexpr char kSomeRows = 's';

uint64_t BitsBelow(uint64_t bit) { return (uint64_t{1} << bit % 64) - 1; }

/// In each byte, the set bits up to its end. Not every x86 processor counts bits itself.
uint64_t RunningCounts(uint64_t word) {
  word -= word >> 1 & 0x55 * kEveryByte;
  word = (word & 0x33 * kEveryByte) + (word >> 2 & 0x33 * kEveryByte);
  return ((word + (word >> 4)) & 0x0f * kEveryByte) * kEveryByte;
}

uint64_t CountBits(uint64_t word) { return RunningCounts(word) >> 56; }

/// The place of the set bit that has `count` below it.
uint64_t FindBit(uint64_t word, uint64_t count) {
  const uint64_t counts = RunningCounts(word);
  const uint64_t passed = (((count * kEveryByte) | 0x80 * kEveryByte) - counts) >> 7 & kEveryByte;
  const uint64_t shift = (passed * kEveryByte >> 56) * 8;
  word >>= shift;
  for (count -= counts << 8 >> shift & 0xff; count > 0; --count) {
    word &= word - 1;
  }
  return shift + std::countr_zero(word);
}

/// The last entry that is at most `value`, without branches, which would be mispredicted.
template <typename Count>
size_t LastUpTo(const Count* counts, size_t size, uint64_t value) {
  size_t first = 0;
  for (; size > 1; size -= size / 2) {
    first += counts[first + size / 2] <= value ? size / 2 : 0;
  }
  return first;
}

}  // namespace

RowSelection::RowSelection(uint64_t rows, const Marker& mark) : rows_(rows) { Build(mark); }

RowSelection::RowSelection(std::string_view serialized) {
  const auto take = [&](void* out, size_t size) {
    if (serialized.size() < size) {
      Fail(ErrorKind::kUsage, "a stored selection of rows is cut short");
    }
    std::memcpy(out, serialized.data(), size);
    serialized.remove_prefix(size);
  };
  take(&rows_, sizeof rows_);
  Build([&](uint64_t /*first*/, std::span<uint64_t> words) {
    char kind = 0;
    take(&kind, 1);
    if (kind == kSomeRows) {
      take(words.data(), words.size_bytes());
    } else if (kind == kAllRows) {
      std::ranges::fill(words, ~uint64_t{0});
    } else if (kind != kNoRows) {
      Fail(ErrorKind::kUsage, "a stored selection of rows is damaged");
    }
  });
}

void RowSelection::Build(const Marker& mark) {
  counts_.push_back(0);
  Part part;
  for (uint64_t first = 0; first <= rows_; first += kPartRows) {
    part.words.assign(std::min(kPartWords, (rows_ - first) / 64 + 1), 0);
    part.counts.clear();
    mark(first, part.words);
    if (rows_ - first < kPartRows) {
      part.words.back() &= BitsBelow(rows_);
    }
    uint64_t count = 0;
    for (size_t index = 0; index < part.words.size(); ++index) {
      if (index % kBlockWords == 0) {
        part.counts.push_back(static_cast<uint16_t>(count));
      }
      count += CountBits(part.words[index]);
    }
    parts_.push_back(count == 0 || count == kPartRows ? nullptr : std::make_unique<Part>(part));
    counts_.push_back(counts_.back() + count);
  }
}

std::string RowSelection::Serialize() const {
  std::string out(reinterpret_cast<const char*>(&rows_), sizeof rows_);
  for (size_t index = 0; index < parts_.size(); ++index) {
    if (const Part* part = parts_[index].get()) {
      out += kSomeRows;
      out.append(reinterpret_cast<const char*>(part->words.data()), 8 * part->words.size());
    } else {
      out += Word(index * kPartWords) == 0 ? kNoRows : kAllRows;
    }
  }
  return out;
}

uint64_t RowSelection::CountBefore(uint64_t row) const {
  const Part* part = parts_[row / kPartRows].get();
  uint64_t count = counts_[row / kPartRows];
  if (part == nullptr) {
    return count + (row % kPartRows & Word(row / 64));
  }
  const size_t word = row % kPartRows / 64;
  count += part->counts[word / kBlockWords];
  for (size_t index = word - word % kBlockWords; index < word; ++index) {
    count += CountBits(part->words[index]);
  }
  return count + CountBits(part->words[word] & BitsBelow(row));
}

uint64_t RowSelection::Find(uint64_t count) const {
  const size_t number = LastUpTo(counts_.data(), parts_.size(), count);
  const Part* part = parts_[number].get();
  count -= counts_[number];
  if (part == nullptr) {
    return number * kPartRows + count;
  }
  const size_t block = LastUpTo(part->counts.data(), part->counts.size(), count);
  size_t index = block * kBlockWords;
  for (count -= part->counts[block]; count >= CountBits(part->words[index]); ++index) {
    count -= CountBits(part->words[index]);
  }
  return number * kPartRows + 64 * index + FindBit(part->words[index], count);
}

uint64_t RowSelection::NextAfterWord(uint64_t index, uint64_t flip, uint64_t limit) const {
  limit = std::min(limit, rows_);
  while (64 * ++index < limit) {
    if (const uint64_t word = Word(index) ^ flip; word != 0) {
      return std::min(limit, 64 * index + std::countr_zero(word));
    }
    index |= parts_[index / kPartWords] ? 0 : kPartWords - 1;
  }
  return limit;
}

}  // namespace pqfeed
