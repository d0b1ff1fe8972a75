#include "engine/rank_walk.h"

#include <algorithm>

#include "base/fail.h"
#include "engine/row_source.h"

namespace pqfeed {

RankWalk::RankWalk(const Mixture& mix, MixOrder order, Composition& composition)
    : mix_(mix),
      order_(std::move(order)),
      composition_(composition),
      lanes_(order_.lanes().size()),
      schedule_(order_.schedule()) {
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    lanes_[lane].cuts = order_.CutsOf(lane);
  }
  Open();
}

void RankWalk::Open() {
  const std::lock_guard lock(mutex_);
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    const auto& [source, order, cuts] = order_.lanes()[lane];
    if (!lanes_[lane].producer && order.steps() > 0) {
      lanes_[lane].producer = NewOrderProducer(*mix_.sources[source].reader, order, Cursor(order));
    }
  }
}

void RankWalk::Close() {
  const std::lock_guard lock(mutex_);
  is_reading_ = false;
  for (Lane& lane : lanes_) {
    lane.producer.reset();
  }
}

void RankWalk::Start(uint64_t epoch, const Bookmark& from) {
  order_.SetEpoch(epoch);
  const LoaderOptions& options = order_.options();
  grouping_ = (options.pack ? NewPacking : options.bucket ? NewBuckets : NewBatching)(order_, from);
  knows_steps_ = false;
  schedule_.Seek(from.row);
  rows_.clear();
  for (Lane& lane : lanes_) {
    lane.chunks.clear();
  }
  StartReading();
}

void RankWalk::StartReading() {
  Open();
  for (size_t index = 0; index < lanes_.size(); ++index) {
    if (Lane& lane = lanes_[index]; lane.producer) {
      const Order& order = order_.lanes()[index].order;
      lane.producer->Start(lane.cursor.emplace(lane.producer->start().At(
          order.epoch(), schedule_.taken(index) / order.options().batch_size)));
    }
  }
  is_reading_ = true;
}

void RankWalk::SetSteps(uint64_t steps) {
  grouping_->SetSteps(steps);
  knows_steps_ = true;
}

bool RankWalk::Fetch(size_t index, Deadline deadline) try {
  if (!is_reading_) {
    StartReading();
  }
  Lane& lane = lanes_[index];
  if (!lane.producer->WaitFor(
          std::max(deadline - std::chrono::steady_clock::now(), Deadline::duration::zero()))) {
    return false;
  }
  const auto& [source, order, cuts] = order_.lanes()[index];
  auto chunk = std::make_shared<Chunk>();
  Cursor& cursor = lane.cursor.value();
  chunk->first = cursor.step() * order.options().batch_size;
  chunk->rows = composition_.Open(source, lane.producer->Next(cursor));
  uint64_t bytes = chunk->rows->batch->payload_bytes();
  for (const TokenLists& lists : chunk->rows->tokens) {
    bytes += lists.values.size();
  }
  chunk->charge = Reservation(RowSource::Of(*mix_.sources[source].reader).budget(), bytes);
  lane.chunks.push_back(std::move(chunk));
  return true;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kMemory || rows_.empty() || !RanksMoveApart(order_.options())) {
    throw;
  }
  Fail(ErrorKind::kMemory, error.what(), ". The loader holds ", rows_.size(),
       " rows with all their columns to make its steps from; open the data with fewer columns",
       order_.options().bucket ? ", or give it a smaller window" : "");
}

bool RankWalk::Draw(Deadline deadline) {
  constexpr uint64_t kRowsAtOnce = 64;
  const uint64_t first = schedule_.position();
  for (const uint64_t end = std::min(first + kRowsAtOnce, schedule_.size());
       schedule_.position() < end; schedule_.Advance()) {
    Lane& lane = lanes_[schedule_.source()];
    const uint64_t index = schedule_.taken(schedule_.source());
    if (lane.chunks.empty() ||
        index >= lane.chunks.back()->first + lane.chunks.back()->rows->ids.size()) {
      // Those drawn so far may be enough.
      if (schedule_.position() > first || !Fetch(schedule_.source(), deadline)) {
        break;
      }
    }
    Chunk& chunk = *lane.chunks.back();
    const auto cut = lane.cuts.find(index);
    grouping_->Add(composition_.LengthOf(*chunk.rows, index - chunk.first),
                   cut == lane.cuts.end() ? 0 : cut->second);
    rows_.emplace_back(chunk.rows.get(), index - chunk.first);
    chunk.drawn_end = schedule_.position() + 1;
  }
  return schedule_.position() > first;
}

std::optional<RankWalk::Step> RankWalk::Next(Deadline deadline) {
  const uint64_t first = grouping_->bookmark().row;
  std::optional<std::vector<RowPiece>> pieces;
  while (!(pieces = grouping_->Next())) {
    if (needs_steps() || !Draw(deadline)) {
      return std::nullopt;
    }
  }
  Step step;
  step.picks.reserve(pieces->size());
  for (const RowPiece& piece : *pieces) {
    const auto& [rows, row] = rows_[piece.row - first];
    step.picks.push_back({rows, row, piece.tokens, piece.at});
  }
  const uint64_t next = grouping_->bookmark().row;
  rows_.erase(rows_.begin(), rows_.begin() + static_cast<ptrdiff_t>(next - first));
  for (Lane& lane : lanes_) {
    step.kept.insert(step.kept.end(), lane.chunks.begin(), lane.chunks.end());
    while (lane.chunks.size() > 1 && lane.chunks.front()->drawn_end <= next) {
      lane.chunks.pop_front();
    }
  }
  return step;
}

std::vector<std::string> RankWalk::Advice() const {
  std::vector<std::string> all;
  for (const Lane& lane : lanes_) {
    for (std::string& advice :
         lane.producer ? lane.producer->Advice() : std::vector<std::string>()) {
      if (std::ranges::find(all, advice) == all.end()) {
        all.push_back(std::move(advice));
      }
    }
  }
  return all;
}

std::vector<WorkerStats> RankWalk::worker_stats() {
  const std::lock_guard lock(mutex_);
  std::vector<WorkerStats> all;
  for (const Lane& lane : lanes_) {
    if (lane.producer) {
      std::ranges::copy(lane.producer->worker_stats(), std::back_inserter(all));
    }
  }
  return all;
}

}  // namespace pqfeed
