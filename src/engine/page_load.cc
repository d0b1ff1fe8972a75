#include "engine/page_load.h"

#include <memory>
#include <utility>

namespace pqfeed {
namespace {

class PageLoadJob final : private ChunkTask::Target,
                          public std::enable_shared_from_this<PageLoadJob> {
 public:
  PageLoadJob(PagedState& state, JobQueue& queue, PageLoad load)
      : load_(std::move(load)), task_(state, queue, load_.reading, *this) {}

  void Run() {
    if (const auto is_wanted = std::exchange(load_.is_wanted, nullptr); is_wanted && !is_wanted()) {
      return;
    }
    std::exception_ptr error;
    try {
      task_.Begin({&load_.run, 1}, {load_.field, load_.field + 1}, load_.priority);
      if (!task_.Run([self = shared_from_this()] { self->Run(); })) {
        return;
      }
    } catch (...) {
      error = std::current_exception();
    }
    if (load_.done) {
      load_.done(error);
    }
  }

 private:
  void Write(size_t /*field*/,
             const std::function<void(const ChunkDecoder::Output&)>& decode) override {
    decode({.visit = load_.visit ? &load_.visit : nullptr});
  }
  void Distrusts(std::shared_ptr<GroupPages> /*group*/) override {
  }  // whoever starts it holds the group

  PageLoad load_;
  ChunkTask task_;
};

}  // namespace

void StartPageLoad(PagedState& state, JobQueue& queue, PageLoad load) {
  const uint64_t priority = load.priority;
  queue.Post(priority,
             [job = std::make_shared<PageLoadJob>(state, queue, std::move(load))] { job->Run(); });
}

}  // namespace pqfeed
