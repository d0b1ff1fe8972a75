#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "base/streaming_copy.h"
#include "format/bytes.h"

namespace pqfeed {

/// Bytes that lie apart from each other in blocks. All blocks but the last are equally long. Those
/// that it does not own must outlive it.
class SplitBytes {
 public:
  explicit SplitBytes(size_t block_bytes) : block_bytes_(block_bytes) {}

  void Reserve(size_t blocks) { blocks_.reserve(blocks); }
  void Append(Bytes block) {
    blocks_.push_back(block.data());
    end_ += block.size();
  }
  /// A block of its own, to be filled.
  std::span<std::byte> AppendRoom(size_t size) {
    const std::span room(
        owned_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(size)).get(), size);
    Append(room);
    return room;
  }
  /// Later offsets count from there.
  void DropFront(uint64_t bytes) { begin_ += bytes; }

  uint64_t size() const { return end_ - begin_; }
  /// As much of a range as lies in one block. It is not empty, and ends within size().
  Bytes StartOf(ByteRange range) const {
    const uint64_t offset = (begin_ + range.begin) % block_bytes_;
    return {blocks_[(begin_ + range.begin) / block_bytes_] + offset,
            std::min(range.size(), block_bytes_ - offset)};
  }
  void Copy(ByteRange range, std::byte* out) const {
    while (range.size() > 0) {
      const Bytes part = StartOf(range);
      CopyToBatch(part, out);
      range.begin += part.size();
      out += part.size();
    }
  }

 private:
  uint64_t block_bytes_;
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  std::vector<const std::byte*> blocks_;
  std::vector<std::unique_ptr<std::byte[]>> owned_;
};

}  // namespace pqfeed
