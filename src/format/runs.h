#pragma once

#include <algorithm>
#include <cstdint>

#include "base/fail.h"
#include "format/bytes.h"

namespace pqfeed {

/// Finds the repeated and bit-packed runs in which Parquet keeps levels and dictionary indices,
/// and unpacks nothing. It can resume from a saved Position with only the bytes from there on.
/// Throws kCorrupt when the runs end before the values asked for.
class RunReader {
 public:
  struct Position {
    /// The next run's header, or inside a packed run the current group of eight.
    uint32_t byte = 0;
    /// Values left in the current run.
    uint32_t left = 0;
    uint32_t repeated_value = 0;
    /// Values already taken from the current group.
    uint8_t phase = 0;
    bool packed = false;
  };

  struct Run {
    uint32_t count = 0;
    uint32_t repeated_value = 0;
    /// Null for a repeated value. Otherwise the values follow the first `phase` at this address.
    const std::byte* packed = nullptr;
    uint32_t phase = 0;
  };

  RunReader(Bytes runs, int bit_width) : RunReader(runs, bit_width, Position{}) {}
  /// `runs` begins at `start.byte`.
  RunReader(Bytes runs, int bit_width, Position start)
      : next_(runs.data()),
        end_(runs.data() + runs.size()),
        end_byte_(start.byte + static_cast<uint32_t>(runs.size())),
        bit_width_(static_cast<uint32_t>(bit_width)),
        left_(start.left),
        repeated_value_(start.repeated_value),
        phase_(start.phase),
        packed_(start.packed) {
    if (bit_width_ > 32) {
      Corrupt("a bit width of ", bit_width, " is more than 32");
    }
  }

  uint32_t bit_width() const { return bit_width_; }
  const std::byte* end() const { return end_; }
  Position position() const {
    return {end_byte_ - static_cast<uint32_t>(rest()), left_, repeated_value_,
            static_cast<uint8_t>(phase_), packed_};
  }

  /// From 1 to `most` values, whose bits lie before end().
  [[gnu::always_inline]] Run Next(uint64_t most) {
    if (left_ == 0) {
      StartRun();
    }
    const auto count = static_cast<uint32_t>(std::min<uint64_t>(most, left_));
    left_ -= count;
    if (!packed_) {
      return {count, repeated_value_};
    }
    const Run run{count, 0, next_, phase_};
    // Some writers leave the last group unpadded, so only the bits really taken must be there.
    const uint64_t taken = uint64_t{phase_} + count;
    if (taken * bit_width_ > rest() * 8) {
      Corrupt("a bit-packed run is cut short");
    }
    next_ += taken / 8 * bit_width_;
    phase_ = taken % 8;
    return run;
  }

  /// How many of the next values repeat one. There must be a next value.
  uint32_t Repeats() {
    if (left_ == 0) {
      StartRun();
    }
    return packed_ ? 0 : left_;
  }

  void Skip(uint64_t count) {
    while (count > 0) {
      count -= Next(count).count;
    }
  }

  /// Reads the next run's header, once the current run is used up.
  [[gnu::always_inline]] void StartRun() {
    const uint64_t header = ReadHeader();
    packed_ = (header & 1) != 0;
    const uint64_t count = packed_ ? header / 2 * 8 : header / 2;
    if (count == 0 || count > UINT32_MAX) {
      Corrupt("a run of levels or indices has length ", uint64_t{count});
    }
    left_ = static_cast<uint32_t>(count);
    if (packed_) {
      return;
    }
    uint64_t value = 0;
    for (uint32_t shift = 0; shift < bit_width_; shift += 8) {
      value |= ReadByte() << shift;
    }
    if (value >> bit_width_ != 0) {
      Corrupt("a run repeats ", uint64_t{value}, ", which does not fit its ", uint32_t{bit_width_},
              " bits");
    }
    repeated_value_ = static_cast<uint32_t>(value);
  }

  /// After a stream's last value: its run may lack its padding, but no more than that.
  void CheckEnd() const {
    if (packed_ && left_ >= 8 && (uint64_t{phase_} + left_) / 8 * bit_width_ > rest()) {
      Corrupt("a bit-packed run is cut short");
    }
  }

 private:
  uint64_t rest() const { return static_cast<uint64_t>(end_ - next_); }

  [[gnu::always_inline]] uint64_t ReadByte() {
    if (next_ == end_) {
      Corrupt("the runs of levels or indices end before the page's values do");
    }
    return static_cast<uint64_t>(*next_++);
  }

  [[gnu::always_inline]] uint64_t ReadHeader() {
    uint64_t byte = ReadByte();
    uint64_t header = byte & 0x7f;
    for (int shift = 7; byte >= 0x80; shift += 7) {
      if (shift > 28) {
        Corrupt("a run of levels or indices has a header of more than five bytes");
      }
      byte = ReadByte();
      header |= (byte & 0x7f) << shift;
    }
    return header;
  }

  const std::byte* next_;
  const std::byte* end_;
  uint32_t end_byte_;
  uint32_t bit_width_;
  uint32_t left_;
  uint32_t repeated_value_;
  uint32_t phase_;
  bool packed_;
};

}  // namespace pqfeed
