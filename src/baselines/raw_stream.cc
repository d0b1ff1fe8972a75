#include "baselines/raw_stream.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {

std::vector<ByteRange> ShareOfChunks(const Catalog& catalog, const RowRun& run) {
  const std::vector<ByteRange> merged = MergeRanges(ChunkRanges(catalog, run.group), 4 * kKiB);
  uint64_t total = 0;
  for (const ByteRange& range : merged) {
    total += range.size();
  }
  const uint64_t rows = catalog.groups()[run.group].rows;
  uint64_t skip = Share(total, run.first, rows);
  uint64_t left = Share(total, run.end(), rows) - skip;
  std::vector<ByteRange> ranges;
  for (const ByteRange& range : merged) {
    const uint64_t begin = range.begin + std::min(skip, range.size());
    const uint64_t size = std::min(left, range.end - begin);
    skip -= begin - range.begin;
    left -= size;
    if (size > 0) {
      ranges.push_back({begin, begin + size});
    }
  }
  return ranges;
}

RawStream::RawStream(Catalog& catalog, BufferPool& pool, NextIds next)
    : catalog_(catalog), pool_(pool), costs_(catalog.store().costs()), next_(std::move(next)) {}

bool RawStream::PlanSegment() {
  while (stretch_.begin == stretch_.end) {
    if (!stretches_.empty()) {
      stretch_ = stretches_.back();
      stretches_.pop_back();
    } else if (next_(stretches_)) {
      std::ranges::reverse(stretches_);
    } else {
      return false;
    }
  }
  const auto groups = catalog_.groups();
  size_t group = catalog_.GroupOf(stretch_.begin);
  const size_t file = groups[group].file;
  IdRange ids{stretch_.begin, stretch_.begin};
  std::vector<ByteRange> ranges;
  // Small row groups share requests.
  for (uint64_t bytes = 0;
       ids.end < stretch_.end && groups[group].file == file && bytes < 4 * costs_.request_bytes;
       ++group) {
    const uint64_t first = ids.end - groups[group].first_id;
    const RowRun run{group, first, std::min(groups[group].rows - first, stretch_.end - ids.end)};
    std::ranges::copy(ShareOfChunks(catalog_, run), std::back_inserter(ranges));
    bytes += StoredBytes(catalog_, run);
    ids.end += run.rows;
  }
  ranges = PlanRequests(std::move(ranges), costs_, catalog_.info().files[file].bytes);
  uint64_t total = 0;
  for (const ByteRange& range : ranges) {
    total += range.size();
  }
  const uint64_t rows = ids.end - ids.begin;
  stretch_.begin = ids.end;
  planned_samples_ += rows;
  Segment& segment = segments_.emplace_back(Segment{ids, planned_samples_, rows});
  uint64_t done = 0;
  for (const ByteRange& range : ranges) {
    const IdRange needing{ids.begin + Share(rows, done, total),
                          ids.end - Share(rows, total - done - range.size(), total)};
    segment.requests.push_back(std::make_shared<Request>(Request{file, range, needing}));
    queued_.push_back(segment.requests.back());
    done += range.size();
  }
  queued_bytes_ += total;
  return true;
}

void RawStream::Start(Request& request) {
  if (request.started) {
    return;
  }
  const uint64_t size = request.range.size();
  if (!costs_.cached) {
    request.buffer = pool_.Take(std::max(size, kSmallestAlignedBuffer), costs_.wants_huge_pages);
  }
  std::shared_ptr<File> file = catalog_.handles().Get(request.file);
  request.read = costs_.cached
                     ? file->Prefetch(request.range.begin, size)
                     : file->StartRead(request.range.begin, request.buffer.bytes.first(size));
  if (request.read) {
    request.read->HoldUntilDone(std::move(file));
  }
  request.started = request.counted = true;
  started_bytes_ += std::max<uint64_t>(size, request.buffer.bytes.size());
}

void RawStream::Uncount(Request& request) {
  if (std::exchange(request.counted, false)) {
    started_bytes_ -= std::max<uint64_t>(request.range.size(), request.buffer.bytes.size());
  }
}

void RawStream::StartAhead() {
  for (; !queued_.empty() && started_bytes_ < ahead_bytes_; queued_.pop_front()) {
    try {
      Start(*queued_.front());
    } catch (const Error&) {
      return;  // whoever waits for it tries again, and reports it
    }
    queued_bytes_ -= queued_.front()->range.size();
  }
}

void RawStream::Advance(uint64_t samples, uint64_t batch_rows, uint64_t ahead_bytes) {
  constexpr size_t kMostSegmentsAhead = 1024;
  const std::lock_guard lock(mutex_);
  ahead_bytes_ = ahead_bytes;
  for (; !segments_.empty() && segments_.front().end_sample <= samples; segments_.pop_front()) {
    for (const auto& request : segments_.front().requests) {
      request->started = true;
      Uncount(*request);
    }
  }
  while ((planned_samples_ < samples + batch_rows ||
          (queued_bytes_ < ahead_bytes && segments_.size() < kMostSegmentsAhead)) &&
         PlanSegment()) {
  }
  StartAhead();
}

uint64_t RawStream::Await(IdRange ids) {
  std::unique_lock lock(mutex_);
  const auto segment = std::ranges::find_if(segments_, [&](const Segment& candidate) {
    return candidate.unclaimed > 0 && candidate.ids.begin <= ids.begin &&
           ids.begin < candidate.ids.end;
  });
  if (segment == segments_.end()) {
    return 0;
  }
  ids.end = std::min(ids.end, segment->ids.end);
  segment->unclaimed -= std::min(segment->unclaimed, ids.end - ids.begin);
  std::vector<std::shared_ptr<Request>> requests;
  std::ranges::copy_if(segment->requests, std::back_inserter(requests), [&](const auto& request) {
    return request->ids.begin < ids.end && ids.begin < request->ids.end;
  });
  for (const auto& request : requests) {
    Start(*request);
    if (const std::shared_ptr<PendingRead> read = request->read) {
      lock.unlock();
      std::exception_ptr failure;
      try {
        read->Wait();
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::kCancelled) {
          throw;
        }
        failure = std::current_exception();
      }
      lock.lock();
      if (request->read == read) {
        Uncount(*request);
        request->read.reset();
        request->buffer = {};
        request->started = !failure;
      }
      if (failure) {
        std::rethrow_exception(failure);
      }
    } else {
      Uncount(*request);
    }
    StartAhead();
  }
  return ids.end - ids.begin;
}

}  // namespace pqfeed
