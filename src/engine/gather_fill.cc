#include "engine/gather_fill.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"

namespace pqfeed {
namespace {

class GatherFill final : public Fill {
 public:
  GatherFill(JobQueue& queue, Grants& grants, const Windows& windows,
             std::function<const Block&(uint64_t)> block_of)
      : Fill(queue, grants), windows_(windows), block_of_(std::move(block_of)) {}

 private:
  void Plan() override {
    BatchBuilder& batch = *request_.batch;
    const BatchFormat& format = batch.format();
    block_ = &block_of_(windows_.WindowOf(request_.index));
    picks_.resize(request_.rows);
    windows_.Pick(request_.index, picks_);
    ids_ = batch.RoomForIds();
    plan_.runs.assign(request_.rows > 0 ? 1 : 0, {.rows = request_.rows});
    const uint64_t tasks = std::clamp<uint64_t>(request_.rows * format.sample_bytes / kTaskBytes, 1,
                                                2 * request_.workers);
    PlanByRows(plan_, CeilDiv(request_.rows, tasks), format.fields.size());
    shares_.resize(plan_.tasks.size());
  }

  bool Run(size_t task, Pass pass) override {
    const BatchBuilder& batch = *request_.batch;
    const Slice rows = plan_.tasks[task].rows;
    Block::Gathering& share = shares_[task];
    share.picks = std::span(picks_).subspan(rows.begin, rows.size());
    share.first_row = rows.begin;
    share.ids = ids_.subspan(rows.begin, rows.size());
    share.log = &tasks_[task].log;
    share.cursors.clear();
    for (size_t column = 0; column < batch.columns().size(); ++column) {
      const size_t levels = CursorsOf(column).size() / plan_.runs.size();
      share.cursors.push_back(CursorsOf(column).subspan(task * levels, levels));
    }
    block_->Gather(share, batch, pass);
    return true;
  }

  const Windows& windows_;
  const std::function<const Block&(uint64_t)> block_of_;
  const Block* block_ = nullptr;
  std::vector<uint32_t> picks_;
  std::span<uint64_t> ids_;
  std::vector<Block::Gathering> shares_;
};

}  // namespace

std::unique_ptr<Fill> NewGatherFill(JobQueue& queue, Grants& grants, const Windows& windows,
                                    std::function<const Block&(uint64_t window)> block_of) {
  return std::make_unique<GatherFill>(queue, grants, windows, std::move(block_of));
}

}  // namespace pqfeed
