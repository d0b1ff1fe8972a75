#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pqfeed/loader.h"

namespace pqfeed {

/// How many rows of each source an epoch has, given their sizes and their weights above 0.
std::vector<uint64_t> Quotas(std::span<const uint64_t> sizes, std::span<const double> weights,
                             Stop stop);

/// Which source each row of a mix comes from. Row i of a source is due at (i + 1/2) / weight, so
/// in any stretch each source is within a row or two of its share. Saved states depend on it.
class Schedule {
 public:
  Schedule(std::vector<uint64_t> rows, std::span<const double> weights);

  uint64_t position() const { return position_; }
  uint64_t size() const { return size_; }
  /// A source's rows before position().
  uint64_t taken(size_t source) const { return taken_[source]; }
  /// Of the row at position(), which must be below size().
  size_t source() const { return source_; }

  void Advance();
  void Seek(uint64_t position);

 private:
  void FindNext();

  std::vector<uint64_t> rows_;
  std::vector<double> intervals_;
  std::vector<uint64_t> taken_;
  uint64_t size_ = 0;
  uint64_t position_ = 0;
  size_t source_ = 0;
};

}  // namespace pqfeed
