// A program written against the release, which uses all of include/pqfeed. Its argument is
// stored/varied: 8 rows in two files.

#include <atomic>
#include <chrono>
#include <iostream>
#include <source_location>
#include <stdexcept>

#include "pqfeed/batch.h"
#include "pqfeed/error.h"
#include "pqfeed/loader.h"
#include "pqfeed/reader.h"
#include "pqfeed/schema.h"
#include "pqfeed/stats.h"
#include "pqfeed/storage_options.h"
#include "pqfeed/version.h"

namespace {

using Ids = std::vector<uint64_t>;
using Numbers = std::vector<int64_t>;

void Check(bool holds, std::source_location place = std::source_location::current()) {
  if (!holds) {
    throw std::logic_error("the check in line " + std::to_string(place.line()) + " failed");
  }
}

template <typename Work>
bool Throws(pqfeed::ErrorKind kind, const Work& work) {
  try {
    work();
  } catch (const pqfeed::Error& error) {
    return error.kind() == kind;
  }
  return false;
}

template <typename T>
std::vector<T> Copy(std::span<const T> values) {
  return {values.begin(), values.end()};
}

Numbers AsNumbers(std::span<const std::byte> bytes) {
  return Copy<int64_t>({reinterpret_cast<const int64_t*>(bytes.data()), bytes.size() / 8});
}

void Names() {
  using enum pqfeed::DType;
  std::string types;
  for (const pqfeed::DType type : {kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32,
                                   kUInt64, kFloat16, kFloat32, kFloat64, kString, kBinary}) {
    types += std::string(Name(type)) + ":" + std::to_string(ByteWidth(type)) + " ";
  }
  Check(types ==
        "bool:1 int8:1 int16:2 int32:4 int64:8 uint8:1 uint16:2 uint32:4 uint64:8 float16:2 "
        "float32:4 float64:8 string:1 binary:1 ");
  using enum pqfeed::ReaderKind;
  std::string readers;
  for (const pqfeed::ReaderKind kind : {kReopen, kHandle, kPersistent, kPaged, kRaw, kNull}) {
    Check(pqfeed::ParseReaderKind(Name(kind)) == kind);
    Check(DeliversSamples(kind) == (kind != kRaw && kind != kNull));
    readers += std::string(Name(kind)) + " ";
  }
  Check(readers == "reopen handle persistent paged raw null ");
  using enum pqfeed::ErrorKind;
  for (const auto kind :
       {kUsage, kNotFound, kIo, kCorrupt, kUnsupported, kChanged, kMemory, kCancelled}) {
    Check(Throws(kind, [&] { throw pqfeed::Error(kind, "message"); }));
  }
  Check(!pqfeed::Version().empty());
}

void Description(const std::string& path) {
  std::atomic<uint64_t> requested = 0;
  const auto reader = pqfeed::Reader::OpenAll(
      {path + "/1.parquet", path + "/0.parquet"},
      {.kind = pqfeed::ReaderKind::kPaged,
       .dataset = {.columns = {"x", "day", "words"},
                   .ragged = {"words"},
                   .decode_npy = false,
                   .max_files = 2},
       .storage = {.direct_io = false,
                   .s3 = {.endpoint_url = "",
                          .region = "",
                          .access_key_id = "",
                          .secret_access_key = "",
                          .force_path_style = std::nullopt},
                   .on_request = [&](uint64_t bytes, uint64_t) { requested += bytes; },
                   .map_cached = false,
                   .keep_mapped_bytes = 0},
       .memory_bytes = 1 << 30,
       .process_bytes = 0,
       .cache_bytes = 1 << 20,
       .verify_checksums = true});
  const pqfeed::DatasetInfo& info = reader->dataset();
  Check(info.rows == 8 && info.row_groups == 4 && info.max_group_rows == 3 && info.FileOf(4) == 1);
  Check(info.stored_bytes > 0 && info.sample_bytes > 0 && info.codecs.at(0) == "snappy");
  const pqfeed::DataFile& file = info.files.at(1);
  Check(file.path == path + "/0.parquet" && file.bytes == 4108 && file.first_id == 4);
  Check(file.rows == 4 && file.row_groups == 2 && file.footer_hash != info.files[0].footer_hash);
  const pqfeed::Column& x = info.columns.at(0);
  Check(x.name == "x" && x.dtype == pqfeed::DType::kFloat32 && x.shape == Numbers{2});
  Check(x.is_fixed() && x.row_values() == 2 && x.row_bytes() == 8 && x.TypeName() == "float32[2]");
  Check(info.columns.at(1).temporal == "date32[day]");
  const pqfeed::Column& words = info.columns.at(2);
  Check(words.ragged_depth == 1 && !x.nullable && words.is_bytes());
  Check(words.offset_levels() == 2 && words != x);

  const auto batch = reader->NewBatch(2);
  reader->Read(Ids{0, 7}, *batch);
  reader->DropCachedData();
  const pqfeed::ReaderStats stats = reader->stats();
  const pqfeed::IoStats& io = stats.io;
  Check(stats.samples == 2 && stats.payload_bytes == batch->payload_bytes());
  Check(io.opens > 0 && io.reads > 0 && io.bytes == requested && io.wait_ns > 0);
  Check(io.retries + io.mapped_reads + io.mapped_bytes == 0 && io.requests.empty());
  Check(stats.stored_bytes > 0 && stats.footer_parses > 0 && !stats.routes.empty());
  Check(stats.memory_limit_bytes == 1 << 30 && stats.memory_peak_bytes > 0);
}

void Reading(const std::string& path, pqfeed::ReaderKind kind) {
  const auto reader =
      pqfeed::Reader::Open(path, {.kind = kind, .dataset = {.columns = {"id", "maybe", "tokens"}}});
  Check(reader->kind() == kind);

  Numbers mine(4);
  const std::vector<std::span<std::byte>> buffers{std::as_writable_bytes(std::span(mine)), {}, {}};
  const std::unique_ptr<pqfeed::Batch> batch = reader->NewBatch(4, buffers);
  reader->Read(Ids{7, 2, 0, 0}, *batch, 2);
  Check(mine == Numbers{7, 2, 0, 0} && Copy(batch->ids()) == Ids{7, 2, 0, 0});
  Check(batch->rows() == 4 && batch->columns() == reader->dataset().columns);
  const pqfeed::ColumnView tokens = batch->column(2);
  Check(AsNumbers(tokens.values) == Numbers{4, 1, 2, 3, 1, 2, 3});
  Check(Copy(tokens.offsets.at(0)) == Numbers{0, 1, 1, 4, 7});
  Check(Copy(tokens.valid) == std::vector<uint8_t>{1, 0, 1, 1} && batch->column(0).valid.empty());
  Check(AsNumbers(batch->RowBytes(2, 2)) == Numbers{1, 2, 3} && batch->RowBytes(1, 0).empty());

  const pqfeed::ReaderStats stats = reader->stats();
  if (kind == pqfeed::ReaderKind::kPersistent) {
    Check(stats.cache_hits + stats.cache_misses > 0);
    Check(stats.group_loads > 0 && stats.group_overhead_ns > 0);
  }
  Check(Throws(pqfeed::ErrorKind::kUsage, [&] { reader->Read(Ids{8}, *batch); }));
}

Numbers Rest(pqfeed::Loader& loader) {
  Numbers ids;
  while (const std::shared_ptr<const pqfeed::Batch> batch = loader.Next()) {
    ids.push_back(AsNumbers(batch->column(0).values).at(0));
  }
  return ids;
}

void Loading(const std::string& path, pqfeed::Shuffle shuffle, const Numbers& rest) {
  std::atomic<size_t> samples = 0;
  std::atomic<size_t> batches = 0;
  pqfeed::Loader loader(pqfeed::Reader::Open(path),
                        {.batch_size = 1,
                         .shuffle = shuffle,
                         .seed = 7,
                         .seed_change_epoch = true,
                         .rank = 1,
                         .world_size = 2,
                         .drop_last = true,
                         .workers = 2,
                         .prefetch = 1,
                         .max_steps = 0,
                         .wrap_around = false,
                         .stride = 1,
                         .on_samples = [&](size_t count, uint64_t) { samples += count; },
                         .on_batch = [&](uint64_t) { ++batches; }});
  pqfeed::LoaderState stored{.version = 1,
                             .dataset = 0x2389eb7bd2975be3,
                             .shuffle = shuffle,
                             .seed = 7,
                             .seed_change_epoch = true,
                             .drop_last = true,
                             .batch_size = 1,
                             .world_size = 2,
                             .epoch = 2,
                             .step = 1};
  loader.Resume(stored);
  Check(loader.WaitFor(std::chrono::seconds(60)));
  const pqfeed::LoaderState state = loader.state();
  Check(state == loader.state() && state.dataset == stored.dataset && state.step == 1);
  Check(state.epoch == 2 && state.version <= pqfeed::LoaderState::kVersion);
  Check(Rest(loader) == rest && loader.steps() == 4 && loader.dropped_samples() == 0);
  Check(samples == 3 && batches == 3);
  pqfeed::WorkerStats total;
  for (const pqfeed::WorkerStats& worker : loader.worker_stats()) {
    total.samples += worker.samples;
    total.cpu_ns += worker.cpu_ns + worker.busy_ns + worker.storage_ns;
  }
  Check(total.samples == 3 && total.cpu_ns > 0);

  loader.StartEpoch(2, 1);
  Check(Rest(loader) == rest);
  loader.StartEpoch(1);
  loader.Cancel();
  Check(Throws(pqfeed::ErrorKind::kCancelled, [&] { loader.Next(); }));
  stored.dataset += 1;
  Check(Throws(pqfeed::ErrorKind::kUsage, [&] { loader.Resume(stored); }));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Check(argc == 2);
    const std::string path = argv[1];
    Names();
    Description(path);
    using enum pqfeed::ReaderKind;
    for (const pqfeed::ReaderKind kind : {kPaged, kPersistent, kHandle, kReopen}) {
      Reading(path, kind);
    }
    Loading(path, pqfeed::Shuffle::kNone, {5, 6, 7});
    Loading(path, pqfeed::Shuffle::kFiles, {5, 6, 7});
    Loading(path, pqfeed::Shuffle::kSamples, {3, 4, 5});
    Check(Throws(pqfeed::ErrorKind::kNotFound, [&] { pqfeed::Reader::Open(path + "/missing"); }));
    pqfeed::ShutDownS3();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
