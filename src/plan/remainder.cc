#include "plan/remainder.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"

namespace pqfeed {

Range Remainder::PlacesOf(Range indices) const {
  const Piece& piece = *(std::ranges::upper_bound(pieces_, indices.begin, {}, &Piece::index) - 1);
  uint64_t offset = indices.begin - piece.index;
  uint64_t run = piece.size - offset;
  if (uint64_t bits = piece.bits; bits != 0) {
    for (; offset > 0; --offset) {
      bits &= bits - 1;
    }
    offset = std::countr_zero(bits);
    run = std::countr_one(bits >> offset);
  }
  return {piece.place + offset, piece.place + offset + std::min(run, indices.size())};
}

std::optional<uint64_t> Remainder::IndexOf(uint64_t place) const {
  const auto after = std::ranges::upper_bound(pieces_, place, {}, &Piece::place);
  if (after == pieces_.begin()) {
    return std::nullopt;
  }
  const Piece& piece = *(after - 1);
  const uint64_t offset = place - piece.place;
  if (piece.bits == 0) {
    return offset < piece.size ? std::optional(piece.index + offset) : std::nullopt;
  }
  if (offset >= 64 || (piece.bits >> offset & 1) == 0) {
    return std::nullopt;
  }
  return piece.index + std::popcount(piece.bits & ((uint64_t{1} << offset) - 1));
}

void Remainder::Builder::Remove(Range places) {
  if (places.size() > 0) {
    holes_.push_back({places, {}});
  }
}

void Remainder::Builder::Remove(Range places, std::span<const uint32_t> offsets) {
  if (offsets.empty()) {
    return;
  }
  std::vector<uint64_t> kept(CeilDiv(places.size(), 64), UINT64_MAX);
  kept.back() >>= 64 * kept.size() - places.size();
  for (const uint32_t offset : offsets) {
    kept[offset / 64] &= ~(uint64_t{1} << offset % 64);
  }
  holes_.push_back({places, std::move(kept)});
}

Remainder Remainder::Builder::Build(uint64_t length) {
  Remainder left;
  const auto keep = [&](uint64_t place, uint64_t bits, uint64_t size) {
    if (size > 0) {
      left.pieces_.push_back({left.size_, place, bits, size});
      left.size_ += size;
    }
  };
  std::ranges::sort(holes_, {}, [](const Hole& hole) { return hole.places.begin; });
  uint64_t place = 0;
  for (const Hole& hole : holes_) {
    keep(place, 0, hole.places.begin - place);
    for (size_t word = 0; word < hole.kept.size(); ++word) {
      keep(hole.places.begin + 64 * word, hole.kept[word], std::popcount(hole.kept[word]));
    }
    place = hole.places.end;
  }
  keep(place, 0, length - place);
  return left;
}

}  // namespace pqfeed
