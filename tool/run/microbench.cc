#include "run/microbench.h"

#include <parquet/metadata.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/clock.h"
#include "base/fail.h"
#include "base/units.h"
#include "common/statistics.h"
#include "engine/row_source.h"
#include "io/store.h"
#include "job/child.h"
#include "job/progress.h"
#include "probe/host.h"
#include "probe/page_cache.h"
#include "run/result.h"

namespace pqfeed {
namespace {

constexpr uint64_t kDefaultReads = 6;
constexpr std::array kPasses = {"first_touch", "re_read"};

/// The row groups that hold rows, in a file whose footer a reader has already checked.
std::vector<IdRange> RowGroups(const std::string& given, const DataFile& data,
                               const StorageOptions& options) {
  const std::shared_ptr<Store> store = OpenStore(data.path, options);
  const std::shared_ptr<File> file =
      store->Open(store->Stat(IsWebAddress(given) ? given : data.path).value());
  uint32_t size = 0;
  file->ReadAt(data.bytes - 8, std::as_writable_bytes(std::span(&size, 1)));
  std::vector<std::byte> footer(std::min<uint64_t>(size, data.bytes));
  file->ReadAt(data.bytes - 8 - footer.size(), footer);
  const auto metadata = parquet::FileMetaData::Make(footer.data(), &size);
  std::vector<IdRange> groups;
  size_t begin = 0;
  for (int index = 0; index < metadata->num_row_groups(); ++index) {
    if (const auto rows = static_cast<size_t>(metadata->RowGroup(index)->num_rows()); rows > 0) {
      groups.push_back({begin, begin + rows});
      begin += rows;
    }
  }
  if (groups.empty()) {
    Corrupt(data.path, ": has no rows to read");
  }
  return groups;
}

Json SpreadJson(const std::vector<double>& values) {
  return {{"mean", Mean(values)},
          {"stdev", Deviation(values)},
          {"min", std::ranges::min(values)},
          {"max", std::ranges::max(values)},
          {"values", values}};
}

struct KernelWork {
  double cpu_s = 0;
  double page_faults = 0;
};

KernelWork ReadKernelWork() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return {static_cast<double>(usage.ru_stime.tv_sec) +
              static_cast<double>(usage.ru_stime.tv_usec) * 1e-6,
          static_cast<double>(usage.ru_minflt)};
}

/// One kind of pass, over the repeats.
struct Passes {
  std::vector<double> wall_s;
  std::vector<double> cpu_s;
  std::vector<double> kernel_cpu_s;
  std::vector<double> page_faults;
  std::vector<double> overhead_s;
  Json counts;
};

/// Measures one reader in this process.
class Bench {
 public:
  Bench(const MicrobenchPlan& plan, ReaderKind kind)
      : plan_(plan), options_(MakeReaderOptions(kind, plan.data, plan.workload, plan.settings)) {
    options_.dataset.max_files = 1;
    dataset_ = Reader::Open(plan.data, options_)->dataset();
    groups_ = RowGroups(plan.data, dataset_.files.front(), options_.storage);
    reads_ = plan.reads != 0 ? plan.reads : std::min<uint64_t>(groups_.size(), kDefaultReads);
    groups_.resize(std::min<uint64_t>(groups_.size(), reads_));
    if (kind == ReaderKind::kPersistent && options_.cache_bytes == 0) {
      // Twice the values: Arrow's buffers are larger than what they hold.
      options_.cache_bytes = 2 * groups_.back().end * dataset_.sample_bytes + groups_.size() * kMiB;
    }
  }

  Json Run() {
    Progress progress(Cat("microbench ", Name(options_.kind)), plan_.repeats);
    // Unmeasured, so that loading Arrow's code is not taken for the first repeat's overhead.
    Open();
    ReadGroup(groups_.front());
    std::array<Passes, kPasses.size()> passes;
    for (uint64_t repeat = 0; repeat < plan_.repeats; ++repeat) {
      Close();
      if (plan_.settings.PageCacheFor(plan_.workload) == PageCacheMode::kEvict) {
        EvictFromPageCache({dataset_.files.front().path});
      }
      for (Passes& pass : passes) {
        Measure(pass);
      }
      progress.Advance();
    }
    return Result(passes);
  }

 private:
  bool Paged() const { return options_.kind == ReaderKind::kPaged; }

  void Open() {
    reader_ = Reader::Open(plan_.data, options_);
    const size_t rows = Paged() ? dataset_.max_group_rows : 1;
    admission_ = RowSource::Of(*reader_).Admit({.batch_rows = rows});
    batch_ = reader_->NewBatch(rows);
  }

  void Close() {
    batch_.reset();
    admission_.reset();
    reader_.reset();
  }

  /// Asking Arrow's readers for one row makes them decode the group once. `paged` would read only
  /// that row, so it is asked for all.
  void ReadGroup(const IdRange& group) {
    std::vector<uint64_t> ids(Paged() ? group.end - group.begin : 1);
    std::iota(ids.begin(), ids.end(), group.begin);
    reader_->Read(ids, *batch_);
  }

  void Measure(Passes& passes) {
    const ReaderStats before = reader_ ? reader_->stats() : ReaderStats();
    const KernelWork kernel_start = ReadKernelWork();
    const uint64_t cpu_start = ProcessCpuNanoseconds();
    const uint64_t start = NowNanoseconds();
    if (!reader_) {
      Open();
    }
    uint64_t rows = 0;
    for (uint64_t read = 0; read < reads_; ++read) {
      const IdRange& group = groups_[read % groups_.size()];
      ReadGroup(group);
      rows += group.end - group.begin;
    }
    passes.wall_s.push_back(Seconds(NowNanoseconds() - start));
    passes.cpu_s.push_back(Seconds(ProcessCpuNanoseconds() - cpu_start));
    const KernelWork kernel = ReadKernelWork();
    passes.kernel_cpu_s.push_back(kernel.cpu_s - kernel_start.cpu_s);
    passes.page_faults.push_back(kernel.page_faults - kernel_start.page_faults);

    const ReaderStats after = reader_->stats();
    const uint64_t loads = after.group_loads - before.group_loads;
    passes.overhead_s.push_back(Seconds(after.group_overhead_ns - before.group_overhead_ns) /
                                static_cast<double>(std::max<uint64_t>(loads, 1)));
    passes.counts = {{"opens", after.io.opens - before.io.opens},
                     {"footer_parses", after.footer_parses - before.footer_parses},
                     {"reads", after.io.reads - before.io.reads},
                     {"bytes", after.io.bytes - before.io.bytes},
                     {"group_loads", loads},
                     {"payload_bytes", rows * dataset_.sample_bytes}};
  }

  Json Result(const std::array<Passes, kPasses.size()>& passes) const {
    Json reader = {{"reader", Name(options_.kind)}, {"peak_rss_bytes", PeakResidentBytes()}};
    for (size_t index = 0; index < passes.size(); ++index) {
      const Passes& pass = passes.at(index);
      (reader[kPasses.at(index)] = pass.counts)
          .update({{"wall_s", SpreadJson(pass.wall_s)},
                   {"cpu_s", SpreadJson(pass.cpu_s)},
                   {"kernel_cpu_s", SpreadJson(pass.kernel_cpu_s)},
                   {"page_faults", SpreadJson(pass.page_faults)},
                   {"overhead_per_group_s", Paged() ? Json() : SpreadJson(pass.overhead_s)}});
    }
    Json result = NewResult("microbench", plan_.data, dataset_,
                            BackendOf(dataset_, options_.storage), plan_.workload);
    if (options_.kind == ReaderKind::kPersistent && passes.back().counts.at("group_loads") != 0) {
      result["warnings"].push_back(
          "persistent's cache did not hold every group, so its re-read loads some again; "
          "raise --memory or --cache, or lower --reads");
    }
    result.update({{"file", dataset_.files.front().path},
                   {"reads", reads_},
                   {"groups", groups_.size()},
                   {"repeats", plan_.repeats},
                   {"page_cache", Name(plan_.settings.PageCacheFor(plan_.workload))},
                   {"readers", Json::array({reader})}});
    return result;
  }

  const MicrobenchPlan& plan_;
  ReaderOptions options_;
  DatasetInfo dataset_;
  std::vector<IdRange> groups_;
  uint64_t reads_ = 0;
  std::shared_ptr<Reader> reader_;
  std::shared_ptr<void> admission_;
  std::unique_ptr<Batch> batch_;
};

ChildResult MeasureInChild(const MicrobenchPlan& plan, ReaderKind kind) {
  std::vector<std::string> words = plan.settings.Arguments();
  words.insert(words.begin(),
               {"microbench", Cat("--reader=", Name(kind)), Cat("--repeats=", plan.repeats)});
  if (plan.reads != 0) {
    words.push_back(Cat("--reads=", plan.reads));
  }
  words.insert(words.end(), {"--", plan.data});
  return RunChild(words, {.workload = SerializeWorkload(plan.workload)}, *SoloCollective());
}

Json MeasureInChildren(const MicrobenchPlan& plan) {
  Progress progress("microbench", plan.readers.size());
  Json result;
  for (const ReaderKind kind : plan.readers) {
    const ChildResult child = MeasureInChild(plan, kind);
    if (child.status == ChildResult::Status::kInterrupted && !result.is_null()) {
      result["complete"] = false;
      break;
    }
    if (child.status != ChildResult::Status::kDone) {
      Fail(child.error_kind, child.error);
    }
    const Json own = ParseJson(child.json, "microbench");
    if (result.is_null()) {
      (result = own).update({{"readers", Json::array()}, {"warnings", plan.workload.warnings}});
    }
    result["readers"].push_back(own.at("readers").at(0));
    for (const Json& warning : own.at("warnings")) {
      if (Json& warnings = result["warnings"]; std::ranges::count(warnings, warning) == 0) {
        warnings.push_back(warning);
      }
    }
    progress.Advance();
  }
  return result;
}

/// Null unless both readers were measured.
Json Gain(const Json& readers, ReaderKind from, ReaderKind to) {
  std::map<std::string, Json> by_name;
  for (const Json& reader : readers) {
    by_name[reader.at("reader")] = reader;
  }
  const Json& before = by_name[std::string(Name(from))];
  const Json& after = by_name[std::string(Name(to))];
  Json gain;
  if (before.is_null() || after.is_null()) {
    return gain;
  }
  for (const char* pass : kPasses) {
    for (const auto& [name, key] : std::map<std::string, std::string>{
             {"wall", "wall_s"}, {"cpu", "cpu_s"}, {"overhead", "overhead_per_group_s"}}) {
      const Json& divisor = after.at(pass).at(key);
      gain[pass][name] = divisor.is_null()
                             ? Json()
                             : RatioOrNull(before.at(pass).at(key).at("mean"), divisor.at("mean"));
    }
  }
  return gain;
}

}  // namespace

Json Microbench(const MicrobenchPlan& plan) {
  Json result =
      plan.readers.size() == 1 ? Bench(plan, plan.readers.front()).Run() : MeasureInChildren(plan);
  const Json readers = result.at("readers");
  result["gains"] = {{"handle", Gain(readers, ReaderKind::kReopen, ReaderKind::kHandle)},
                     {"cache", Gain(readers, ReaderKind::kHandle, ReaderKind::kPersistent)},
                     {"paged", Gain(readers, ReaderKind::kPersistent, ReaderKind::kPaged)}};
  return result;
}

}  // namespace pqfeed
