#include "evaluate/datasets.h"

#include "base/fail.h"
#include "base/machine.h"
#include "base/units.h"
#include "evaluate/evaluator.h"
#include "job/child.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

void WriteSample(const CasePlan& plan, const DataLocation& location,
                 const std::function<void()>& on_progress, Collective& ranks) {
  if (ranks.rank() == 0) {
    RewriteOptions options = plan.rewrite;
    Workload connected = plan.workload;
    location.Connect(connected);
    options.s3 = connected.s3;
    options.on_progress = [&](uint64_t, uint64_t) { on_progress(); };
    RewriteDataset(plan.source, location.data(), options);
  }
  ranks.Barrier();
}

}  // namespace

std::string Datasets::Generate(const CasePlan& plan, const std::function<void()>& on_progress) {
  // The readers may take half of the memory, and the rest of the system needs some.
  const uint64_t room = UsableMemoryBytes() / 5 * 2;
  const uint64_t bytes = plan.blank.dataset.stored_bytes;
  if (plan.place == Place::kTmpfs && ranks_.Any(bytes > room)) {
    return Cat("the dataset is ", FormatBytes(bytes), ", and tmpfs may take ", FormatBytes(room),
               plan.source.empty() ? "; " + SizeThatFits(plan.workload, room) : "");
  }
  // Readers skip a name with an underscore, so the folder is part of no dataset around it.
  auto location = std::make_unique<DataLocation>(
      plan.place, "_pqfeed-data-" + DigestOf(token_ + plan.dataset_name), settings_, ranks_);
  if (plan.source.empty()) {
    Workload workload = plan.workload;
    location->Connect(workload);
    std::vector<std::string> words =
        ReadSettings{.memory_bytes = plan.read.memory_bytes}.Arguments();
    words.insert(words.begin(), "generate");
    words.push_back(location->data());
    const ChildResult result = RunChild(
        words, {SerializeWorkload(workload), 0, [&](std::optional<double>) { on_progress(); }},
        ranks_);
    if (result.status == ChildResult::Status::kOutOfMemory) {
      return result.error;
    }
    if (result.status != ChildResult::Status::kDone) {
      Fail(result.error_kind, result.error);
    }
  } else {
    WriteSample(plan, *location, on_progress, ranks_);
  }
  if (plan.blank.storage.distant) {
    location->AddLatency(ranks_);
  }
  locations_[plan.dataset_name] = std::move(location);
  return "";
}

std::optional<ReadyCase> Datasets::Prepare(const CasePlan& plan, Case& measured,
                                           const std::function<void()>& on_progress) {
  ReadyCase ready{&measured, plan.workload, plan.read, plan.data, plan.open_s};
  if (plan.place != Place::kGiven) {
    if (!locations_.contains(plan.dataset_name)) {
      if (const std::string why = Generate(plan, on_progress); !why.empty()) {
        measured.obstacle = "The data did not fit in memory: " + why + ".";
        return std::nullopt;
      }
    }
    const DataLocation& location = *locations_.at(plan.dataset_name);
    location.Connect(ready.workload);
    ready.data = location.data();
    ready.server = location.server();
  }
  Workload fitted = ready.workload;
  const DatasetInfo info = OpenDataset(ready.data, fitted, ready.read)->dataset();
  DescribeData(ready.data, info, ready.workload, ready.read, measured);

  return ready;
}

void Datasets::Release(const std::string& name) {
  ranks_.Barrier();
  locations_.erase(name);
}

}  // namespace pqfeed
