#include "catalog/handle_pool.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <limits>
#include <list>
#include <mutex>
#include <utility>

#include "base/cancel.h"

namespace pqfeed {
namespace {

struct Slot {
  std::shared_ptr<File> file;
  size_t users = 0;
  bool opening = false;
  /// It holds no descriptor, and so stays open outside the quota.
  bool is_object = false;
  /// Its place in Quota::idle, while it is open and has no users.
  std::list<Slot*>::iterator idle_at;
};

/// A number of handles, for one pool or several. Its mutex also guards those pools' slots.
struct Quota {
  explicit Quota(size_t handles) : capacity(handles) {}

  std::mutex mutex;
  std::condition_variable changed;
  size_t capacity;
  /// Handles that are open, or being opened or closed.
  size_t taken = 0;
  /// Longest unused first.
  std::list<Slot*> idle;
};

/// Leaves some of the free descriptors for MPI, Python, sockets and output files.
size_t SpareDescriptors() {
  constexpr size_t kLeastReserve = 24;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  std::error_code error;
  size_t in_use = 0;
  for (std::filesystem::directory_iterator at("/proc/self/fd", error), end; at != end;
       at.increment(error)) {
    ++in_use;
  }
  const size_t free = limit.rlim_cur - std::min<size_t>(limit.rlim_cur, in_use);
  const size_t reserve = std::min(std::max(kLeastReserve, free / 4), free * 3 / 4);
  return std::max<size_t>(1, free - reserve);
}

std::shared_ptr<Quota> ProcessQuota() {
  static std::mutex mutex;
  static std::weak_ptr<Quota> current;
  static pid_t owner = 0;
  // Else a child could inherit the mutex locked.
  [[maybe_unused]] static const int forks_wait =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  const std::lock_guard lock(mutex);
  // After a fork, the parent's handles are held by threads that no longer exist.
  std::shared_ptr<Quota> quota = owner == getpid() ? current.lock() : nullptr;
  if (!quota) {
    quota = std::make_shared<Quota>(SpareDescriptors());
    current = quota;
    owner = getpid();
  }
  return quota;
}

std::shared_ptr<Quota> QuotaFor(const Store& store, size_t capacity) {
  if (const StoreTraits traits = store.traits(); traits.remote) {
    // Local copies leave most of the descriptors to connections.
    return std::make_shared<Quota>(traits.has_local_copies ? SpareDescriptors() / 4 + 1
                                                           : std::numeric_limits<size_t>::max());
  }
  return capacity == 0 ? ProcessQuota() : std::make_shared<Quota>(capacity);
}

}  // namespace

class HandlePool::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(std::shared_ptr<Store> store, std::vector<FileInfo> files, size_t capacity)
      : store_(std::move(store)),
        files_(std::move(files)),
        slots_(files_.size()),
        quota_(QuotaFor(*store_, capacity)) {}

  /// Every handle given out keeps this alive, so all are idle by now.
  ~Impl() {
    const std::lock_guard lock(quota_->mutex);
    for (Slot& slot : slots_) {
      if (slot.file && !slot.is_object) {
        quota_->idle.erase(slot.idle_at);
        slot.file.reset();
        --quota_->taken;
      }
    }
    quota_->changed.notify_all();
  }

  const std::vector<FileInfo>& files() const { return files_; }

  std::shared_ptr<File> Get(size_t index, bool wait) {
    Slot& slot = slots_.at(index);
    Lock lock(quota_->mutex);
    while (slot.opening) {
      WaitOrCancel(quota_->changed, lock);
    }
    if (!slot.file) {
      OpenSlot(slot, files_[index], wait, lock);
      if (!slot.file) {
        return nullptr;
      }
    } else if (slot.users == 0 && !slot.is_object) {
      quota_->idle.erase(slot.idle_at);
    }
    ++slot.users;
    File* file = slot.file.get();
    lock.unlock();
    return {file, [self = shared_from_this(), &slot](File*) { self->Release(slot); }};
  }

  std::shared_ptr<File> OpenUnshared(size_t index) {
    Lock lock(quota_->mutex);
    std::shared_ptr<File> file = OpenWithinQuota(files_.at(index), /*wait=*/true, lock);
    lock.unlock();
    File* pointer = file.get();
    return {pointer, [quota = quota_, file = std::move(file)](File*) mutable {
              file.reset();
              const std::lock_guard relock(quota->mutex);
              GiveBack(*quota);
            }};
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Lets go of a lock for a call to storage, which may be slow.
  class Unlocked {
   public:
    explicit Unlocked(Lock& lock) : lock_(lock) { lock_.unlock(); }
    ~Unlocked() { lock_.lock(); }

   private:
    Lock& lock_;
  };

  static void GiveBack(Quota& quota) {
    --quota.taken;
    quota.changed.notify_all();
  }

  void OpenSlot(Slot& slot, const FileInfo& info, bool wait, Lock& lock) {
    const auto done = [&] {
      slot.opening = false;
      quota_->changed.notify_all();
    };
    slot.opening = true;
    try {
      slot.file = OpenWithinQuota(info, wait, lock);
    } catch (...) {
      done();
      throw;
    }
    // Its reads keep their handles until they are used, so a quota would stop reading ahead for
    // good.
    slot.is_object = slot.file && IsRemoteAddress(slot.file->info().path);
    quota_->taken -= slot.is_object ? 1 : 0;
    done();
  }

  std::shared_ptr<File> OpenWithinQuota(const FileInfo& info, bool wait, Lock& lock) {
    while (true) {
      if (!MakeRoom(wait, lock)) {
        return nullptr;
      }
      const size_t others = quota_->taken++;
      try {
        const Unlocked unlocked(lock);
        return store_->Open(info);
      } catch (const OutOfDescriptors&) {
        // The rest of the process has taken more than we left it: make do with fewer.
        GiveBack(*quota_);
        if (others == 0 && quota_->taken == 0) {
          throw;
        }
        quota_->capacity = std::max<size_t>(1, quota_->taken * 3 / 4);
      } catch (...) {
        GiveBack(*quota_);
        throw;
      }
    }
  }

  bool MakeRoom(bool wait, Lock& lock) {
    while (quota_->taken >= quota_->capacity) {
      if (quota_->idle.empty()) {
        if (!wait) {
          return false;
        }
        WaitOrCancel(quota_->changed, lock);
        continue;
      }
      std::shared_ptr<File> oldest = std::move(quota_->idle.front()->file);
      quota_->idle.pop_front();
      {
        const Unlocked unlocked(lock);
        oldest.reset();
      }
      GiveBack(*quota_);
    }
    return true;
  }

  void Release(Slot& slot) {
    const std::lock_guard lock(quota_->mutex);
    if (--slot.users == 0 && !slot.is_object) {
      slot.idle_at = quota_->idle.insert(quota_->idle.end(), &slot);
      quota_->changed.notify_all();
    }
  }

  std::shared_ptr<Store> store_;
  std::vector<FileInfo> files_;
  std::vector<Slot> slots_;
  std::shared_ptr<Quota> quota_;
};

HandlePool::HandlePool(std::shared_ptr<Store> store, std::vector<FileInfo> files, size_t capacity)
    : impl_(std::make_shared<Impl>(std::move(store), std::move(files), capacity)) {}

HandlePool::~HandlePool() = default;

const std::vector<FileInfo>& HandlePool::files() const { return impl_->files(); }

std::shared_ptr<File> HandlePool::Get(size_t index) { return impl_->Get(index, /*wait=*/true); }

std::shared_ptr<File> HandlePool::TryGet(size_t index) { return impl_->Get(index, /*wait=*/false); }

std::shared_ptr<File> HandlePool::OpenUnshared(size_t index) { return impl_->OpenUnshared(index); }

}  // namespace pqfeed
