#include "evaluate/verdict.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "evaluate/wording.h"

namespace pqfeed {
namespace {

std::optional<Spread> Of(const std::vector<double>& values) { return SpreadOf(values); }

/// FLUX's demand, with runs of `paged` that pass.
struct Evidence {
  std::vector<double> au = {99.5};
  std::vector<double> top = {400};
  std::string reader = "paged";
  uint64_t steps = 15;
  uint64_t group_rows = 288;
  double paced_rate = 20;
  Json verify = {{"match", true}};
  /// Merged into each run.
  Json more = Json::object();
  Measurement::Status status = Measurement::Status::kDone;

  Record ToRecord() const {
    Case measured{
        .readers = {reader},
        .target = {.batch_size = 48, .computation_time_s = 1.35, .au_percent = 90, .prefetch = 2},
        .dataset = {.group_rows = group_rows}};
    const auto add = [&](Task::Kind kind, const Json& au_percent, double rate) {
      Json result = {
          {"steps", steps},           {"samples", 48 * steps}, {"epochs", {{{"steps", steps}}}},
          {"au_percent", au_percent}, {"cached", false},       {"first_batch_s", 0.1}};
      result["rates"]["sustained"]["samples_per_s_per_accelerator"] = rate;
      result.update(more);
      measured.measurements.push_back(
          {{kind, reader, 1, 1}, status, "", false, std::make_shared<Json>(result)});
    };
    for (const double percent : au) {
      add(Task::Kind::kTraining, percent, paced_rate);
    }
    for (const double rate : top) {
      add(Task::Kind::kNoCompute, nullptr, rate);
    }
    if (Json result = verify; !result.is_null()) {
      result["readers"] = {{{"reader", reader}, {"samples", 1}}};
      measured.measurements.push_back(
          {.task = {Task::Kind::kVerify}, .result = std::make_shared<Json>(result)});
    }
    return {.complete = true, .cases = {measured}};
  }

  void StopAfter(uint64_t taken, double seconds) {
    steps = taken;
    top.clear();
    status = Measurement::Status::kTimedOut;
    more = {{"wall_s", seconds},
            {"au_percent", nullptr},
            {"first_batch_s", taken == 0 ? Json() : Json(1)}};
  }
};

TEST(Spread, GivesMeanAndSampleDeviation) {
  const Spread spread = *Of({2, 4, 4, 4, 5, 5, 7, 9});
  EXPECT_DOUBLE_EQ(spread.mean, 5);
  EXPECT_NEAR(spread.stdev, 2.13809, 1e-5);
  EXPECT_EQ(spread.min, 2);
  EXPECT_EQ(spread.max, 9);
  EXPECT_EQ(Of({7})->stdev, 0);
  EXPECT_FALSE(Of({}));
}

TEST(Verdict, FollowsTheRules) {
  struct Row {
    std::function<void(Evidence&)> change;
    Verdict verdict;
    std::string reason;
  };
  using enum Verdict;
  const std::vector<Row> rows = {
      {[](Evidence&) {}, kGo, "utilization was 99.5% (90% needed) and the top rate was 400"},
      {[](Evidence& e) { e.au = {90}, e.top = {32.01}; }, kGo, "90.0%"},
      {[](Evidence& e) { e.au = {89.99}; }, kNoGo, "utilization was 89.9%"},
      // What was read ahead gave DLIO's count its 99.5%.
      {[](Evidence& e) { e.top = {31.9}; }, kNoGo, "utilization was 89.7%"},
      {[](Evidence& e) { e.top.clear(); }, kInconclusive, "read ahead"},
      {[](Evidence& e) { e.top.clear(), e.paced_rate = 34; }, kGo, "95.6%"},
      {[](Evidence& e) { e.top = {10}, e.paced_rate = 34; }, kGo, "top rate was 34.0"},
      {[](Evidence& e) { e.au = {30}, e.top.clear(); }, kNoGo, "30.0%"},
      {[](Evidence& e) { e.au.clear(); }, kInconclusive, "with compute time"},
      {[](Evidence& e) { e.verify["match"] = false; }, kNoGo, "same samples"},
      {[](Evidence& e) { e.verify = nullptr; }, kInconclusive, "not verified"},
      {[](Evidence& e) { e.status = Measurement::Status::kInterrupted; }, kInconclusive,
       "interrupted"},
      {[](Evidence& e) { e.status = Measurement::Status::kNoMemory; }, kInconclusive, "memory"},
      {[](Evidence& e) { e.steps = 14; }, kInconclusive, "14 steps, and a verdict needs 15"},
      {[](Evidence& e) { e.steps = 3, e.au = {5}; }, kInconclusive, "only 3 steps"},
      {[](Evidence& e) { e.StopAfter(3, 5); }, kInconclusive, "raise --runtime"},
      {[](Evidence& e) { e.StopAfter(3, 40); }, kNoGo, "too far behind"},
      {[](Evidence& e) { e.StopAfter(0, 40); }, kNoGo, "too far behind"},
      // The row group that it was loading would have lasted for hours.
      {[](Evidence& e) { e.StopAfter(0, 40), e.group_rows = 1'000'000; }, kInconclusive, "raise"},
      // Each 100 s of steps would begin with a wait of 20 s, or of 2 s, and the run saw neither.
      {[](Evidence& e) {
         e.reader = "persistent", e.group_rows = 3555, e.more["first_batch_s"] = 22.7;
       },
       kNoGo, "82.9%"},
      {[](Evidence& e) {
         e.reader = "persistent", e.group_rows = 3555, e.more["first_batch_s"] = 4.7;
       },
       kGo, "97.5%"},
      // Its rows had a fourth of the mean size, and most bytes lie in rows of ten times the mean.
      {[](Evidence& e) { e.more["part"] = {{"row_size", 0.25}, {"long_row_size", 10}}; },
       kInconclusive, "differ too much"},
      {[](Evidence& e) { e.more["part"] = {{"row_size", 0.25}, {"long_row_size", 2}}; }, kGo,
       "top rate was 50.0"},
      {[](Evidence& e) { e.more["part"] = {{"row_size", 1}, {"long_row_size", 2}}, e.top = {21}; },
       kNoGo, "10.5"},
      {[](Evidence& e) { e.au = {70}, e.more["part"]["longer_au_percent"] = 98; }, kGo, "98.0%"},
      {[](Evidence& e) { e.more["cached"] = nullptr; }, kInconclusive, "unknown whether"},
      {[](Evidence& e) { e.more["cached"] = true; }, kInconclusive, "cached"},
      {[](Evidence& e) { e.more["cached"] = true, e.au = {50}; }, kNoGo, "50.0%"},
      {[](Evidence& e) { e.au = {50}; }, kNoGo, "The limit is unclear"},
      {[](Evidence& e) { e.reader = "raw", e.top = {21}; }, kNone, "21.0"},
      {[](Evidence& e) { e.au = {89, 99, 99, 99, 99, 99}; }, kInconclusive, "too near"},
      {[](Evidence& e) { e.au = {90.1, 90.1, 99}; }, kInconclusive, "too near"},
      {[](Evidence& e) { e.top = {31.9, 31.9, 20}; }, kInconclusive, "too near"},
      {[](Evidence& e) { e.au = {95, 96, 97}; }, kGo, "96.0% ± 1.0"},
      {[](Evidence& e) { e.au = {80, 81, 82}; }, kNoGo, "81.0% ± 1.0"},
  };
  for (const Row& row : rows) {
    Evidence evidence;
    row.change(evidence);
    const Record record = evidence.ToRecord();
    const Trial trial = JudgeReader(record, record.cases[0], evidence.reader);
    EXPECT_EQ(trial.verdict(), row.verdict) << trial.judgement.reason;
    EXPECT_NE(trial.judgement.reason.find(row.reason), std::string::npos) << trial.judgement.reason;
  }
}

TEST(Verdict, AgreesWithTheHeadroomAndTheRates) {
  std::mt19937 random(1);
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  for (int round = 0; round < 2000; ++round) {
    const Evidence evidence{.au = {between(70, 100)},
                            .top = {between(20, 50)},
                            .reader = round % 2 == 0 ? "paged" : "persistent",
                            .paced_rate = between(10, 35),
                            .more = {{"first_batch_s", between(0, 9)}}};
    const Record record = evidence.ToRecord();
    const Trial trial = JudgeReader(record, record.cases[0], evidence.reader);
    ASSERT_EQ(trial.verdict(), trial.headroom >= 1 ? Verdict::kGo : Verdict::kNoGo);
    ASSERT_EQ(trial.headroom >= 1, trial.utilization_percent()->mean >= 90);
    ASSERT_GE(trial.top_rate->mean, trial.rate->mean);
  }
}

TEST(Limit, FollowsTheEvidence) {
  struct Row {
    Load load;
    double achieved;
    Limit limit;
  };
  using enum Limit;
  const std::vector<Row> rows = {
      {{.cores = 2, .cpu_share = 0.95}, 0.3, kCpu},
      {{.cores = 2, .cpu_share = 0.02, .storage_share = 0.97}, 0.1, kStorage},
      {{.cores = 2, .cpu_share = 0.31, .memory_share = 0.6, .storage_share = 0.4}, 0.8, kMemory},
      // All workers at once might be enough in the first, and cannot be in the second.
      {{.cores = 2, .cpu_share = 0.02, .memory_share = 0.6, .storage_share = 0.97}, 0.5, kMemory},
      {{.cores = 2, .cpu_share = 0.02, .memory_share = 0.6, .storage_share = 0.97}, 0.1, kStorage},
      {{.cores = 2, .cpu_share = 0.02, .core_wait_ratio = 0, .unfinished = true}, 0.1, kStorage},
      {{.cores = 2, .cpu_share = 0.02, .storage_share = 0.9, .from_memory = true}, 0.5, kUnclear},
      {{.cores = 2, .cpu_share = 0.1, .storage_share = 0.2}, 0.5, kUnclear},
      {{.cores = 16, .cpu_share = 0.06, .cores_while_waiting = 1, .storage_share = 0.1}, 0.5, kCpu},
      {{.cpu_share = 0.3, .other_cpu_share = 0.7, .core_wait_ratio = 3}, 0.4, kContention},
      {{.cpu_share = 0.1, .other_read_share = 0.7, .storage_share = 0.9}, 0.4, kContention},
      // Saturated storage, read by many threads on a busy host.
      {{.cores = 2,
        .cpu_share = 0.02,
        .other_cpu_share = 0.9,
        .core_wait_ratio = 9,
        .busiest_thread_share = 0.9,
        .storage_share = 0.9},
       0.5,
       kStorage},
      // The workers wait for reads, and those for the one thread that makes them.
      {{.cores = 8, .cpu_share = 0.15, .busiest_thread_share = 0.95, .storage_share = 0.9},
       0.5,
       kCpu},
      {{.cores = 2, .cpu_share = 0.3, .server_cpu_share = 0.6, .storage_share = 0.9}, 0.5, kCpu},
      {{.cores = 2,
        .cpu_share = 0.1,
        .server_cpu_share = 0.1,
        .other_cpu_share = 0.8,
        .storage_share = 0.9},
       0.5,
       kContention},
      {{.cores = 2, .cpu_share = 0.5, .storage_share = 0.45, .cores_needed = 17}, 0.06, kCpu},
      {{.cores = 2, .cpu_share = 0.5, .storage_share = 0.55, .cores_needed = 17}, 0.06, kCpu},
      {{.cores = 2, .cpu_share = 0.03, .storage_share = 0.99, .cores_needed = 17}, 0.004, kStorage},
      {{.cores = 2,
        .cpu_share = 0.02,
        .other_cpu_share = 0.97,
        .core_wait_ratio = 9,
        .storage_share = 0.47},
       0.5,
       kStorage},
      // More memory would only add workers to cores that are full.
      {{.cores = 2, .cpu_share = 0.3, .other_cpu_share = 0.65, .memory_share = 0.8}, 0.1, kCpu},
      // A busy host is no excuse where a quiet one would not be enough.
      {{.cpu_share = 0.3, .other_cpu_share = 0.7, .core_wait_ratio = 3, .cores_needed = 3},
       0.1,
       kCpu},
      {{.cpu_share = 0.02, .other_cpu_share = 0.98, .core_wait_ratio = 0.1, .storage_share = 0.9},
       0.2,
       kStorage},
  };
  for (const Row& row : rows) {
    const Cause cause = Diagnose(row.load, row.achieved);
    EXPECT_EQ(Name(cause.limit), Name(row.limit)) << cause.evidence;
  }
}

TEST(Wording, FormatsFigures) {
  EXPECT_EQ(FormatFigure(0.04213), "0.0421");
  EXPECT_EQ(FormatFigure(32), "32.0");
  EXPECT_EQ(FormatFigure(9.999), "10.0");
  EXPECT_EQ(FormatFigure(1234567.4), "1,230,000");
  EXPECT_EQ(FormatSpread({3, 0.0770, 0.0000577}), "0.0770 ± 0.0001");
  EXPECT_EQ(FormatSpread({3, 35.56, 0.0000577}), "35.6");
  EXPECT_EQ(FormatSpread({3, 1234567, 23456}), "1,230,000 ± 20,000");
  EXPECT_EQ(FormatFigure(0), "0");
  EXPECT_EQ(FormatCount(4296, "file"), "4,296 files");
  EXPECT_EQ(FormatList({"a", "b", "c"}), "a, b and c");
}

}  // namespace
}  // namespace pqfeed
