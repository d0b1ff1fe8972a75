#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace pqfeed {

/// Bytes, and whatever keeps them there.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;

  SharedBytes Part(size_t offset, size_t size) const {
    return {bytes.subspan(offset, size), owner};
  }
};

/// The same for memory that is yet to be filled.
struct SharedMemory {
  std::span<std::byte> bytes;
  std::shared_ptr<const void> owner;

  operator SharedBytes() const { return {bytes, owner}; }  // NOLINT(google-explicit-constructor)
};

}  // namespace pqfeed
