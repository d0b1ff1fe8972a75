#include <gtest/gtest.h>

#include <future>

#include "base/clock.h"
#include "base/fail.h"
#include "common/statistics.h"
#include "run/digests.h"
#include "run/histogram.h"
#include "run/lockstep.h"
#include "run/totals.h"
#include "run/usage.h"
#include "run/verify.h"

namespace pqfeed {
namespace {

TEST(Histogram, IsAccurateToOnePercentAfterAMerge) {
  Histogram odd;
  Histogram all;
  for (uint64_t i = 1; i <= 1000; ++i) {
    (i % 2 == 0 ? all : odd).Record(i * 1'000'000);
  }
  all.Merge(odd.buckets());
  EXPECT_EQ(all.count(), 1000);
  for (const double percent : {50.0, 90.0, 99.9, 100.0}) {
    EXPECT_NEAR(static_cast<double>(all.Percentile(percent)), percent * 1e7, percent * 1e5);
  }
}

TEST(Totals, AverageUtilizationAndSumRates) {
  const auto rank = [](double compute_s, double wall_s) {
    const AcceleratorEpoch accelerator{
        .steps = 3, .measured_samples = 20, .measured_compute_s = compute_s, .measured_s = 4};
    return RankRecord{.opening = {.wall_s = 1},
                      .epochs = {{.usage = {.wall_s = wall_s}, .accelerators = {accelerator}}}};
  };
  const Totals totals = TotalOf({rank(2, 5), rank(4, 6)});
  EXPECT_EQ(totals.au_percent, std::vector{75.0});
  EXPECT_EQ(totals.samples_per_s, std::vector{10.0});
  EXPECT_EQ(totals.usage.wall_s, 7);
  EXPECT_EQ(totals.usage.kernel_bytes, std::nullopt);
  EXPECT_EQ(Deviation({2, 4, 4, 4, 5, 5, 7, 9}), 2);
}

TEST(Totals, AnEpochIsCachedIfStorageSuppliedTooLittle) {
  const auto cached = [](std::optional<uint64_t> kernel, std::optional<uint64_t> uncached) {
    EpochRecord epoch{.usage = {.bytes = 100, .kernel_bytes = kernel}};
    CountSupplied({.io_mode = "buffered"}, uncached, true, epoch);
    return IsCached(epoch.supplied_bytes, 100);
  };
  EXPECT_EQ(cached(95, {}), false);
  EXPECT_EQ(cached(94, 100), true);
  EXPECT_EQ(cached({}, 100), false);
  EXPECT_EQ(cached({}, 50), true);
  EXPECT_EQ(cached({}, {}), std::nullopt);
}

TEST(Totals, OnNfsTheMountSaysWhatWasSupplied) {
  EpochRecord epoch{.usage = {.bytes = 100, .kernel_bytes = 0, .device_bytes = 99}};
  CountSupplied({.file_system = "nfs4", .io_mode = "buffered"}, {}, true, epoch);
  EXPECT_EQ(epoch.supplied_by, "mount");
  EXPECT_EQ(epoch.supplied_bytes, 99);
  CountSupplied({.file_system = "nfs4", .io_mode = "buffered"}, {}, false, epoch);
  EXPECT_EQ(epoch.supplied_bytes, 0);
}

/// Two rows of a nullable list<list<uint8>>: [[1], [2, 3]] and [].
struct ListBatch final : Batch {
  const std::vector<Column>& columns() const override { return schema; }
  std::span<const uint64_t> ids() const override { return numbers; }
  ColumnView column(size_t) const override {
    return {std::as_bytes(std::span(values)), {outer, inner}, valid, {{}, items}};
  }
  std::span<const std::byte> RowBytes(size_t, size_t row) const override {
    return column(0).values.first(row == 0 ? 3 : 0);
  }
  uint64_t payload_bytes() const override { return 3; }
  size_t rows() const override { return ids().size(); }
  std::shared_ptr<const void> Keep(size_t) const override { return nullptr; }

  std::vector<Column> schema = {{.name = "a", .dtype = DType::kUInt8, .ragged_depth = 2}};
  std::vector<uint64_t> numbers = {7, 8};
  std::vector<uint8_t> values = {1, 2, 3};
  std::vector<int64_t> outer = {0, 2, 2};
  std::vector<int64_t> inner = {0, 1, 3};
  std::vector<uint8_t> valid = {1, 1};
  std::vector<uint8_t> items;
};

TEST(Verify, NamesTheFirstDifference) {
  const ListBatch right;
  ListBatch wrong;
  const auto found = [&] {
    const std::optional<Difference> difference = FirstDifference(right, wrong);
    return difference ? Cat(difference->row, ": ", difference->cause) : "none";
  };
  EXPECT_EQ(found(), "none");
  wrong.items = {1, 1, 1};
  EXPECT_EQ(found(), "none");
  wrong.items[2] = 0;
  EXPECT_EQ(found(), "0: the nulls inside a list differ");
  wrong.items.clear();
  wrong.valid[1] = 0;
  EXPECT_EQ(found(), "1: only one is null");
  wrong.numbers[1] = 9;
  EXPECT_EQ(found(), "1: the order differs");
  wrong.values[2] ^= 1;
  EXPECT_EQ(found(), "0: byte 2 differs");
  wrong.inner[1] = 2;
  EXPECT_EQ(found(), "0: the lengths differ");
}

TEST(Digests, CoverNullItemsAlwaysAndTheRestOfTheStructureOnRequest) {
  const DatasetInfo dataset{.files = {{.path = "f", .rows = 9}}, .rows = 9};
  const auto differ = [&](const ListBatch& batch, bool with_structure) {
    return DigestLines(batch, dataset, 1, 0, with_structure) !=
           DigestLines(ListBatch(), dataset, 1, 0, with_structure);
  };
  ListBatch nested;
  nested.inner[1] = 2;
  ListBatch null_row;
  null_row.valid[1] = 0;
  ListBatch null_item;
  null_item.items = {1, 0, 1};
  ListBatch full_mask;
  full_mask.items = {1, 1, 1};
  for (const bool with_structure : {false, true}) {
    EXPECT_EQ(differ(nested, with_structure), with_structure);
    EXPECT_EQ(differ(null_row, with_structure), with_structure);
    EXPECT_TRUE(differ(null_item, with_structure));
    EXPECT_FALSE(differ(full_mask, with_structure));
  }
}

TEST(Lockstep, NobodyLeavesBeforeTheSlowestHasComputed) {
  int meetings = 0;
  Lockstep lockstep(2, [&](bool /*stop*/) { return ++meetings == 2; });
  const uint64_t until = NowNanoseconds() + 20'000'000;
  auto slow =
      std::async(std::launch::async, [&] { return lockstep.Arrive(until) && !lockstep.Arrive(0); });
  EXPECT_TRUE(lockstep.Arrive(0));
  EXPECT_GE(NowNanoseconds(), until);
  EXPECT_FALSE(lockstep.Arrive(0));
  EXPECT_TRUE(slow.get());
  EXPECT_EQ(lockstep.steps(), 1);
}

TEST(Lockstep, StopAndAbortEndAnHourOfCompute) {
  for (const bool aborting : {false, true}) {
    Lockstep lockstep(2, [](bool stop) { return stop; });
    const auto arrive = [&] { return lockstep.Arrive(NowNanoseconds() + 3'600'000'000'000); };
    auto first = std::async(std::launch::async, arrive);
    auto second = std::async(std::launch::async, arrive);
    EXPECT_EQ(first.wait_for(std::chrono::milliseconds(10)), std::future_status::timeout);
    aborting ? lockstep.Abort(nullptr) : lockstep.Stop();
    EXPECT_FALSE(first.get());
    EXPECT_FALSE(second.get());
  }
}

}  // namespace
}  // namespace pqfeed
