#include "engine/task_bytes.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "base/streaming_copy.h"
#include "plan/requests.h"

namespace pqfeed {
namespace {

std::pair<size_t, uint64_t> StartOf(const IoScheduler::Read& read) {
  return {read.request->file, read.request->range.begin};
}

}  // namespace

void TaskBytes::Use(size_t group, uint64_t row, bool provided_for) {
  if (const size_t file = state_.catalog.groups()[group].file; file != file_index_) {
    file_index_ = file;
    file_.reset();
    may_map_.reset();
  }
  if (!place_ || place_->group != group) {
    place_ = {group, row};
    // Reading ahead may have missed the edges of its ranges. Only local storage is worth waiting
    // for.
    const bool is_near = costs_.round_trip_bytes < kMiB;
    is_cached_ = provided_for && is_near ? std::optional(true) : std::nullopt;
  }
}

File& TaskBytes::file() {
  if (!file_) {
    file_ = state_.catalog.handles().Get(file_index_);
  }
  return *file_;
}

SharedBytes TaskBytes::AtHand(uint64_t offset) const {
  SharedBytes best;
  for (const auto& [begin, view] : at_hand_) {
    if (const uint64_t skipped = offset - begin;
        skipped < view.bytes.size() && view.bytes.size() - skipped > best.bytes.size()) {
      best = view.Part(skipped, view.bytes.size() - skipped);
    }
  }
  return best;
}

bool TaskBytes::FindEarlier(ByteRange range) {
  found_.clear();
  while (range.begin < range.end) {
    // Small reads may lie inside a larger one.
    auto read =
        std::ranges::upper_bound(earlier_, std::pair(file_index_, range.begin), {}, StartOf);
    do {
      const bool was_first = read == earlier_.begin();
      read -= was_first ? 0 : 1;
      if (was_first || read->request->file != file_index_ ||
          range.begin - read->request->range.begin > costs_.request_bytes) {
        found_.clear();
        return false;
      }
    } while (read->request->range.end <= range.begin);
    found_.push_back(*read);
    range.begin = read->request->range.end;
  }
  return true;
}

TaskBytes::State TaskBytes::Look(ByteRange range) {
  if (!FindEarlier(range) && !state_.reads.empty()) {
    state_.reads.Find(file_index_, range, found_);
  }
  State state = State::kHere;
  uint64_t covered = range.begin;
  for (const IoScheduler::Read& read : found_) {
    covered = read.request->range.begin <= covered ? read.request->range.end : covered;
    if (!read.transfer) {
      state = State::kAbsent;
      continue;
    }
    held_.push_back(read);
    if (read.transfer->done()) {
      state_.reads.BytesOf(read);  // throws if it failed
    } else if (state == State::kHere) {
      state = State::kComing;
    }
  }
  if (covered >= range.end) {
    return state;
  }
  if (costs_.cached && !is_cached_) {
    // After a round of reads, the row may look cached because of them.
    is_cached_ = earlier_.empty() && state_.LooksCached(file(), place_->group, place_->row);
  }
  return costs_.cached && *is_cached_ ? state : State::kAbsent;
}

std::optional<SharedBytes> TaskBytes::Map(ByteRange range) {
  if (!may_map_) {
    may_map_ = file().MayMap();
  }
  return *may_map_ ? file().Map(range.begin, range.size()) : std::nullopt;
}

template <typename Take>
void TaskBytes::ForEachPart(ByteRange range, const Take& take) {
  if (Look(range) != State::kHere) {
    Corrupt("the page changed while it was decoded");
  }
  for (const IoScheduler::Read& read : found_) {
    const ByteRange own = read.request->range;
    const uint64_t end = std::min(range.end, own.end);
    take(state_.reads.BytesOf(read).Part(range.begin - own.begin, end - range.begin));
    range.begin = end;
  }
  found_.clear();
}

SharedBytes TaskBytes::Load(ByteRange range) {
  SharedMemory copy;
  if (!costs_.cached) {
    SharedBytes whole;
    size_t filled = 0;
    ForEachPart(range, [&](const SharedBytes& part) {
      if (part.bytes.size() == range.size()) {
        whole = part;
        return;
      }
      copy = filled == 0 ? state_.pool.Take(range.size()) : copy;
      CopyBytes(part.bytes, &copy.bytes[std::exchange(filled, filled + part.bytes.size())]);
    });
    return filled == 0 ? whole : copy;
  }
  if (std::optional<SharedBytes> view = Map(range)) {
    if (range.size() >= kSmallestChargedView) {
      view->owner = std::make_shared<std::pair<Reservation, SharedBytes>>(
          Reservation(state_.budget, range.size()), *view);
    }
    return *view;
  }
  copy = state_.pool.Take(range.size());
  file().ReadAt(range.begin, copy.bytes);
  return copy;
}

SharedBytes TaskBytes::View(ByteRange range) {
  constexpr size_t kMostAtHand = 3;
  constexpr uint64_t kLargestAtHand = 512 * kKiB;
  if (const SharedBytes known = AtHand(range.begin); known.bytes.size() >= range.size()) {
    return known.Part(0, range.size());
  }
  if (range.size() > kLargestAtHand) {
    return Load(range);
  }
  if (at_hand_.size() == kMostAtHand) {
    at_hand_.erase(at_hand_.begin());
  }
  return at_hand_.emplace_back(range.begin, Load(range)).second;
}

void TaskBytes::Copy(ByteRange range, std::byte* out) {
  const auto take = [&](const SharedBytes& part) {
    const Bytes bytes = part.bytes.first(std::min(part.bytes.size(), range.size()));
    CopyToBatch(bytes, std::exchange(out, out + bytes.size()));
    range.begin += bytes.size();
  };
  take(AtHand(range.begin));
  if (!costs_.cached && range.size() > 0) {
    return ForEachPart(range, take);
  }
  while (range.size() > 0) {
    const std::optional<SharedBytes> view =
        Map({range.begin, range.begin + PieceToCopy(range.begin, range.size())});
    if (!view) {
      return file().ReadAt(range.begin, {out, range.size()});
    }
    take(*view);
  }
}

std::vector<std::shared_ptr<IoScheduler::Transfer>> TaskBytes::EndRound() {
  std::vector<IoScheduler::Read> reads = std::move(held_);
  std::vector<Wanted> wanted = std::move(wanted_);
  Clear();
  std::ranges::stable_sort(wanted, {},
                           [](const Wanted& one) { return std::pair(one.file, one.alone); });
  for (auto next = wanted.begin(); next != wanted.end();) {
    const Wanted first = *next;
    std::vector<ByteRange> ranges;
    for (; next != wanted.end() && next->file == first.file && next->alone == first.alone; ++next) {
      ranges.push_back(next->range);
    }
    for (const ByteRange& range :
         PlanRequests(std::move(ranges), costs_, state_.catalog.info().files[first.file].bytes)) {
      if (first.alone) {
        reads.push_back(state_.reads.StartAlone(first.file, range));
        continue;
      }
      IoScheduler::Requests requests;
      state_.reads.Plan(first.file, range, requests);
      for (const auto& request : requests) {
        reads.push_back(state_.reads.Start(request));
      }
    }
  }
  std::ranges::sort(reads, {},
                    [](const auto& read) { return std::pair(StartOf(read), read.transfer.get()); });
  reads.erase(std::ranges::unique(reads, {}, &IoScheduler::Read::transfer).begin(), reads.end());
  earlier_ = std::move(reads);
  std::vector<std::shared_ptr<IoScheduler::Transfer>> awaited;
  for (const IoScheduler::Read& read : earlier_) {
    if (!read.transfer->done()) {
      awaited.push_back(read.transfer);
    }
  }
  return awaited;
}

void TaskBytes::Clear() {
  file_.reset();
  may_map_.reset();
  place_.reset();
  at_hand_.clear();
  earlier_.clear();
  held_.clear();
  found_.clear();
  wanted_.clear();
}

}  // namespace pqfeed
