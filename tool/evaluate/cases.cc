#include "evaluate/cases.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "base/checked.h"
#include "base/clock.h"
#include "base/units.h"
#include "common/statistics.h"
#include "common/text.h"
#include "io/store.h"
#include "job/progress.h"
#include "run/result.h"
#include "workload/dataset_spec.h"
#include "workload/workload_keys.h"

namespace pqfeed {
namespace {

using Words = std::vector<std::string>;

constexpr std::array<std::string_view, 6> kPlaceNames = {"",      "disk", "direct",
                                                         "tmpfs", "s3",   "s3-30ms"};
constexpr const char* kFileCount = "dataset.num_files_train";
constexpr const char* kGroupRows = "dataset.parquet.row_group_size";
constexpr const char* kCodec = "dataset.compression";
constexpr const char* kAdvisedGroups = "dataset.parquet.row_group_size=48";
constexpr size_t kMaxLayouts = 256;
constexpr uint64_t kSampleBytes = 1'000'000'000;

Workload With(Workload workload, const Words& overrides) {
  for (const std::string& word : overrides) {
    ApplyOverride(workload, word);
  }
  return workload;
}

/// Every combination of the swept values. The workload's own comes first if it is among them.
std::vector<Words> Layouts(const Workload& workload, const std::vector<Sweep>& sweeps) {
  std::vector<Words> layouts(1);
  std::set<std::string> keys;
  for (const Sweep& sweep : sweeps) {
    if (!keys.insert(sweep.key).second) {
      Fail(ErrorKind::kUsage, "--sweep: ", sweep.key, " is swept twice");
    }
    if (layouts.size() * sweep.values.size() > kMaxLayouts) {
      Fail(ErrorKind::kUsage, "--sweep: more than ", kMaxLayouts, " combinations");
    }
    std::vector<Words> longer;
    for (const Words& layout : layouts) {
      for (const std::string& value : sweep.values) {
        longer.emplace_back(layout).push_back(sweep.key + "=" + value);
      }
    }
    layouts = std::move(longer);
  }
  std::ranges::stable_partition(layouts, [&, own = WorkloadJson(workload)](const Words& layout) {
    return WorkloadJson(With(workload, layout)) == own;
  });
  return layouts;
}

/// The user's files can serve for any count of files, but for no other change to the data.
bool NeedsNewData(const std::string& word) {
  return KeyChangesData(OverrideKey(word)) && OverrideKey(word) != kFileCount;
}

Words NamesOf(const std::vector<ReaderKind>& readers) {
  Words names(readers.size());
  std::ranges::transform(readers, names.begin(), [](ReaderKind kind) { return Name(kind); });
  return names;
}

/// Enough files for a verdict on every layout, dealt out whole to the accelerators.
uint64_t SmallSetFiles(const Workload& workload, const std::vector<Words>& layouts,
                       uint64_t accelerators) {
  uint64_t each = 0;
  for (const Words& layout : layouts) {
    const Workload varied = With(workload, layout);
    each = std::max(each, CeilDiv(StepsNeeded(varied.prefetch_size) * varied.batch_size,
                                  varied.num_samples_per_file));
  }
  return accelerators == 1 ? std::max(each, kSmallSetFiles) : each * accelerators;
}

class Planner {
 public:
  Planner(const EvaluationSettings& settings, uint64_t ranks)
      : settings_(settings), accelerators_(settings.accelerators * ranks) {}

  std::vector<CasePlan> Plan() {
    const bool advises = AdvisesOnFluxGroups();
    const std::vector<Words> layouts = Layouts(settings_.workload, settings_.sweeps);
    const bool reshaped = std::ranges::any_of(layouts.front(), NeedsNewData);
    std::vector<Place> places = settings_.backends;
    if (places.empty() && (settings_.data.empty() || reshaped)) {
      places = {Place::kDisk};
    }
    Workload generated = settings_.workload;
    if (!CountIsGiven()) {
      ApplyOverride(generated,
                    Cat(kFileCount, "=", SmallSetFiles(generated, layouts, accelerators_)));
    }
    if (reshaped) {
      AddGivenAsItIs(layouts);
    }
    for (const Words& layout : layouts) {
      if (!reshaped) {
        AddGiven(layout, Join(layout, " "));
      }
      for (const Place place : places) {
        settings_.data.empty() ? AddGenerated(place, With(generated, layout), layout)
                               : AddSample(place, layout);
      }
    }
    for (const Place place : advises ? places : std::vector<Place>()) {
      AddGenerated(place, With(generated, {kAdvisedGroups}), {kAdvisedGroups});
      std::erase_if(plans_.back().blank.readers, [](const std::string& reader) {
        return reader != "persistent" && reader != "paged";
      });
    }
    return std::move(plans_);
  }

 private:
  bool IsBuiltIn() const {
    return std::ranges::count(BuiltInWorkloadNames(), settings_.workload.source) > 0;
  }

  /// A built-in workload's own count is terabytes, so it takes a word from the user.
  bool CountIsGiven() const {
    return settings_.workload.overridden.contains(kFileCount) || !IsBuiltIn();
  }

  /// MLCommons' layout of FLUX is hard on `persistent`, so a better one is measured beside it.
  bool AdvisesOnFluxGroups() const {
    const Workload& workload = settings_.workload;
    return IsBuiltIn() && workload.model_name == "flux" && settings_.data.empty() &&
           settings_.sweeps.empty() && std::ranges::none_of(workload.overridden, KeyChangesData) &&
           std::ranges::count(settings_.sweep_readers, ReaderKind::kPersistent) > 0;
  }

  void AddGivenAsItIs(const std::vector<Words>& layouts) {
    std::set<Words> seen;
    for (Words layout : layouts) {
      std::erase_if(layout, NeedsNewData);
      if (seen.insert(layout).second) {
        AddGiven(layout, Cat("as given", layout.empty() ? "" : " ", Join(layout, " ")));
      }
    }
  }

  void AddGiven(const Words& layout, const std::string& name) {
    for (const std::string& data : settings_.data) {
      CasePlan& plan = Add(PublicAddress(data), name, With(settings_.workload, layout));
      plan.data = data;
      Workload fitted = plan.workload;
      const uint64_t start = NowNanoseconds();
      const std::shared_ptr<Reader> reader = OpenDataset(data, fitted, plan.read);
      const DatasetInfo& info = reader->dataset();
      plan.open_s = Seconds(NowNanoseconds() - start);
      plan.blank.dataset.sample_bytes = DeliveredSampleBytes(reader);
      DescribeData(data, info, plan.workload, plan.read, plan.blank);
      Words columns(info.columns.size());
      std::ranges::transform(info.columns, columns.begin(), &Column::name);
      given_columns_ = plans_.size() == 1 ? columns : given_columns_;
      SetTarget(plan, columns);
    }
  }

  void AddGenerated(Place place, const Workload& workload, const Words& layout) {
    CasePlan& plan = AddMade(place, workload, layout);
    const uint64_t rows = CheckedMul(workload.num_files_train, workload.num_samples_per_file);
    plan.blank.dataset = {
        .generated = true,
        .files = workload.num_files_train,
        .rows = rows,
        .group_rows = std::min(workload.row_group_size, workload.num_samples_per_file),
        .sample_bytes = SampleBytesOf(workload, plan.read.columns),
        .stored_bytes = CheckedMul(rows, workload.SampleBytes()),
        .compression = workload.compression};
    SetTarget(plan, plan.read.columns);
  }

  /// Random values of the same shape would not compress or decode as the user's do.
  void AddSample(Place place, const Words& layout) {
    const std::string& source = settings_.data.front();
    for (const std::string& word : layout) {
      if (NeedsNewData(word) && OverrideKey(word) != kGroupRows && OverrideKey(word) != kCodec) {
        Fail(ErrorKind::kUsage, "--sweep: a rewrite of DATA cannot change ", OverrideKey(word));
      }
    }
    if (IsS3(place) && IsRemoteAddress(source)) {
      Fail(ErrorKind::kUsage, "the ", Name(place),
           " backend takes its sample from local DATA only");
    }
    const DatasetFacts given = plans_.front().blank.dataset;
    CasePlan& plan = AddMade(place, With(settings_.workload, layout), layout);
    plan.blank.dataset = given;
    SetTarget(plan, given_columns_);

    Workload& workload = plan.workload;
    const ReaderOptions reading =
        MakeReaderOptions(ReaderKind::kPaged, source, workload, settings_.read);
    const uint64_t needed_rows =
        StepsNeeded(workload.prefetch_size) * workload.batch_size * accelerators_;
    const uint64_t row_bytes = std::max(given.sample_bytes, given.stored_bytes / given.rows);
    const std::string codec = Split(given.compression, ',').front();
    plan.source = source;
    RewriteOptions& rewrite = plan.rewrite;
    rewrite.split = reading.dataset.split;
    rewrite.config = reading.dataset.config;
    rewrite.max_files = reading.dataset.max_files;
    rewrite.sample_bytes = std::max(kSampleBytes, CheckedMul(needed_rows, row_bytes) / 4 * 5);
    rewrite.row_group_rows = workload.overridden.contains(kGroupRows) ? workload.row_group_size : 0;
    // A sample is spread over about four files, each of which should hold a whole row group.
    rewrite.sample_bytes =
        std::max(rewrite.sample_bytes,
                 std::min(8 * kSampleBytes, CheckedMul(4 * rewrite.row_group_rows, row_bytes)));
    rewrite.compression =
        workload.overridden.contains(kCodec) ? workload.compression : Split(codec, '_').front();
    rewrite.s3 = workload.s3;
    rewrite.memory_bytes = settings_.read.memory_bytes;

    DatasetFacts& dataset = plan.blank.dataset;
    dataset.generated = true;
    dataset.rows = std::min(given.rows, rewrite.sample_bytes / std::max<uint64_t>(1, row_bytes));
    dataset.stored_bytes = dataset.rows * row_bytes;
    dataset.rewrite = {"rewrite", PublicAddress(source), "DST", "--compression",
                       rewrite.compression};
    if (rewrite.row_group_rows != 0) {
      dataset.rewrite.insert(dataset.rewrite.end(),
                             {"--row-group-size", Cat(rewrite.row_group_rows)});
    }
    for (const auto& [flag, name] :
         {std::pair("--config", rewrite.config), {"--split", rewrite.split}}) {
      if (!name.empty()) {
        dataset.rewrite.insert(dataset.rewrite.end(), {flag, name});
      }
    }
    // The sample has the workload's columns, but not its counts of files and rows.
    plan.read.columns = reading.dataset.columns;
    workload.source.clear();
    std::erase_if(workload.overridden, KeyChangesData);
  }

  CasePlan& AddMade(Place place, const Workload& workload, const Words& layout) {
    const std::string name(Name(place));
    CasePlan& plan = Add(name, Join(layout, " "), workload);
    plan.place = place;
    plan.workload.num_files_eval = 0;  // nothing reads them
    plan.read.split = plan.read.config = "";
    if (place == Place::kDirect) {
      plan.read.page_cache = PageCacheMode::kBypass;
    } else if (place != Place::kDisk &&
               plan.read.PageCacheFor(workload) == PageCacheMode::kBypass) {
      Fail(ErrorKind::kUsage, "the ", name, " backend has no direct I/O; for that, add the ",
           "backend `direct` rather than --page-cache bypass or the workload's keys");
    }
    Words shaping = {place == Place::kDirect ? "disk" : name};
    std::ranges::copy_if(layout, std::back_inserter(shaping),
                         [](const std::string& word) { return KeyChangesData(OverrideKey(word)); });
    plan.dataset_name = Join(shaping, " ");
    plan.blank.storage = {.page_cache = std::string(Name(plan.read.PageCacheFor(workload))),
                          .in_memory = place == Place::kTmpfs,
                          .own_server = IsS3(place),
                          .distant = place == Place::kS3WithLatency};
    return plan;
  }

  CasePlan& Add(const std::string& backend, const std::string& layout, const Workload& workload) {
    if (!names_.emplace(backend, layout).second) {
      Fail(ErrorKind::kUsage, "'", backend, "' is given twice");
    }
    const bool base = plans_.empty() || layout == plans_.front().blank.layout;
    return plans_.emplace_back(CasePlan{
        .blank = {.backend = backend,
                  .layout = layout,
                  .readers = NamesOf(base ? settings_.readers : settings_.sweep_readers),
                  .capacity_readers = base ? NamesOf(settings_.capacity_readers) : Words()},
        .workload = workload,
        .read = settings_.read});
  }

  void SetTarget(CasePlan& plan, const Words& columns) const {
    Case& blank = plan.blank;
    const Workload& named = settings_.named_workload;
    const bool had_pace = plan.workload.computation_time > 0;
    SetPace(plan.workload, settings_.demand, blank.dataset, columns, accelerators_,
            settings_.runtime() / 20);
    blank.target = TargetOf(plan.workload);
    if (IsCaseOf(named, blank) && HasSamplesOf(named, blank.dataset.sample_bytes, columns)) {
      blank.target.workload = named.named() ? named.source : "flux_b200";
    }
    const double least_s = blank.target.computation_time_s * StepsNeeded(blank.target.prefetch);
    if (least_s > 10 * settings_.runtime() && settings_.time_limit_s == 0) {
      Fail(ErrorKind::kUsage, "at this demand the fewest steps for a verdict take ",
           FormatDuration(least_s),
           "; check its unit, lower reader.batch_size, or allow for that with --runtime");
    }
    if (blank.target.full_rate() > 0) {
      return;
    }
    if (!blank.capacity_readers.empty()) {
      Fail(ErrorKind::kUsage, "--capacity needs a demand for ", blank.backend,
           ", such as --demand 2000samples/s or --demand 500MB/s");
    }
    if (had_pace && named.named()) {
      plan.warnings.push_back(Cat("the samples read from ", blank.backend, " are not those of ",
                                  named.source,
                                  ", so its demand does not apply; --demand states one"));
    }
  }

  const EvaluationSettings& settings_;
  const uint64_t accelerators_;
  std::vector<CasePlan> plans_;
  std::set<std::pair<std::string, std::string>> names_;
  /// Of the first DATA.
  Words given_columns_;
};

std::string FullKey(const std::string& key) {
  Words all;
  Words matches;
  for (const WorkloadKey& known : WorkloadKeys()) {
    if (!known.name.starts_with("storage.") && known.name != "dataset.data_folder") {
      all.push_back(known.name);
      if (known.name == key || known.name.ends_with("." + key)) {
        matches.push_back(known.name);
      }
    }
  }
  if (matches.size() != 1) {
    Fail(ErrorKind::kUsage, "'", key, "' is not a key that can be swept; did you mean ",
         Nearest(key, all), "?");
  }
  return matches.front();
}

}  // namespace

std::string_view Name(Place place) { return kPlaceNames.at(static_cast<size_t>(place)); }

Place ParsePlace(std::string_view name) {
  const auto found = std::find(kPlaceNames.begin() + 1, kPlaceNames.end(), name);
  if (found == kPlaceNames.end()) {
    Fail(ErrorKind::kUsage, "expected disk, direct, tmpfs, s3 or s3-30ms, not '", name, "'");
  }
  return static_cast<Place>(found - kPlaceNames.begin());
}

Sweep ParseSweep(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    Fail(ErrorKind::kUsage, "expected KEY=V1,V2,..., not '", text, "'");
  }
  Sweep sweep{FullKey(OverrideKey(text))};
  for (const std::string& piece : Split(text.substr(equals + 1), ',')) {
    const std::string value(Trim(piece));
    if (value.empty() || std::ranges::count(sweep.values, value) > 0) {
      Fail(ErrorKind::kUsage, sweep.key, " has an empty or repeated value");
    }
    With({}, {sweep.key + "=" + value});
    sweep.values.push_back(value);
  }
  return sweep;
}

std::vector<CasePlan> PlanCases(const EvaluationSettings& settings, uint64_t ranks) {
  return Planner(settings, ranks).Plan();
}

void RequireRoom(const std::vector<CasePlan>& plans, const std::string& folder) {
  for (const CasePlan& plan : plans) {
    if (plan.place == Place::kGiven || plan.place == Place::kTmpfs) {
      continue;
    }
    if (plan.source.empty()) {
      RequireRoomToGenerate(plan.workload, folder);
      continue;
    }
    const uint64_t needed = plan.blank.dataset.stored_bytes;
    if (OpenStore(folder, {})->FreeBytes(folder).value_or(needed) < needed) {
      Fail(ErrorKind::kIo, folder, ": a rewritten sample needs about ", FormatBytes(needed),
           " of free space; name another folder with --data-dir");
    }
  }
}

std::shared_ptr<Reader> OpenDataset(const std::string& data, Workload& workload,
                                    const ReadSettings& read) {
  auto reader = Reader::Open(data, MakeReaderOptions(ReaderKind::kPaged, data, workload, read));
  if (reader->dataset().rows == 0) {
    Corrupt(PublicAddress(data), ": the files hold no rows");
  }
  FitToDataset(workload, reader->dataset(), data);
  return reader;
}

void DescribeData(const std::string& data, const DatasetInfo& info, const Workload& workload,
                  const ReadSettings& read, Case& measured) {
  measured.dataset = {.generated = measured.dataset.generated,
                      .rewrite = measured.dataset.rewrite,
                      .files = info.files.size(),
                      .rows = info.rows,
                      .group_rows = info.max_group_rows,
                      .sample_bytes = measured.dataset.sample_bytes,
                      .stored_bytes = info.stored_bytes,
                      .compression = Join(info.codecs, ", ")};
  const Backend backend =
      BackendOf(info, MakeReaderOptions(ReaderKind::kPaged, data, workload, read).storage);
  measured.storage = {.file_system = backend.file_system,
                      .io_mode = backend.io_mode,
                      .page_cache = std::string(Name(read.PageCacheFor(workload))),
                      .in_memory = backend.in_memory,
                      .own_server = measured.storage.own_server,
                      .distant = measured.storage.distant};
}

}  // namespace pqfeed
