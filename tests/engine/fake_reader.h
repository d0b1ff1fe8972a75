#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "engine/row_source.h"
#include "engine/synthetic_column.h"
#include "support/dataset_of_files.h"

namespace pqfeed {

/// Has columns of any kind and no files. It makes a task of each row, and counts what it is asked.
/// Each of `file_rows` is one row group.
class FakeReader : public RowSource {
 public:
  static constexpr uint64_t kSampleBytes = 16;

  explicit FakeReader(const std::vector<uint64_t>& file_rows,
                      std::vector<Column> columns = {{.dtype = DType::kInt64}})
      : info(DatasetOfFiles(file_rows)) {
    info.columns = std::move(columns);
    info.sample_bytes = kSampleBytes;
    info.stored_bytes = info.rows * kSampleBytes;
    info.max_group_rows = std::ranges::max(file_rows);
  }

  ReaderKind kind() const override { return ReaderKind::kPaged; }
  const DatasetInfo& dataset() const override { return info; }
  ReaderStats stats() const override { return {}; }
  void DropCachedData() override { ++dropped; }
  uint64_t drops() const override { return dropped; }

  const std::shared_ptr<const BatchFormat>& format() const override {
    std::call_once(formatted_, [&] {
      format_ = std::make_shared<BatchFormat>(
          BatchFormat{.columns = info.columns, .sample_bytes = info.sample_bytes}.Gathered());
    });
    return format_;
  }
  const std::shared_ptr<MemoryBudget>& budget() const override { return budget_; }
  Grants& grants() override { return grants_; }
  std::unique_ptr<Fill> NewFill(JobQueue& queue) override {
    return std::make_unique<Rows>(*this, queue);
  }
  std::unique_ptr<ReadAhead> NewReadAhead(JobQueue&, size_t, const NextIds& next) override {
    return on_read_ahead ? on_read_ahead(next) : nullptr;
  }
  std::optional<ScatteredMeans> MeansToScatter() const override { return means; }
  /// It tells only whether windows fit `window_room`.
  uint64_t MemoryNeeded(const Demand& demand) override {
    return demand.window_bytes > window_room ? budget_->limit() : 0;
  }
  std::shared_ptr<void> Admit(const Demand& demand) override {
    auto admission = std::make_shared<Demand>(demand);
    admitted = admission;
    return admission;
  }
  uint64_t FreeBytes() const override { return free_bytes; }
  size_t WorkersAtOnce(size_t workers) const override { return workers; }
  void PrepareToTake(size_t) override {}

  SyntheticColumn Expected(size_t column, std::span<const uint64_t> ids) const {
    return {info.columns[column], column, ids, rare_nulls};
  }

  DatasetInfo info;
  bool rare_nulls = false;
  uint64_t window_room = UINT64_MAX;
  uint64_t free_bytes = 0;
  uint64_t dropped = 0;
  std::optional<ScatteredMeans> means;
  std::function<void(uint64_t id)> on_fetch;
  std::function<std::unique_ptr<ReadAhead>(const NextIds&)> on_read_ahead;
  std::weak_ptr<Demand> admitted;
  std::atomic<int> plans = 0;
  std::atomic<bool> read_forwards = false;

 private:
  class Rows final : public Fill {
   public:
    Rows(FakeReader& reader, JobQueue& queue) : Fill(queue, reader.grants_), reader_(reader) {}

   private:
    void Plan() override {
      ++reader_.plans;
      reader_.read_forwards = request_.forwards;
      plan_.runs.clear();
      size_t row = 0;
      for (const IdRange& ids : request_.ids) {
        plan_.runs.push_back({0, ids.begin, ids.size(), std::exchange(row, row + ids.size())});
      }
      PlanByRows(plan_, 1, reader_.info.columns.size());
    }

    bool Run(size_t task, Pass pass) override {
      const uint64_t id = plan_.RunsOf(plan_.tasks[task])[0].first;
      if (reader_.on_fetch && pass != Pass::kValues) {
        reader_.on_fetch(id);
      }
      for (size_t field = 0; field < reader_.info.columns.size(); ++field) {
        if (const auto own = PassOf(field, pass)) {
          ColumnWriter out(*request_.batch, field, *own, CursorsOf(field), tasks_[task].log);
          out.SetRun(task);
          reader_.Expected(field, {&id, 1}).WriteTo(out, task);
        }
      }
      return true;
    }

    FakeReader& reader_;
  };

  const std::shared_ptr<MemoryBudget> budget_ = std::make_shared<MemoryBudget>(uint64_t{1} << 40);
  Grants grants_;
  mutable std::once_flag formatted_;
  mutable std::shared_ptr<const BatchFormat> format_;
};

}  // namespace pqfeed
