#include "io/local/local_file.h"

#include <sys/uio.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>

#include "base/cancel.h"
#include "base/checked.h"
#include "io/watched_file.h"

namespace pqfeed {
namespace {

/// Keeps a read of a whole column chunk interruptible.
constexpr uint64_t kLargestRequest = 64 * kMiB;

/// FUSE may number a file anew each time the kernel has forgotten it.
bool KeepsInodeNumbers(int fd) {
  constexpr int kFuseMagic = 0x65735546;  // missing from older kernel headers
  struct statfs status{};
  return fstatfs(fd, &status) != 0 || status.f_type != kFuseMagic;
}

class LocalFile final : public WatchedFile {
 public:
  LocalFile(std::shared_ptr<LocalContext> context, const FileInfo& info)
      : WatchedFile(info), context_(std::move(context)) {
    const Meter::Wait wait(context_->meter);
    OpenDescriptor();
    const struct stat status = Status();
    if (!S_ISREG(status.st_mode)) {
      Fail(ErrorKind::kIo, info.path, " is not a regular file");
    }
    if (status.st_ino != info.inode && KeepsInodeNumbers(fd_.get())) {
      Changed("another file took its place");
    }
    RequireListed(status.st_size, ModifiedNanoseconds(status));
    if (context_->direct) {
      alignment_ = DirectAlignment();
    }
  }

  std::unique_ptr<PendingRead> StartRead(uint64_t offset, std::span<std::byte> out) override {
    return context_->reads.Submit(out.size(), [=, this] { ReadAt(offset, out); });
  }

  bool SeemsCached(uint64_t offset) override {
    if (Mapped()) {
      return Mapped()->IsCached(offset, 1);
    }
    // Anyone may ask for a byte that is not worth waiting for, though not on every file system.
    std::byte byte{};
    const iovec part{&byte, 1};
    const uint64_t start = NowNanoseconds();
    const ssize_t count = preadv2(fd_.get(), &part, 1, static_cast<off_t>(offset), RWF_NOWAIT);

    context_->meter.AddRead(std::max<ssize_t>(count, 0), NowNanoseconds() - start);
    return count >= 0;
  }

  std::unique_ptr<PendingRead> Prefetch(uint64_t offset, uint64_t size) override {
    if (context_->direct || (Mapped() && Mapped()->IsCached(offset, size))) {
      return nullptr;
    }
    return context_->reads.Submit(
        size, [=, this] { LoadIntoPageCache(fd_.get(), offset, size, Mapped() != nullptr); });
  }

  bool MayMap() override {
    return context_->map_cached && Mapped() && Mapped()->usable() && CanGuard();
  }

  std::optional<SharedBytes> Map(uint64_t offset, uint64_t size) override {
    BeginRead(offset, size);
    const uint64_t start = NowNanoseconds();
    std::optional<SharedBytes> view = context_->mapped->View(Mapped(), offset, size);
    if (view) {
      context_->meter.AddMappedRead(size, NowNanoseconds() - start);
    }
    return view;
  }

 private:
  /// Also used, without being read, to ask what is cached.
  const std::shared_ptr<MappedFile>& Mapped() {
    std::call_once(first_mapping_, [&] {
      mapped_ = context_->direct ? nullptr : context_->mapped->Map(fd_.get(), info());
    });
    return mapped_;
  }

  void OpenDescriptor() {
    // Without O_NONBLOCK, a pipe put in the file's place would block for ever.
    const int flags =
        O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (context_->direct ? O_DIRECT : 0);
    while (true) {
      ThrowIfCancelled();
      context_->meter.AddOpen();
      const int fd = context_->calls->Open(info().path.c_str(), flags);
      const int code = errno;
      if (fd >= 0) {
        fd_ = Descriptor(fd);
        return;
      }
      if (code == ENOENT) {
        Changed("it was deleted");
      }
      if (code == EINVAL && context_->direct) {
        NoDirectIo("its file system refuses O_DIRECT");
      }
      if (code == EWOULDBLOCK) {  // the kernel is recalling another process's lease
        SleepOrCancel(std::chrono::milliseconds(20));
      } else if (code != EINTR) {
        FailSystem(code, info().path, "open");
      }
      context_->meter.AddRetry();
    }
  }

  struct stat Status() {
    struct stat status{};
    while (context_->calls->Fstat(fd_.get(), &status) != 0) {
      if (errno != EINTR) {
        FailOnOpenFile(errno, "read its status");
      }
    }
    return status;
  }

  /// Some file systems take O_DIRECT and then use the page cache all the same.
  uint64_t DirectAlignment() const {
    if (LivesInMemory(fd_.get())) {
      NoDirectIo("it is on tmpfs, where the page cache is the storage");
    }
    const uint32_t stated = DirectOffsetAlignment(fd_.get()).value_or(kDirectAlignment);
    if (stated == 0) {
      NoDirectIo("its file system would use the page cache all the same");
    }
    return std::max<uint64_t>(kDirectAlignment, stated);
  }

  [[noreturn]] void NoDirectIo(std::string_view why) const {
    Fail(ErrorKind::kIo, info().path, ": direct I/O is not available: ", why);
  }

  [[noreturn]] void FailOnOpenFile(int code, std::string_view action) {
    if (code == ESTALE || code == ENOENT) {
      Changed("it was deleted or replaced on the server");
    }
    FailSystem(code, info().path, action);
  }

  /// A file that was deleted or renamed over is still whole behind our descriptor.
  void LookForChange() override {
    const Meter::Wait wait(context_->meter);
    const struct stat status = Status();
    RequireListed(status.st_size, ModifiedNanoseconds(status));
    if (context_->mapped->Failed(info())) {
      Fail(ErrorKind::kIo, info().path, ": cannot read a page that is mapped into memory");
    }
  }

  bool Aligned(uint64_t offset, const std::byte* address) const {
    return (offset | reinterpret_cast<uintptr_t>(address)) % alignment_ == 0;
  }

  void Fetch(uint64_t offset, std::span<std::byte> out) override {
    size_t in_place = 0;
    if (Aligned(offset, out.data()) &&
        (out.size() % alignment_ == 0 || out.size() > kBounceBytes)) {
      in_place = RoundDown(out.size(), alignment_);
      Fill(offset, out.first(in_place), in_place);
    }
    if (in_place < out.size()) {
      FetchThroughBounce(offset + in_place, out.subspan(in_place));
    }
  }

  void FetchThroughBounce(uint64_t offset, std::span<std::byte> out) {
    const size_t aligned = RoundUp(offset % alignment_ + out.size(), alignment_);
    const bool pooled = aligned > 256 * kKiB;
    Buffer bounce = pooled ? context_->bounce.Take() : Buffer(aligned);
    while (!out.empty()) {
      const uint64_t lead = offset % alignment_;
      const size_t count = std::min(out.size(), RoundDown(bounce.size(), alignment_) - lead);
      Fill(offset - lead, bounce.span().first(RoundUp(lead + count, alignment_)), lead + count);
      std::ranges::copy(bounce.span().subspan(lead, count), out.data());
      offset += count;
      out = out.subspan(count);
    }
    if (pooled) {
      context_->bounce.GiveBack(std::move(bounce));
    }
  }

  /// Reads until the first `needed` bytes of `out` are there; the rest may lie past the file's end.
  void Fill(uint64_t offset, std::span<std::byte> out, size_t needed) {
    for (size_t filled = 0; filled < needed;) {
      const size_t from = RoundDown(filled, alignment_);
      const size_t size = std::min(out.size() - from, kLargestRequest);
      const size_t reached = from + ReadOnce(offset + from, out.subspan(from, size));
      if (reached <= filled) {
        Changed(
            Cat("it had ", info().size, " bytes, and now ends before offset ", offset + needed));
      }
      filled = reached;
    }
  }

  size_t ReadOnce(uint64_t offset, std::span<std::byte> out) {
    return Request(offset, out.size(), [&] {
      return context_->calls->Pread(fd_.get(), out.data(), out.size(), static_cast<off_t>(offset));
    });
  }

  /// Makes and counts one system call, again if a signal interrupts it.
  template <typename Call>
  size_t Request(uint64_t offset, size_t size, const Call& call) {
    while (true) {
      ThrowIfCancelled();
      const uint64_t start = NowNanoseconds();
      const ssize_t count = call();
      const int code = errno;
      context_->meter.AddRead(std::max<ssize_t>(count, 0), NowNanoseconds() - start);
      if (count >= 0) {
        return count;
      }
      if (code != EINTR) {
        FailOnOpenFile(code, Cat("read ", size, " bytes at offset ", offset));
      }
      context_->meter.AddRetry();
    }
  }

  std::shared_ptr<LocalContext> context_;
  Descriptor fd_;
  uint64_t alignment_ = 1;
  std::once_flag first_mapping_;
  std::shared_ptr<MappedFile> mapped_;
};

}  // namespace

Buffer BouncePool::Take() {
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      Buffer buffer = std::move(idle_.back());
      idle_.pop_back();
      return buffer;
    }
  }
  return Buffer(kBounceBytes);
}

void BouncePool::GiveBack(Buffer buffer) {
  constexpr size_t kMostIdle = 8;  // no budget sees these
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMostIdle) {
    idle_.push_back(std::move(buffer));
  }
}

std::shared_ptr<File> OpenLocalFile(std::shared_ptr<LocalContext> context, const FileInfo& info) {
  return std::make_shared<LocalFile>(std::move(context), info);
}

}  // namespace pqfeed
