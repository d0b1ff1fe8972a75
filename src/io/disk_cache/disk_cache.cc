#include "io/disk_cache/disk_cache.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/buffer.h"
#include "base/cancel.h"
#include "base/checked.h"
#include "base/fail.h"
#include "io/disk_cache/cached_ranges.h"
#include "io/local/read_pool.h"
#include "io/meter.h"

namespace pqfeed {

namespace {

/// Each read in flight has a thread. The remote store limits the requests among them.
constexpr size_t kCacheThreads = 256;
constexpr uint64_t kLargestFetch = 16 * kMiB;

bool HasVersion(const FileInfo& info) { return !info.etag.empty(); }

/// Web addresses that differ only in their queries have one path.
std::string CacheKeyOf(const FileInfo& info) {
  return Cat(info.path.size(), " ", info.path, info.size, " ", info.etag);
}

/// Bounds the memory of prefetches, which no caller provides.
class FetchBuffers {
 public:
  struct Fetched {
    Range range;
    Buffer buffer;
    bool held = false;
  };

  void SetLimit(uint64_t bytes) { limit_ = bytes; }

  std::shared_ptr<Fetched> Take(Range range) {
    std::unique_lock lock(mutex_);
    while (used_ > held_ && used_ + range.size() > limit_) {
      WaitOrCancel(freed_, lock);
    }
    used_ += range.size();
    lock.unlock();
    const std::shared_ptr<Fetched> fetched(new Fetched{range}, [this](const Fetched* done) {
      const std::unique_ptr<const Fetched> owned(done);
      const std::lock_guard relock(mutex_);
      used_ -= done->range.size();
      held_ -= done->held ? done->range.size() : 0;
      freed_.notify_all();
    });
    fetched->buffer = Buffer(range.size());
    return fetched;
  }

  /// For bytes that the disk did not take, and that now wait for their reader. Half of the limit is
  /// left to the fetches that this reader may need first.
  bool TryHold(Fetched& fetched) {
    const std::lock_guard lock(mutex_);
    fetched.held = held_ + fetched.range.size() <= limit_ / 2;
    held_ += fetched.held ? fetched.range.size() : 0;
    return fetched.held;
  }

 private:
  uint64_t limit_ = 0;
  std::mutex mutex_;
  std::condition_variable freed_;
  uint64_t used_ = 0;
  uint64_t held_ = 0;
};

/// What a DiskCache shares with its files, which may outlive it.
struct CacheContext {
  CacheContext(std::shared_ptr<Store> store, const std::string& parent, uint64_t max_bytes)
      : remote(std::move(store)), folder(parent, max_bytes) {}

  CachedRanges& RangesOf(const FileInfo& info) {
    const std::string key = Cat(remote->traits().endpoint, " ", CacheKeyOf(info));
    const std::lock_guard lock(mutex);
    return objects.try_emplace(key, folder, key, info.size).first->second;
  }

  const std::shared_ptr<Store> remote;
  CacheFolder folder;
  FetchBuffers buffers;
  ReadPool threads{kCacheThreads};
  std::atomic<uint64_t> served_bytes = 0;
  std::mutex mutex;
  std::map<std::string, CachedRanges> objects;
};

/// By CacheKeyOf; empty until DiskCache::Expect has succeeded, and constant afterwards.
using ExpectedRanges = std::map<std::string, std::vector<Range>>;

/// A read on the cache's threads. Unlike one of the ReadPool's own, it is never made by a thread
/// that waits for it, which could then not be interrupted while the remote store is down.
class CacheRead final : public PendingRead {
 public:
  using Kept = std::vector<std::shared_ptr<void>>;

  CacheRead(std::shared_ptr<CacheContext> context, std::function<void(Kept&)> work)
      : context_(std::move(context)),
        ticket_(context_->threads.Submit(0, [this, work = std::move(work)] { work(kept_); })) {
    ticket_->OnDone([end = end_] {
      std::unique_lock lock(end->mutex);
      end->done = true;
      end->reached.notify_all();
      if (const std::function<void()> done = std::move(end->on_done)) {
        lock.unlock();
        done();
      }
    });
  }

  void Wait() override {
    if (std::unique_lock lock(end_->mutex); !end_->done) {
      const ThreadStorageWait waiting;
      while (!end_->done) {
        WaitOrCancel(end_->reached, lock);
      }
    }
    ticket_->Wait();
  }

  void OnDone(std::function<void()> done) override {
    if (const std::lock_guard lock(end_->mutex); !end_->done) {
      end_->on_done = std::move(done);
      return;
    }
    done();
  }

 private:
  struct End {
    std::mutex mutex;
    std::condition_variable reached;
    bool done = false;
    std::function<void()> on_done;
  };

  const std::shared_ptr<CacheContext> context_;
  const std::shared_ptr<End> end_ = std::make_shared<End>();
  /// What the work wants to last as long as this does.
  Kept kept_;
  const std::unique_ptr<PendingRead> ticket_;
};

class CachedFile final : public File {
 public:
  CachedFile(std::shared_ptr<CacheContext> context, std::shared_ptr<const ExpectedRanges> expected,
             std::shared_ptr<File> remote)
      : context_(std::move(context)),
        expected_(std::move(expected)),
        remote_(std::move(remote)),
        key_(CacheKeyOf(remote_->info())),
        ranges_(context_->RangesOf(remote_->info())) {}

  const FileInfo& info() const override { return remote_->info(); }
  std::string SharedName() const override { return remote_->SharedName(); }
  void CheckUnchanged() override { remote_->CheckUnchanged(); }

  void ReadAt(uint64_t offset, std::span<std::byte> out) override {
    if (offset > info().size || out.size() > info().size - offset) {
      return remote_->ReadAt(offset, out);  // throws
    }
    while (!out.empty()) {
      ThrowIfCancelled();
      size_t count = ranges_.ReadFront(offset, out, *remote_);
      if (count == 0) {
        ranges_.Refresh();
        count = ranges_.ReadFront(offset, out, *remote_);
      }
      context_->served_bytes += count;
      count = count > 0 ? count : CopyHeld(offset, out);
      count = count > 0 ? count : FetchFront(offset, out);
      offset += count;
      out = out.subspan(count);
    }
  }

  std::unique_ptr<PendingRead> StartRead(uint64_t offset, std::span<std::byte> out) override {
    return std::make_unique<CacheRead>(context_,
                                       [=, this](CacheRead::Kept&) { ReadAt(offset, out); });
  }

  /// One block says nothing of its neighbours, and each miss would cost a task a round trip.
  bool SeemsCached(uint64_t offset) override {
    if (const uint64_t generation = ranges_.generation(); judged_ / 2 != generation) {
      judged_ = 2 * generation + (Missing({0, info().size}).empty() ? 1 : 0);
    }
    return judged_ % 2 == 1 && ranges_.IsInMemory(offset);
  }

  std::unique_ptr<PendingRead> Prefetch(uint64_t offset, uint64_t size) override {
    const Range range{offset, offset + size};
    if (!Missing(range).empty()) {
      return std::make_unique<CacheRead>(
          context_, [=, this](CacheRead::Kept& kept) { FetchMissing(range, kept); });
    }
    if (ranges_.IsInMemory(std::midpoint(range.begin, range.end))) {
      return nullptr;
    }
    return std::make_unique<CacheRead>(
        context_, [=, this](CacheRead::Kept&) { ranges_.LoadIntoMemory(range); });
  }

 private:
  using Fetched = FetchBuffers::Fetched;

  uint64_t Gap() const { return context_->remote->costs().gap_bytes; }

  /// Of the expected bytes only, since requests that are merged in another way span other gaps.
  std::vector<Range> Missing(Range range) const {
    std::vector<Range> missing;
    const auto found = expected_->find(key_);
    if (found == expected_->end()) {
      return missing;
    }
    const uint64_t gap = Gap();
    for (auto next = std::ranges::upper_bound(found->second, range.begin, {}, &Range::end);
         next != found->second.end() && next->begin < range.end; ++next) {
      ranges_.FindMissing({std::max(next->begin, range.begin), std::min(next->end, range.end)}, gap,
                          missing);
    }
    return missing;
  }

  void FetchMissing(Range range, CacheRead::Kept& kept) {
    ranges_.Refresh();
    const std::vector<Range> missing = Missing(range);
    if (missing.empty()) {
      return;
    }
    // The caller has chosen the range as one request.
    const std::shared_ptr<Fetched> fetched =
        context_->buffers.Take({missing.front().begin, missing.back().end});
    const uint64_t begin = fetched->range.begin;
    remote_->ReadAt(begin, fetched->buffer.span());
    if (!ranges_.Store(begin, fetched->buffer.span()) && context_->buffers.TryHold(*fetched)) {
      kept.push_back(fetched);
      const std::lock_guard lock(mutex_);
      std::erase_if(held_, [](const auto& held) { return held.expired(); });
      held_.push_back(fetched);
    }
  }

  size_t CopyHeld(uint64_t offset, std::span<std::byte> out) {
    std::unique_lock lock(mutex_);
    for (const std::weak_ptr<Fetched>& held : held_) {
      if (const auto fetched = held.lock();
          fetched && offset - fetched->range.begin < fetched->range.size()) {
        lock.unlock();
        const size_t count = std::min(out.size(), fetched->range.end - offset);
        std::memcpy(out.data(), fetched->buffer.data() + (offset - fetched->range.begin), count);
        return count;
      }
    }
    return 0;
  }

  size_t FetchFront(uint64_t offset, std::span<std::byte> out) {
    const uint64_t end = offset + std::min(out.size(), kLargestFetch);
    std::vector<Range> missing;
    ranges_.FindMissing({offset, end}, Gap(), missing);
    Range range{RoundDown(offset, kCacheBlock), std::min(RoundUp(end, kCacheBlock), info().size)};
    if (!missing.empty() && missing[0].begin == range.begin) {
      range = missing[0];
    }
    const size_t count = std::min(out.size(), range.end - offset);
    if (!context_->folder.TakesMore()) {
      range = {offset, offset + count};
    }
    const Buffer whole = range.size() == count ? Buffer() : Buffer(range.size());
    const std::span<std::byte> bytes = range.size() == count ? out.first(count) : whole.span();
    remote_->ReadAt(range.begin, bytes);
    if (range.begin % kCacheBlock == 0 &&
        (range.end % kCacheBlock == 0 || range.end == info().size)) {
      ranges_.Store(range.begin, bytes);
    }
    if (range.size() != count) {
      std::memcpy(out.data(), &bytes[offset - range.begin], count);
    }
    return count;
  }

  const std::shared_ptr<CacheContext> context_;
  const std::shared_ptr<const ExpectedRanges> expected_;
  const std::shared_ptr<File> remote_;
  const std::string key_;
  CachedRanges& ranges_;
  /// Twice a generation of `ranges_`, and 1 more if all that is expected was there.
  std::atomic<uint64_t> judged_ = 0;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Fetched>> held_;
};

class CachingStore final : public DiskCache {
 public:
  explicit CachingStore(std::shared_ptr<CacheContext> context)
      : context_(std::move(context)), remote_(*context_->remote) {}

  bool Expect(std::span<const FileInfo> files,
              const std::function<std::vector<Range>(size_t)>& ranges,
              uint64_t buffer_bytes) override {
    ExpectedRanges expected;
    uint64_t bytes = 0;
    for (size_t file = 0; file < files.size(); ++file) {
      for (const Range& range : expected[CacheKeyOf(files[file])] = ranges(file)) {
        bytes += range.size() + range.size() / 512 + kCacheBlock;
      }
    }
    if (!std::ranges::all_of(files, HasVersion) || !context_->folder.CouldHold(bytes)) {
      return false;
    }
    context_->buffers.SetLimit(buffer_bytes);
    *expected_ = std::move(expected);
    return true;
  }

  std::shared_ptr<Store> ForOtherReads() const override {
    return std::make_shared<CachingStore>(context_);
  }

  StorageCosts costs() const override {
    StorageCosts costs = remote_.costs();
    costs.alignment = std::max(costs.alignment, kCacheBlock);
    costs.cached = !expected_->empty();
    return costs;
  }

  IoStats stats() const override {
    IoStats stats = remote_.stats();
    stats.disk_cache_bytes = context_->served_bytes;
    return stats;
  }

  std::shared_ptr<File> Open(const FileInfo& info) override {
    std::shared_ptr<File> file = remote_.Open(info);
    // A store may open a copy that is on this host already.
    const bool is_kept = HasVersion(file->info()) && IsRemoteAddress(file->info().path);
    return is_kept ? std::make_shared<CachedFile>(context_, expected_, std::move(file)) : file;
  }

  StoreTraits traits() const override { return remote_.traits(); }
  void ExpectOutages() override { remote_.ExpectOutages(); }
  void ReleaseMappedPages() override { remote_.ReleaseMappedPages(); }
  std::optional<FileInfo> Stat(const std::string& path) override { return remote_.Stat(path); }
  std::vector<FileInfo> Children(const std::string& folder) override {
    return remote_.Children(folder);
  }
  std::vector<FileInfo> List(const std::string& folder,
                             const std::function<bool(std::string_view)>& skip) override {
    return remote_.List(folder, skip);
  }
  void MakeFolder(const std::string& path) override { remote_.MakeFolder(path); }
  std::unique_ptr<NewFile> Create(const std::string& path) override { return remote_.Create(path); }
  void Remove(const std::string& path) override { remote_.Remove(path); }
  std::optional<uint64_t> FreeBytes(const std::string& path) override {
    return remote_.FreeBytes(path);
  }

 private:
  const std::shared_ptr<CacheContext> context_;
  Store& remote_;
  const std::shared_ptr<ExpectedRanges> expected_ = std::make_shared<ExpectedRanges>();
};

}  // namespace

std::shared_ptr<DiskCache> DiskCache::Around(std::shared_ptr<Store> remote,
                                             const std::string& folder, uint64_t max_bytes) {
  return std::make_shared<CachingStore>(
      std::make_shared<CacheContext>(std::move(remote), folder, max_bytes));
}

}  // namespace pqfeed
