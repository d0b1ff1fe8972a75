#include "base/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kSmallestMapping = 64 * kKiB;

size_t AlignmentOf(size_t size) { return size % kDiskBlock == 0 ? kDiskBlock : kCacheLine; }

std::byte* Map(size_t size) {
  const size_t length = RoundUp(size, static_cast<size_t>(sysconf(_SC_PAGESIZE)));
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapping =
      mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    return nullptr;
  }
  auto* start = static_cast<std::byte*>(mapping);
  if (slack == 0) {
    return start;
  }
  // Only whole, aligned 2 MiB stretches can become huge pages.
  const auto address = reinterpret_cast<uintptr_t>(start);
  const size_t lead = RoundUp(address, kHugePage) - address;
  if (lead > 0) {
    munmap(start, lead);
  }
  munmap(start + lead + length, slack - lead);
  madvise(start + lead, length, MADV_HUGEPAGE);
  return start + lead;
}

}  // namespace

size_t Buffer::Footprint(size_t size) {
  return size == 0 || size >= kSmallestMapping ? size : size + AlignmentOf(size);
}

Buffer::Buffer(size_t size) : size_(size) {
  if (size == 0) {
    return;
  }
  // glibc's aligned_alloc cannot reuse the hole that an equal block left, so that a cache which
  // keeps replacing small pages would come to take twice their size.
  void* start = size < kSmallestMapping ? heap_block_ = std::malloc(Footprint(size)) : Map(size);
  if (start == nullptr) {
    Fail(ErrorKind::kMemory, "the system refused ", FormatBytes(size), " of memory");
  }
  size_t room = Footprint(size);
  data_ = static_cast<std::byte*>(std::align(AlignmentOf(size), size, start, room));
}

void Buffer::Grow(size_t size, size_t used) {
  if (used == 0) {
    *this = Buffer();
  }
  Buffer larger(size);
  if (size_ >= kHugePage &&
      mremap(data_, size_, size, MREMAP_MAYMOVE | MREMAP_FIXED, larger.data_) != MAP_FAILED) {
    data_ = nullptr;
    size_ = 0;
  } else {
    std::copy_n(data_, used, larger.data_);
  }
  *this = std::move(larger);
}

Buffer::~Buffer() {
  if (size_ < kSmallestMapping) {
    std::free(heap_block_);
  } else {
    munmap(data_, size_);
  }
}

}  // namespace pqfeed
