#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/arena_pool.h"
#include "catalog/handle_pool.h"
#include "format/bytes.h"

namespace pqfeed {

/// The reads that are planned, under way or done, so that all who need the same bytes share one.
/// Thread-safe. It owns none: a block lasts as long as someone who expects to use it holds it.
/// Where the system caches files, a block has no bytes, and stands for their way into that cache.
class ByteCache {
 public:
  class Block : public std::enable_shared_from_this<Block> {
   public:
    Block(ByteCache& cache, size_t file, ByteRange range)
        : cache_(cache), file_(file), range_(range) {}
    ~Block();

    ByteRange range() const { return range_; }
    bool has_started();
    /// Does nothing if it has started. The thread must hold no other file's handle.
    void Start() { Started(); }
    /// Starts it if need be, and returns all of its bytes.
    SharedBytes Wait();

   private:
    friend class ByteCache;
    struct Read {
      ArenaPool::Part buffer;
      std::unique_ptr<PendingRead> pending;
    };

    std::shared_ptr<Read> Started();

    ByteCache& cache_;
    const size_t file_;
    const ByteRange range_;
    std::mutex mutex_;
    std::shared_ptr<Read> read_;
  };
  using Blocks = std::vector<std::shared_ptr<Block>>;

  ByteCache(HandlePool& handles, ArenaPool& pool, bool cached_by_system)
      : handles_(handles), pool_(pool), cached_by_system_(cached_by_system) {}

  /// Appends the blocks that overlap a range, in order.
  void Find(size_t file, ByteRange range, Blocks& out);
  /// The same, with new blocks, not yet started, where there are none.
  void Cover(size_t file, ByteRange range, Blocks& out);
  /// Frees the bytes of a block that nobody is reading from; it is fetched again if wanted.
  bool EvictOne();

 private:
  using Key = std::pair<size_t, uint64_t>;
  struct Entry {
    uint64_t end = 0;
    const Block* address = nullptr;
    std::weak_ptr<Block> block;
  };

  void Collect(size_t file, ByteRange range, bool fill_gaps, Blocks& out);

  HandlePool& handles_;
  ArenaPool& pool_;
  const bool cached_by_system_;
  std::mutex mutex_;
  /// By file and offset. They do not overlap.
  std::map<Key, Entry> blocks_;
  /// Those that may hold bytes. Far more can be planned, which EvictOne need not look through.
  std::map<Key, std::weak_ptr<Block>> started_;
  std::atomic<bool> empty_ = true;
};

}  // namespace pqfeed
