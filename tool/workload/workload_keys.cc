#include "workload/workload_keys.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/units.h"
#include "common/text.h"

namespace pqfeed {
namespace {

using Value = WorkloadKey::Value;

constexpr uint64_t kMostFiles = 100'000'000;
constexpr uint64_t kMostRows = uint64_t{1} << 40;
constexpr double kMostSeconds = 86400;

// DLIO's keys that have no bearing on reading Parquet. A final dot stands for a whole section.
constexpr std::string_view kIrrelevant =
    "framework defaults hydra. logging. profiling. checkpoint. evaluation. model.type "
    "model.model_size_bytes model.optimization_groups model.num_layers model.layer_parameters "
    "model.model_datatype model.optimizer_datatype model.parallelism. model.transformer. "
    "output.folder output.log_file workflow.train workflow.generate_data workflow.profiling "
    "workflow.debug model.model_size dataset.record_length_stdev dataset.record_length_resize "
    "storage.post_generation_settle_seconds "
    "dataset.parquet.read_mode storage.storage_options.prefetch_workers "
    "storage.storage_options.prefetch_window dataset.record_length_bytes_stdev "
    "dataset.record_length_bytes_resize dataset.generation_buffer_size dataset.enable_chunking "
    "dataset.chunk_size dataset.data_gen_method dataset.keep_files dataset.record_element_bytes "
    "dataset.record_element_type dataset.record_dims dataset.skip_listing "
    "dataset.listing_validation_interval dataset.hdf5. dataset.parquet.generation_batch_size "
    "dataset.parquet.use_s3dlio_gen reader.dont_use_mmap reader.reader_classname "
    "reader.multiprocessing_context reader.data_loader reader.data_loader_classname "
    "reader.data_loader_sampler reader.write_threads reader.computation_threads "
    "reader.batch_size_eval reader.file_access reader.shuffle_size reader.read_type "
    "reader.transfer_size reader.pin_memory reader.preprocess_time_stdev "
    "reader.transformed_record_dims reader.transformed_record_element_type";

/// DLIO's keys that would change its figures, with the values at which they do not.
const std::map<std::string, std::string>& NotEmulated() {
  static const std::map<std::string, std::string> keys = {
      {"workflow.checkpoint", "false no off"},   {"workflow.evaluation", "false no off"},
      {"reader.preprocess_time", "0 0.0"},       {"reader.preprocess_time.mean", "0 0.0"},
      {"reader.preprocess_time.stdev", "0 0.0"}, {"output.metric.exclude_start_steps", "1"},
      {"output.metric.exclude_end_steps", "0"},  {"dataset.parquet.partition_by", "none"},
      {"dataset.compression_level", "4"},        {"train.computation_time.type", "normal"}};
  return keys;
}

bool IsOneOf(std::string_view word, std::string_view words) {
  const std::vector<std::string> choices = Split(words, ' ');
  return std::ranges::find(choices, word) != choices.end();
}

std::string ParseChoice(const std::string& text, std::string_view choices) {
  std::string word = Lower(Trim(text));
  if (!IsOneOf(word, choices)) {
    Fail(ErrorKind::kUsage, "expected one of ", Join(Split(choices, ' '), ", "), ", not '", text,
         "'");
  }
  return word;
}

WorkloadKey Count(std::string name, uint64_t Workload::* member, uint64_t least, uint64_t most) {
  return {
      std::move(name),
      [=](Workload& to, const std::string& text) { to.*member = ParseCount(text, least, most); },
      [=](const Workload& from) { return Value(static_cast<int64_t>(from.*member)); }};
}

WorkloadKey Number(std::string name, double Workload::* member, double most) {
  return {std::move(name),
          [=](Workload& to, const std::string& text) { to.*member = ParseNumber(text, 0, most); },
          [=](const Workload& from) { return Value(from.*member); }};
}

WorkloadKey Flag(std::string name, bool Workload::* member) {
  return {std::move(name),
          [=](Workload& to, const std::string& text) { to.*member = ParseBool(text); },
          [=](const Workload& from) { return Value(from.*member); }};
}

WorkloadKey Text(std::string name, std::string Workload::* member, std::string_view choices = "") {
  return {std::move(name),
          [=](Workload& to, const std::string& text) {
            to.*member = choices.empty() ? text : ParseChoice(text, choices);
          },
          [=](const Workload& from) { return Value(from.*member); }};
}

WorkloadKey S3Text(std::string_view name, std::string S3Options::* member) {
  return {Cat("storage.storage_options.", name),
          [=](Workload& to, const std::string& text) { to.s3.*member = text; },
          [=](const Workload& from) {
            return (from.s3.*member).empty() ? Value() : Value(from.s3.*member);
          }};
}

/// Left out of results while it has its default, as S3Text is.
template <typename Type>
WorkloadKey S3Number(std::string_view name, Type S3Options::* member) {
  constexpr bool kWhole = std::is_integral_v<Type>;
  return {Cat("storage.storage_options.", name),
          [=](Workload& to, const std::string& text) {
            to.s3.*member = kWhole ? ParseCount(text, 0, 1000) : ParseNumber(text, 0, kMostSeconds);
          },
          [=](const Workload& from) {
            const std::conditional_t<kWhole, int64_t, double> value = from.s3.*member;
            return value == S3Options().*member ? Value() : Value(value);
          }};
}

/// Returns one of `choices`, but "seed" for "random".
std::string ParseShuffle(const std::string& text, std::string_view choices, std::string_view key,
                         Workload& workload) {
  // YAML 1.1 reads a bare off as false, so tools that save a file again write that.
  std::string word =
      IsOneOf(Lower(Trim(text)), "false no none") ? "off" : ParseChoice(text, choices);
  if (word == "random") {
    workload.warnings.push_back(
        Cat(key, " is random; pqfeed shuffles by train.seed, so runs repeat"));
    word = "seed";
  }
  return word;
}

WorkloadKey FileShuffleKey() {
  static constexpr const char* kName = "reader.file_shuffle";
  return {
      kName,
      [](Workload& to, const std::string& text) {
        to.file_shuffle = ParseShuffle(text, "off seed random", kName, to) == "seed";
      },
      [](const Workload& from) { return Value(std::string(from.file_shuffle ? "seed" : "off")); }};
}

WorkloadKey SampleShuffleKey() {
  static constexpr const char* kName = "reader.sample_shuffle";
  static const std::map<Shuffle, std::string> words = {
      {Shuffle::kNone, "off"}, {Shuffle::kSamples, "seed"}, {Shuffle::kBlocks, "blocks"}};
  return {kName,
          [](Workload& to, const std::string& text) {
            const std::string word = ParseShuffle(text, "off seed random blocks", kName, to);
            to.sample_shuffle = std::ranges::find_if(words, [&word](const auto& each) {
                                  return each.second == word;
                                })->first;
          },
          [](const Workload& from) { return Value(words.at(from.sample_shuffle)); }};
}

WorkloadKey ShuffleBufferKey() {
  WorkloadKey key = Count("reader.shuffle_window", &Workload::shuffle_buffer_bytes, 1, kMostRows);
  key.set = [](Workload& to, const std::string& text) {
    to.shuffle_buffer_bytes = ParseBytes(Trim(text));
    if (to.shuffle_buffer_bytes == 0 || to.shuffle_buffer_bytes > kMostRows) {
      Fail(ErrorKind::kUsage, "expected a size from 1 to 1024GiB, not '", text, "'");
    }
  };
  return key;
}

/// Some of DLIO's workloads give an average, with a fraction.
WorkloadKey RecordLengthKey() {
  WorkloadKey key = Count("dataset.record_length", &Workload::record_length, 1, kMostRows);
  key.set = [](Workload& to, const std::string& text) {
    to.record_length = std::llround(ParseNumber(text, 1, kMostRows));
  };
  return key;
}

WorkloadKey StepCapKey() {
  return {"train.total_training_steps",
          [](Workload& to, const std::string& text) {
            to.total_training_steps = Trim(text) == "-1" ? 0 : ParseCount(text, 0, kMostRows);
          },
          [](const Workload& from) {
            const auto steps = static_cast<int64_t>(from.total_training_steps);
            return Value(steps == 0 ? -1 : steps);
          }};
}

WorkloadKey PathStyleKey() {
  return {"storage.storage_options.s3_force_path_style",
          [](Workload& to, const std::string& text) { to.s3.force_path_style = ParseBool(text); },
          [](const Workload& from) {
            return from.s3.force_path_style ? Value(*from.s3.force_path_style) : Value();
          }};
}

std::vector<std::string> KnownNames() {
  std::vector<std::string> names = {std::string(kColumnsKey), std::string(kStorageColumnsKey)};
  for (const WorkloadKey& key : WorkloadKeys()) {
    names.push_back(key.name);
  }
  for (const auto& [name, neutral] : NotEmulated()) {
    names.push_back(name);
  }
  std::ranges::move(Split(kIrrelevant, ' '), std::back_inserter(names));
  return names;
}

/// A key with the right name in the wrong section is nearer than any misspelling.
std::string NearestKey(const std::string& key) {
  const std::vector<std::string> names = KnownNames();
  const std::string ending = "." + Split(key, '.').back();
  const auto moved = std::ranges::find_if(
      names, [&ending](const std::string& name) { return name.ends_with(ending); });
  return moved != names.end() ? *moved : Nearest(key, names);
}

}  // namespace

const std::vector<WorkloadKey>& WorkloadKeys() {
  static const std::vector<WorkloadKey> keys = {
      Text("model.name", &Workload::model_name),
      Text("dataset.data_folder", &Workload::data_folder),
      Text("dataset.format", &Workload::format),
      Count("dataset.num_files_train", &Workload::num_files_train, 1, kMostFiles),
      Count("dataset.num_files_eval", &Workload::num_files_eval, 0, kMostFiles),
      Count("dataset.num_samples_per_file", &Workload::num_samples_per_file, 1, kMostRows),
      Count("dataset.num_subfolders_train", &Workload::num_subfolders_train, 0, kMostFiles),
      Count("dataset.num_subfolders_eval", &Workload::num_subfolders_eval, 0, kMostFiles),
      Text("dataset.file_prefix", &Workload::file_prefix),
      RecordLengthKey(),
      Text("dataset.compression", &Workload::compression, "none snappy gzip zstd lz4 brotli"),
      Count("dataset.parquet.row_group_size", &Workload::row_group_size, 1, kMostRows),
      Count("reader.batch_size", &Workload::batch_size, 1, uint64_t{1} << 24),
      Count("reader.read_threads", &Workload::read_threads, 0, 1024),
      Count("reader.prefetch_size", &Workload::prefetch_size, 0, 1024),
      FileShuffleKey(),
      SampleShuffleKey(),
      ShuffleBufferKey(),
      Flag("reader.odirect", &Workload::odirect),
      Count("train.epochs", &Workload::epochs, 1, 1'000'000),
      Number("train.computation_time", &Workload::computation_time, kMostSeconds),
      Number("train.computation_time_stdev", &Workload::computation_time_stdev, kMostSeconds),
      StepCapKey(),
      Count("train.seed", &Workload::seed, 0, UINT32_MAX),
      Flag("train.seed_change_epoch", &Workload::seed_change_epoch),
      Number("metric.au", &Workload::au, 1),
      Text("storage.storage_type", &Workload::storage_type, "local_fs parallel_fs direct_fs s3"),
      Text("storage.storage_options.storage_library", &Workload::storage_library),
      Text("storage.storage_options.uri_scheme", &Workload::uri_scheme),
      Text("storage.storage_root", &Workload::storage_root),
      S3Text("endpoint_url", &S3Options::endpoint_url),
      S3Text("region", &S3Options::region),
      S3Text("access_key_id", &S3Options::access_key_id),
      S3Text("secret_access_key", &S3Options::secret_access_key),
      S3Text("session_token", &S3Options::session_token),
      S3Number("timeout", &S3Options::timeout_seconds),
      S3Number("connect_timeout", &S3Options::connect_timeout_seconds),
      S3Number("retries", &S3Options::retries),
      PathStyleKey()};
  return keys;
}

const WorkloadKey* FindWorkloadKey(std::string_view name) {
  const auto found = std::ranges::find(WorkloadKeys(), name, &WorkloadKey::name);
  return found == WorkloadKeys().end() ? nullptr : &*found;
}

std::string CanonicalKey(std::string key) {
  static const std::map<std::string, std::string> aliases = {
      {"model", "model.name"},
      {"storage.storage_library", "storage.storage_options.storage_library"},
      {"dataset.record_length_bytes", "dataset.record_length"},
      {"train.computation_time.mean", "train.computation_time"},
      {"train.computation_time.stdev", "train.computation_time_stdev"}};
  if (key.starts_with("data_reader.")) {
    key.erase(0, std::string_view("data_").size());
  }
  const auto alias = aliases.find(key);
  return alias == aliases.end() ? key : alias->second;
}

bool IsSection(std::string_view key) {
  return std::ranges::any_of(KnownNames(), [prefix = Cat(key, ".")](const std::string& name) {
    return name.starts_with(prefix);
  });
}

std::optional<std::string> WarningFor(const std::string& key, const std::string& value) {
  if (const auto found = NotEmulated().find(key); found != NotEmulated().end()) {
    if (IsOneOf(Lower(value), found->second)) {
      return std::nullopt;
    }
    return Cat(key, " is ignored: pqfeed runs as if it were ", Split(found->second, ' ').front());
  }
  for (const std::string& name : Split(kIrrelevant, ' ')) {
    if (key == name || (name.ends_with('.') && (key + ".").starts_with(name))) {
      return std::nullopt;
    }
  }
  return Cat("unknown key ", key, " is ignored; did you mean ", NearestKey(key), "?");
}

bool ParseBool(const std::string& text) {
  const std::string word = Lower(Trim(text));
  if (!IsOneOf(word, "true yes on 1 false no off 0")) {
    Fail(ErrorKind::kUsage, "expected true or false, not '", text, "'");
  }
  return IsOneOf(word, "true yes on 1");
}

DType ParseDType(const std::string& text) {
  std::vector<std::string> names;
  for (int type = 0; type <= static_cast<int>(DType::kBinary); ++type) {
    names.emplace_back(Name(static_cast<DType>(type)));
  }
  return static_cast<DType>(std::ranges::find(names, ParseChoice(text, Join(names, " "))) -
                            names.begin());
}

}  // namespace pqfeed
