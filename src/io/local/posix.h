#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace pqfeed {

/// The system calls that move a file's bytes, as a seam that tests wrap to inject faults.
/// Thread-safe. Each reports failure as the call itself does, through errno.
class SystemCalls {
 public:
  virtual ~SystemCalls() = default;

  virtual int Open(const char* path, int flags) { return open(path, flags, 0666); }
  virtual int Fstat(int fd, struct stat* status) { return fstat(fd, status); }
  virtual ssize_t Pread(int fd, void* out, size_t size, off_t offset) {
    return pread(fd, out, size, offset);
  }
  virtual ssize_t Write(int fd, const void* bytes, size_t size) { return write(fd, bytes, size); }
  virtual int Sync(int fd) { return fdatasync(fd); }
};

/// Owns a file descriptor, or none if it is negative.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  ~Descriptor() {
    if (fd_ >= 0) {
      close(fd_);
    }
  }
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

/// Throws "PATH: cannot ACTION: what `code` means", as the kind of error that suits the code.
[[noreturn]] void FailSystem(int code, std::string_view path, std::string_view action);

inline int64_t ModifiedNanoseconds(const struct stat& status) {
  constexpr uint64_t kSecond = 1'000'000'000;  // unsigned, so that absurd dates wrap
  return static_cast<int64_t>(status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec);
}

/// Whether the page cache is all the storage that this file has (tmpfs, ramfs).
bool LivesInMemory(int fd);

/// What O_DIRECT needs offsets to be multiples of, or 0 if it would not go past the page cache.
/// Empty where the kernel or the file system does not say.
std::optional<uint32_t> DirectOffsetAlignment(int fd);

/// `path`, made absolute, or else the nearest folder above it that exists.
std::string NearestExisting(const std::string& path);

}  // namespace pqfeed
