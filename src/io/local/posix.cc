#include "io/local/posix.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "base/fail.h"
#include "io/store.h"

namespace pqfeed {

void FailSystem(int code, std::string_view path, std::string_view action) {
  const std::string message =
      Cat(path, ": cannot ", action, ": ", std::generic_category().message(code));
  if (code == EMFILE || code == ENFILE) {
    throw OutOfDescriptors(message);
  }
  Fail(code == ENOENT ? ErrorKind::kNotFound : ErrorKind::kIo, message);
}

bool LivesInMemory(int fd) {
  struct statfs status{};
  return fstatfs(fd, &status) == 0 &&
         (status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC);
}

std::optional<uint32_t> DirectOffsetAlignment(int fd) {
  // STATX_DIOALIGN and the place of stx_dio_offset_align, from Linux 6.1's uapi/linux/stat.h. The
  // wheel is built with older headers, and runs on newer kernels.
  constexpr uint32_t kWanted = 0x2000;
  constexpr size_t kPlace = 0x9c;
  struct statx status{};
  static_assert(sizeof status == 0x100);
  if (statx(fd, "", AT_EMPTY_PATH, kWanted, &status) != 0 || (status.stx_mask & kWanted) == 0) {
    return std::nullopt;
  }
  uint32_t alignment = 0;
  std::memcpy(&alignment, reinterpret_cast<const std::byte*>(&status) + kPlace, sizeof alignment);
  return alignment;
}

std::string NearestExisting(const std::string& path) {
  std::error_code error;
  std::filesystem::path at = std::filesystem::absolute(path.empty() ? "." : path, error);
  while (at.has_relative_path() && !std::filesystem::exists(at, error)) {
    at = at.parent_path();
  }
  return at;
}

}  // namespace pqfeed
