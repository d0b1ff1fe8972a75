#include "engine/step_count.h"

#include <algorithm>

#include "plan/state.h"

namespace pqfeed {

StepCount::StepCount(const Mixture& mix, const MixOrder& own, Composition& composition,
                     std::optional<uint64_t> own_steps)
    : mix_(mix),
      own_(own),
      composition_(composition),
      takes_least_(own.options().drop_last == true),
      steps_(own_steps.value_or(takes_least_ ? own.most_steps() : 0)) {
  const LoaderOptions& options = own.options();
  for (uint64_t rank = 0; rank < options.world_size; ++rank) {
    if (rank != options.rank || !own_steps) {
      ranks_[rank] = {};
    }
  }
  if (ranks_.empty() || !options.peer_states) {
    return;
  }
  for (const LoaderState& peer : options.peer_states()) {
    if (!HaveSameOrder(peer, own.start()) || peer.epoch != own.start().epoch) {
      continue;
    }
    if (peer.steps) {
      steps_ = *peer.steps;
      ranks_.clear();
    } else if (const auto found = ranks_.find(peer.rank.value_or(UINT64_MAX));
               found != ranks_.end()) {
      found->second = peer.bookmark;
    }
  }
}

void StepCount::Add(uint64_t steps) {
  steps_ = takes_least_ ? std::min(steps_, steps) : std::max(steps_, steps);
  walk_.reset();
  ranks_.erase(ranks_.begin());
}

std::optional<uint64_t> StepCount::Run(RankWalk::Deadline deadline) {
  while (!ranks_.empty()) {
    if (!walk_) {
      MixOrder order = own_;
      order.SetRank(ranks_.begin()->first);
      walk_ = std::make_unique<RankWalk>(mix_, std::move(order), composition_);
      walk_->Start(own_.start().epoch, ranks_.begin()->second);
    }
    walk_->Next(deadline);
    if (const std::optional<uint64_t> steps = walk_->grouping().own_steps()) {
      Add(*steps);
    } else if (takes_least_ && walk_->grouping().bookmark().step >= steps_) {
      Add(steps_);
    } else if (std::chrono::steady_clock::now() >= deadline) {
      return std::nullopt;
    }
  }
  return steps_;
}

}  // namespace pqfeed
