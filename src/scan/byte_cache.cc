#include "scan/byte_cache.h"

#include <ranges>

namespace pqfeed {

ByteCache::Block::~Block() {
  const std::lock_guard lock(cache_.mutex_);
  const auto found = cache_.blocks_.find({file_, range_.begin});
  if (found != cache_.blocks_.end() && found->second.address == this) {
    cache_.blocks_.erase(found);
    cache_.empty_ = cache_.blocks_.empty();
  }
  // Another block may have been started in this one's place.
  if (const auto started = cache_.started_.find({file_, range_.begin});
      started != cache_.started_.end() && started->second.expired()) {
    cache_.started_.erase(started);
  }
}

bool ByteCache::Block::has_started() {
  const std::lock_guard lock(mutex_);
  return read_ != nullptr;
}

std::shared_ptr<ByteCache::Block::Read> ByteCache::Block::Started() {
  if (const std::lock_guard lock(mutex_); read_) {
    return read_;
  }
  // Outside the lock, since making room may evict blocks.
  auto read = std::make_shared<Read>();
  if (!cache_.cached_by_system_) {
    read->buffer = cache_.pool_.Take(range_.size());
  }
  std::shared_ptr<File> file = cache_.handles_.Get(file_);
  std::unique_lock lock(mutex_);
  if (!read_) {
    read->pending = cache_.cached_by_system_ ? file->Prefetch(range_.begin, range_.size())
                                             : file->StartRead(range_.begin, read->buffer.bytes);
    if (read->pending) {
      read->pending->HoldUntilDone(std::move(file));
    }
    read_ = std::move(read);
  }
  std::shared_ptr<Read> started = read_;
  lock.unlock();
  if (!cache_.cached_by_system_) {
    const std::lock_guard cache_lock(cache_.mutex_);
    cache_.started_[{file_, range_.begin}] = weak_from_this();
  }
  return started;
}

SharedBytes ByteCache::Block::Wait() {
  const std::shared_ptr<Read> read = Started();
  try {
    if (read->pending) {
      read->pending->Wait();
    }
  } catch (const Error& error) {
    // A failure is not remembered: whoever comes next tries again.
    if (const std::lock_guard lock(mutex_);
        read_ == read && error.kind() != ErrorKind::kCancelled) {
      read_.reset();
    }
    throw;
  }
  return {read->buffer.bytes, read};
}

void ByteCache::Find(size_t file, ByteRange range, Blocks& out) {
  if (!empty_) {
    Collect(file, range, false, out);
  }
}

void ByteCache::Cover(size_t file, ByteRange range, Blocks& out) {
  Collect(file, range, true, out);
}

void ByteCache::Collect(size_t file, ByteRange range, bool fill_gaps, Blocks& out) {
  const std::lock_guard lock(mutex_);
  auto next = blocks_.upper_bound({file, range.begin});
  if (next != blocks_.begin()) {
    const auto& [key, entry] = *std::prev(next);
    next = key.first == file && entry.end > range.begin ? std::prev(next) : next;
  }
  uint64_t covered = range.begin;
  const auto reach = [&](uint64_t offset) {
    if (fill_gaps && covered < offset) {
      out.push_back(std::make_shared<Block>(*this, file, ByteRange{covered, offset}));
      blocks_[{file, covered}] = {offset, out.back().get(), out.back()};
      empty_ = false;
    }
  };
  while (next != blocks_.end() && next->first < Key{file, range.end}) {
    if (std::shared_ptr<Block> block = next->second.block.lock()) {
      reach(block->range().begin);
      covered = block->range().end;
      out.push_back(std::move(block));
      ++next;
    } else {
      next = blocks_.erase(next);
    }
  }
  reach(range.end);
}

bool ByteCache::EvictOne() {
  Blocks seen;  // these die after the lock is released
  std::shared_ptr<Block::Read> victim;
  const std::lock_guard lock(mutex_);
  for (auto entry = started_.end(); entry != started_.begin() && !victim;) {
    if (const auto& block = seen.emplace_back((--entry)->second.lock())) {
      const std::lock_guard block_lock(block->mutex_);
      if (block->read_.use_count() <= 1) {
        victim = std::move(block->read_);
        entry = started_.erase(entry);
      }
    }
  }
  return victim != nullptr;
}

}  // namespace pqfeed
