// pqfeed on the tables of suite/shapes.py, through its public API. The variant is "paged",
// "kept" or "blocks".

#include <xxhash.h>

#include <array>
#include <cstring>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>
#include <utility>

#include "pqfeed/loader.h"
#include "protocol.h"

namespace pqfeed {
namespace {

/// As peers/digests.py defines them, each after its row's id.
void WriteDigests(const Batch& batch, std::ostream& report) {
  constexpr uint64_t kMultiplier = 0x100000001b3;
  constexpr uint64_t kNull = 0x9e3779b97f4a7c15;
  std::vector<std::array<uint64_t, 2>> rows;
  rows.reserve(batch.rows());
  for (const uint64_t id : batch.ids()) {
    rows.push_back({id, 0});
  }
  for (size_t index = 0; index < batch.columns().size(); ++index) {
    const Column& column = batch.columns()[index];
    const ColumnView view = batch.column(index);
    const size_t width = ByteWidth(column.dtype);
    for (size_t row = 0; row < rows.size(); ++row) {
      uint64_t value = 0;
      if (!view.valid.empty() && view.valid[row] == 0) {
        value = kNull;
      } else if (column.is_fixed() && column.shape.empty()) {
        std::memcpy(&value, view.values.data() + row * width, width);
      } else {
        const auto bytes = batch.RowBytes(index, row);
        value = XXH3_64bits(bytes.data(), bytes.size());
      }
      rows[row][1] = rows[row][1] * kMultiplier + value;
    }
  }
  report.write(reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(rows[0]));
}

class ShapeContender {
 public:
  explicit ShapeContender(Job job) : job_(std::move(job)) {}

  /// Always the whole table.
  uint64_t Pass(const std::string& verb, uint64_t /*rows*/) {
    if (!reader_ || job_.Flag("reopen")) {
      Open();
    }
    reader_->DropCachedData();
    std::ofstream report;
    if (verb == "check") {
      report.open(job_.Text("report"), std::ios::binary);
    }
    const uint64_t bytes_before = reader_->stats().io.bytes;
    loader_->StartEpoch(++epoch_);
    uint64_t done = 0;
    while (const auto batch = loader_->Next()) {
      done += batch->rows();
      if (report.is_open()) {
        WriteDigests(*batch, report);
      }
    }
    std::cout << "counted " << reader_->stats().io.bytes - bytes_before << "\n";
    return done;
  }

 private:
  void Open() {
    loader_.reset();
    reader_.reset();
    ReaderOptions options;
    std::istringstream columns(job_.Text("columns"));
    options.dataset.columns.assign(std::istream_iterator<std::string>(columns), {});
    options.storage.keep_mapped_bytes = job_.Text("variant") == "kept" ? UINT64_MAX : 0;
    reader_ = Reader::Open(job_.Text("folder"), options);
    loader_.emplace(reader_, Options());
  }

  LoaderOptions Options() const {
    LoaderOptions options;
    options.batch_size = job_.Number("batch_rows");
    options.shuffle = job_.Flag("shuffled") ? Shuffle::kSamples : Shuffle::kNone;
    options.drop_last = false;
    options.workers = job_.Number("threads");
    options.prefetch = job_.Number("prefetch");
    if (job_.Text("variant") == "blocks") {
      options.shuffle = Shuffle::kBlocks;
      options.window_bytes = job_.Number("window");
    }
    return options;
  }

  Job job_;
  std::shared_ptr<Reader> reader_;
  std::optional<Loader> loader_;
  uint64_t epoch_ = 0;
};

}  // namespace
}  // namespace pqfeed

int main(int argc, char** argv) { return pqfeed::Serve<pqfeed::ShapeContender>(argc, argv); }
