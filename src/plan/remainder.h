#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/range.h"

namespace pqfeed {

/// The places of a line that have not been delivered, which form a new, shorter line. It takes a
/// few words for each gap, and three bits a place where delivered ones lie scattered. Immutable.
class Remainder {
 public:
  class Builder;

  uint64_t size() const { return size_; }
  /// The old places of the first of these new ones, as far as they follow one another.
  Range PlacesOf(Range indices) const;
  /// Empty if the old place was delivered.
  std::optional<uint64_t> IndexOf(uint64_t place) const;

 private:
  /// Consecutive places, or where `bits` is not 0 some of the 64 from `place` on.
  struct Piece {
    uint64_t index = 0;
    uint64_t place = 0;
    uint64_t bits = 0;
    uint64_t size = 0;
  };

  std::vector<Piece> pieces_;
  uint64_t size_ = 0;
};

/// Is told what was delivered, in ranges that do not overlap.
class Remainder::Builder {
 public:
  void Remove(Range places);
  /// Only those at these offsets.
  void Remove(Range places, std::span<const uint32_t> offsets);
  /// Of a line of so many places.
  Remainder Build(uint64_t length);

 private:
  struct Hole {
    Range places;
    /// A bit for each place that is kept; empty for none.
    std::vector<uint64_t> kept;
  };

  std::vector<Hole> holes_;
};

}  // namespace pqfeed
