#include "plan/file_shuffle.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "base/fail.h"

namespace pqfeed {
namespace {

constexpr uint64_t kRankSeedStep = 31;

}  // namespace

void ShuffleLikeNumpy(std::span<size_t> items, uint64_t seed) {
  if (items.size() < 2) {
    return;
  }
  // NumPy refuses seeds past 32 bits; we fold them, so that the upper half still matters.
  std::mt19937 random(static_cast<uint32_t>(seed ^ (seed >> 32)));
  for (size_t i = items.size() - 1; i > 0; --i) {
    const size_t mask = std::bit_ceil(i + 1) - 1;
    size_t j = random() & mask;
    while (j > i) {
      j = random() & mask;
    }
    std::swap(items[i], items[j]);
  }
}

FileShuffle::FileShuffle(size_t files, size_t ranks, uint64_t seed, bool seed_change_epoch)
    : ranks_(ranks), seed_(seed), seed_change_epoch_(seed_change_epoch), files_(files) {
  Reset();
}

std::span<const size_t> FileShuffle::Files(uint64_t epoch) {
  if (epoch > kLastEpoch) {
    Fail(ErrorKind::kUsage, "the file shuffle has at most ", kLastEpoch, " epochs");
  }
  if (epoch < epoch_) {
    Reset();
  }
  while (epoch_ < epoch) {
    Reshuffle();
  }
  return files_;
}

void FileShuffle::Reset() {
  epoch_ = 0;
  std::iota(files_.begin(), files_.end(), size_t{0});
  const size_t per_rank = files_per_rank();
  for (size_t place = 0; place < per_rank * ranks_; ++place) {
    files_[place] = place / per_rank + place % per_rank * ranks_;
  }
}

void FileShuffle::Reshuffle() {
  ++epoch_;
  const size_t per_rank = files_per_rank();
  const uint64_t epoch_seed = seed_ + epoch_;
  const uint64_t first_seed = seed_change_epoch_ ? epoch_seed : seed_;
  ShuffleLikeNumpy(std::span(files_).subspan(per_rank * ranks_), first_seed);
  if (per_rank == 0) {
    return;
  }
  // Every rank first shuffles with the same seed, so one permutation serves them all.
  std::vector<size_t> picks(per_rank);
  std::iota(picks.begin(), picks.end(), size_t{0});
  ShuffleLikeNumpy(picks, first_seed);

  const std::vector<size_t> before = files_;
  std::vector<size_t> received(ranks_);
  for (size_t sender = 0; sender < ranks_; ++sender) {
    for (size_t i = 0; i < per_rank; ++i) {
      const size_t receiver = (i + sender) % ranks_;
      files_[receiver * per_rank + received[receiver]++] = before[sender * per_rank + picks[i]];
    }
  }
  for (size_t rank = 0; rank < ranks_; ++rank) {
    ShuffleLikeNumpy(std::span(files_).subspan(rank * per_rank, per_rank),
                     epoch_seed + kRankSeedStep * rank);
  }
}

}  // namespace pqfeed
