#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/buffer_pool.h"
#include "catalog/handle_pool.h"
#include "format/bytes.h"

namespace pqfeed {

/// The reads that are planned, under way or done, so that all who need the same bytes share one.
/// Thread-safe. It owns none: a read lasts as long as someone who expects to use it holds it.
/// Where the system caches files, a read has no bytes, and stands for their way into that cache.
class IoScheduler {
 public:
  /// One attempt at a request. Dropping it cancels it.
  class Transfer {
   public:
    bool done() const { return end_->done; }
    /// Calls `wake` once it is done, which may be at once.
    void Notify(std::function<void()> wake);

   private:
    friend class IoScheduler;
    /// Apart from the rest, since storage may report it after the transfer is gone.
    struct End {
      void Reach();

      std::mutex mutex;
      std::atomic<bool> done = false;
      std::vector<std::function<void()>> waiting;
    };

    SharedMemory buffer_;
    std::unique_ptr<PendingRead> pending_;
    std::exception_ptr error_;
    const std::shared_ptr<End> end_ = std::make_shared<End>();
  };

  /// A range that is to be read in one go.
  class Request {
   public:
    Request(IoScheduler& scheduler, size_t file, ByteRange range)
        : file(file), range(range), scheduler_(scheduler) {}
    ~Request();

    const size_t file;
    const ByteRange range;

   private:
    friend class IoScheduler;
    IoScheduler& scheduler_;
    /// Guarded by the scheduler's mutex. Null until it is started, and after it has been evicted.
    std::shared_ptr<Transfer> transfer_;
  };
  using Requests = std::vector<std::shared_ptr<Request>>;

  /// While it is held, its bytes cannot be evicted. `transfer` is null if it was only planned.
  struct Read {
    std::shared_ptr<Request> request;
    std::shared_ptr<Transfer> transfer;
  };

  IoScheduler(HandlePool& handles, BufferPool& pool, const StorageCosts& costs)
      : handles_(handles), pool_(pool), costs_(costs) {}

  bool empty() const { return empty_; }
  /// Appends the reads that overlap a range, in order.
  void Find(size_t file, ByteRange range, std::vector<Read>& out);
  /// The same, with new requests where there are none.
  void Plan(size_t file, ByteRange range, Requests& out);
  /// Starts it unless it has started. The thread must hold no file's handle. Throws if there is no
  /// memory or the file cannot be opened.
  Read Start(const std::shared_ptr<Request>& request);
  /// A read that nobody else finds.
  Read StartAlone(size_t file, ByteRange range) {
    return Start(std::make_shared<Request>(*this, file, range));
  }
  /// Of a read that is done. Throws what it failed with, and whoever comes next tries again.
  SharedBytes BytesOf(const Read& read);
  /// Frees the bytes of a read that nobody is waiting for; it is started again if wanted.
  bool EvictOne();

 private:
  using Key = std::pair<size_t, uint64_t>;
  struct Entry {
    uint64_t end = 0;
    Request* address = nullptr;
    std::weak_ptr<Request> request;
  };
  using Entries = std::map<Key, Entry>;

  /// The first that ends after `offset`. Needs mutex_.
  Entries::iterator FirstAfter(size_t file, uint64_t offset);

  HandlePool& handles_;
  BufferPool& pool_;
  const StorageCosts costs_;
  std::mutex mutex_;
  /// By file and offset. They do not overlap.
  Entries requests_;
  std::atomic<bool> empty_ = true;
};

}  // namespace pqfeed
