#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace pqfeed {

/// NumPy's legacy shuffle, which DLIO uses. It differs from std::shuffle.
void ShuffleLikeNumpy(std::span<size_t> items, uint64_t seed);

/// DLIO's `file_shuffle: seed`: which files each rank holds in an epoch. For one thread.
class FileShuffle {
 public:
  /// Each epoch shuffles the last one's lists, so reaching an epoch takes time in proportion.
  static constexpr uint64_t kLastEpoch = 1'000'000;

  FileShuffle(size_t files, size_t ranks, uint64_t seed, bool seed_change_epoch);

  /// Every file once: rank 0's, then rank 1's and so on, then those that DLIO gives to nobody.
  std::span<const size_t> Files(uint64_t epoch);
  size_t files_per_rank() const { return files_.size() / ranks_; }

 private:
  void Reset();
  void Reshuffle();

  size_t ranks_;
  uint64_t seed_;
  bool seed_change_epoch_;
  uint64_t epoch_ = 0;
  std::vector<size_t> files_;
};

}  // namespace pqfeed
