// pqfeed as a contender, through its public API. The variant names the reader, and may end in
// " unmapped" or " kept".

#include <xxhash.h>

#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "pqfeed/loader.h"
#include "protocol.h"

namespace pqfeed {
namespace {

uint64_t HashRow(const Batch& batch, size_t row) {
  uint64_t hash = 0;
  for (size_t column = 0; column < batch.columns().size(); ++column) {
    const auto bytes = batch.RowBytes(column, row);
    hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
  }
  return hash;
}

class LoaderContender {
 public:
  explicit LoaderContender(Job job) : job_(std::move(job)) {}

  uint64_t Pass(const std::string& verb, uint64_t rows) {
    Prepare(rows / job_.Number("batch_rows"));
    reader_->DropCachedData();
    loader_->StartEpoch(1);
    uint64_t done = 0;
    while (const auto batch = loader_->Next()) {
      done += batch->rows();
      if (verb == "check") {
        Report(*batch);
        // The loader makes a batch only when it needs one. This has it make all three.
        loader_->WaitFor(std::chrono::hours(1));
      }
    }
    return done;
  }

 private:
  void Prepare(uint64_t steps) {
    if (!reader_) {
      ReaderOptions options;
      const std::string& variant = job_.Text("variant");
      options.kind = ParseReaderKind(variant.substr(0, variant.find(' ')));
      options.storage.map_cached = !variant.ends_with(" unmapped");
      options.storage.keep_mapped_bytes = variant.ends_with(" kept") ? UINT64_MAX : 0;
      options.dataset.decode_npy = job_.Flag("npy");
      options.storage.direct_io = job_.Flag("direct");
      reader_ = Reader::Open(job_.Text("folder"), options);
    }
    if (!loader_ || loader_->steps() != steps) {
      LoaderOptions options;
      options.batch_size = job_.Number("batch_rows");
      options.shuffle = job_.Flag("shuffled") ? Shuffle::kSamples : Shuffle::kNone;
      options.workers = job_.Number("threads");
      options.max_steps = steps;
      options.drop_last = true;
      loader_.emplace(reader_, options);
    }
  }

  /// Readers that deliver no samples give their ids, from which the peers learn the order.
  void Report(const Batch& batch) const {
    std::cout << "batch\n" << std::flush;
    for (size_t row = 0; row < batch.rows(); ++row) {
      std::cout << (DeliversSamples(reader_->kind()) ? HashRow(batch, row) : batch.ids()[row])
                << " ";
    }
    std::cout << "\n";
  }

  Job job_;
  std::shared_ptr<Reader> reader_;
  std::optional<Loader> loader_;
};

}  // namespace
}  // namespace pqfeed

int main(int argc, char** argv) { return pqfeed::Serve<pqfeed::LoaderContender>(argc, argv); }
