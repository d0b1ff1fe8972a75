// Preloaded into fio, to put its buffers on huge pages, as ours are.
// glibc's tunable for this has no effect in some of its versions.

#include <sys/mman.h>

#include <cstddef>

extern "C" {

void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

[[gnu::visibility("default")]] void* malloc(size_t size) noexcept {
  constexpr size_t kHugePage = 2 << 20;
  if (size < kHugePage) {
    return __libc_malloc(size);
  }
  void* block = __libc_memalign(kHugePage, size);
  if (block != nullptr) {
    madvise(block, size, MADV_HUGEPAGE);
  }
  return block;
}
}
