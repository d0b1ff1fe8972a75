// The limit: pread moves as many bytes as the samples hold into three batches, and decodes nothing.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "protocol.h"

namespace pqfeed {
namespace {

constexpr size_t kBatches = 3;

std::vector<uint64_t> Numbers(std::istream&& text) {
  return {std::istream_iterator<uint64_t>(text), {}};
}

class PreadContender {
 public:
  explicit PreadContender(const Job& job)
      : folder_(job.Text("folder")),
        threads_(job.Number("threads")),
        batch_rows_(job.Number("batch_rows")),
        file_rows_(job.Number("file_rows")),
        order_(Numbers(std::ifstream(job.Text("order")))) {
    const auto widths = Numbers(std::istringstream(job.Text("widths")));
    row_bytes_ = std::reduce(widths.begin(), widths.end());
    batches_ = std::make_unique<Buffer>(kBatches * batch_rows_ * row_bytes_);
  }

  uint64_t Pass(const std::string& verb, uint64_t rows) {
    if (files_.empty()) {
      Open();
    }
    const uint64_t first_step = verb == "check" ? 1 : 0;
    if (first_step > 0) {
      ReadSteps(0, first_step);
      std::cout << "batch\n\n" << std::flush;
    }
    ReadSteps(first_step, rows / batch_rows_);
    return rows;
  }

 private:
  void Open() {
    std::vector<std::filesystem::path> paths(std::filesystem::directory_iterator(folder_), {});
    std::ranges::sort(paths);
    for (const auto& path : paths) {
      if (path.extension() == ".parquet") {
        files_.push_back(open(path.c_str(), O_RDONLY));
      }
    }
  }

  /// Each thread has its own share of every batch, and never waits for another.
  void ReadSteps(uint64_t begin, uint64_t end) {
    std::vector<std::future<void>> shares;
    shares.reserve(threads_);
    for (uint64_t thread = 0; thread < threads_; ++thread) {
      shares.push_back(std::async(std::launch::async, [=, this] {
        for (uint64_t step = begin; step < end; ++step) {
          ReadPlaces(step * batch_rows_ + batch_rows_ * thread / threads_,
                     step * batch_rows_ + batch_rows_ * (thread + 1) / threads_);
        }
      }));
    }
    for (auto& share : shares) {
      share.get();
    }
  }

  /// One read for each run of neighbouring rows.
  void ReadPlaces(uint64_t place, uint64_t end) {
    while (place < end) {
      const uint64_t id = order_[place];
      uint64_t run = 1;
      while (place + run < end && order_[place + run] == id + run && (id + run) % file_rows_ != 0) {
        ++run;
      }
      std::byte* target = batches_->data() + place % (kBatches * batch_rows_) * row_bytes_;
      const auto size = static_cast<ssize_t>(run * row_bytes_);
      if (pread(files_.at(id / file_rows_), target, size, id % file_rows_ * row_bytes_) != size) {
        throw std::runtime_error("a read in " + folder_ + " failed or was short");
      }
      place += run;
    }
  }

  std::string folder_;
  uint64_t threads_;
  uint64_t batch_rows_;
  uint64_t file_rows_;
  std::vector<uint64_t> order_;
  uint64_t row_bytes_ = 0;
  std::unique_ptr<Buffer> batches_;
  std::vector<int> files_;
};

}  // namespace
}  // namespace pqfeed

int main(int argc, char** argv) { return pqfeed::Serve<pqfeed::PreadContender>(argc, argv); }
