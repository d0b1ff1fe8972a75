#include "engine/io_scheduler.h"

#include <ranges>
#include <utility>

#include "base/cancel.h"

namespace pqfeed {

void IoScheduler::Transfer::End::Reach() {
  std::unique_lock lock(mutex);
  done = true;
  const std::vector<std::function<void()>> all = std::move(waiting);
  lock.unlock();
  for (const auto& wake : all) {
    wake();
  }
}

void IoScheduler::Transfer::Notify(std::function<void()> wake) {
  if (const std::lock_guard lock(end_->mutex); !end_->done) {
    end_->waiting.push_back(std::move(wake));
    return;
  }
  wake();
}

IoScheduler::Request::~Request() {
  const std::lock_guard lock(scheduler_.mutex_);
  const auto found = scheduler_.requests_.find({file, range.begin});
  if (found != scheduler_.requests_.end() && found->second.address == this) {
    scheduler_.requests_.erase(found);
    scheduler_.empty_ = scheduler_.requests_.empty();
  }
}

IoScheduler::Entries::iterator IoScheduler::FirstAfter(size_t file, uint64_t offset) {
  const auto next = requests_.upper_bound({file, offset});
  if (next == requests_.begin()) {
    return next;
  }
  const auto& [key, entry] = *std::prev(next);
  return key.first == file && entry.end > offset ? std::prev(next) : next;
}

void IoScheduler::Find(size_t file, ByteRange range, std::vector<Read>& out) {
  const std::lock_guard lock(mutex_);
  for (auto next = FirstAfter(file, range.begin);
       next != requests_.end() && next->first < Key{file, range.end}; ++next) {
    if (std::shared_ptr<Request> request = next->second.request.lock()) {
      out.push_back({std::move(request), next->second.address->transfer_});
    }
  }
}

void IoScheduler::Plan(size_t file, ByteRange range, Requests& out) {
  const std::lock_guard lock(mutex_);
  uint64_t covered = range.begin;
  const auto reach = [&](uint64_t offset) {
    if (covered < offset) {
      out.push_back(std::make_shared<Request>(*this, file, ByteRange{covered, offset}));
      requests_[{file, covered}] = {offset, out.back().get(), out.back()};
      empty_ = false;
    }
  };
  for (auto next = FirstAfter(file, range.begin);
       next != requests_.end() && next->first < Key{file, range.end};) {
    if (std::shared_ptr<Request> request = next->second.request.lock()) {
      reach(request->range.begin);
      covered = request->range.end;
      out.push_back(std::move(request));
      ++next;
    } else {
      next = requests_.erase(next);
    }
  }
  reach(range.end);
}

IoScheduler::Read IoScheduler::Start(const std::shared_ptr<Request>& request) {
  if (const std::lock_guard lock(mutex_); request->transfer_) {
    return {request, request->transfer_};
  }
  // Outside the lock, since making room may evict reads.
  const ByteRange range = request->range;
  const auto transfer = std::make_shared<Transfer>();
  if (!costs_.cached) {
    transfer->buffer_ = pool_.Take(range.size(), costs_.wants_huge_pages);
  }
  std::shared_ptr<File> file = handles_.Get(request->file);
  if (const std::lock_guard lock(mutex_); request->transfer_) {
    return {request, request->transfer_};
  } else {
    request->transfer_ = transfer;
  }
  try {
    const CancelScope not_ours(nullptr);  // other consumers may be waiting for it
    transfer->pending_ = costs_.cached ? file->Prefetch(range.begin, range.size())
                                       : file->StartRead(range.begin, transfer->buffer_.bytes);
  } catch (...) {
    transfer->error_ = std::current_exception();
  }
  if (transfer->pending_) {
    transfer->pending_->HoldUntilDone(std::move(file));
    transfer->pending_->OnDone([end = transfer->end_] { end->Reach(); });
  } else {
    transfer->end_->Reach();
  }
  return {request, transfer};
}

SharedBytes IoScheduler::BytesOf(const Read& read) {
  const Transfer& transfer = *read.transfer;
  try {
    if (transfer.error_) {
      std::rethrow_exception(transfer.error_);
    }
    if (transfer.pending_) {
      transfer.pending_->Wait();
    }
  } catch (...) {
    if (const std::lock_guard lock(mutex_); read.request->transfer_ == read.transfer) {
      read.request->transfer_.reset();
    }
    throw;
  }
  return transfer.buffer_;
}

bool IoScheduler::EvictOne() {
  std::shared_ptr<Transfer> victim;  // dies after the lock is released
  const std::lock_guard lock(mutex_);
  for (const auto& [key, entry] : std::views::reverse(requests_)) {
    if (!costs_.cached && entry.address->transfer_.use_count() == 1) {
      victim = std::move(entry.address->transfer_);
      return true;
    }
  }
  return false;
}

}  // namespace pqfeed
