#include "workload/workload.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/checked.h"
#include "common/text.h"
#include "io/store.h"
#include "workload/workload_keys.h"

namespace pqfeed {
namespace {

bool IsSecretKey(const std::string& key) {
  const auto holds = [lower = Lower(key)](std::string_view piece) {
    return lower.find(piece) != std::string::npos;
  };
  // What we do not know below `storage` may be a misspelt secret, or a map that holds one.
  return holds("secret") || holds("access_key") || holds("token") || holds("password") ||
         (key.starts_with("storage") && !IsWorkloadKey(key));
}

/// Without a login or a signed query. An endpoint need not have a scheme.
std::string PublicValue(const std::string& key, std::string value) {
  const size_t host = value.find("://") == std::string::npos ? 0 : value.find("://") + 3;
  const size_t at = key.ends_with(".endpoint_url") ? value.rfind('@') : std::string::npos;
  return PublicAddress(at == std::string::npos || at < host ? value
                                                            : value.erase(host, at + 1 - host));
}

Json AllKeys(const Workload& workload) {
  Json keys = Json::object();
  for (const WorkloadKey& key : WorkloadKeys()) {
    std::visit(
        [&]<typename Value>(const Value& value) {
          if constexpr (!std::is_same_v<Value, std::monostate>) {
            keys[key.name] = value;
          }
        },
        key.get(workload));
  }
  Json& columns = keys[kColumnsKey] = Json::array();
  for (const WorkloadColumn& column : workload.columns) {
    columns.push_back({{"name", column.name},
                       {"dtype", Name(column.dtype)},
                       {"size", column.size},
                       {"read", column.read}});
  }
  keys[kStorageColumnsKey] = workload.storage_columns;
  return keys;
}

void CheckRowsPerFile(Workload& workload, const DatasetInfo& dataset) {
  const uint64_t wanted = workload.num_samples_per_file;
  const auto other = std::ranges::find_if(
      dataset.files, [wanted](const DataFile& file) { return file.rows != wanted; });
  if (other == dataset.files.end()) {
    return;
  }
  const std::string finding =
      Cat(other->path, " has ", other->rows, " rows, but dataset.num_samples_per_file is ", wanted);
  if (std::ranges::count(dataset.files, other->rows, &DataFile::rows) ==
      std::ssize(dataset.files)) {
    Corrupt(finding, "; add dataset.num_samples_per_file=", other->rows, " to use these files");
  }
  workload.warnings.push_back(finding + "; the files differ in length and are joined in order");
}

void CheckColumns(const Workload& workload, const DatasetInfo& dataset) {
  for (const Column& found : dataset.columns) {
    const auto wanted = std::ranges::find(workload.columns, found.name, &WorkloadColumn::name);
    // Binary may arrive as a tensor, through --decode.
    if (wanted == workload.columns.end() || wanted->dtype == DType::kBinary) {
      continue;
    }
    if (found.dtype != wanted->dtype || (found.is_fixed() && found.row_values() != wanted->size)) {
      Corrupt(dataset.files.front().path, ": column ", found.name, " is ", found.TypeName(),
              ", but dataset.parquet.columns says ", Name(wanted->dtype), " of size ",
              wanted->size);
    }
  }
}

}  // namespace

Shuffle Workload::shuffle() const {
  if (sample_shuffle != Shuffle::kNone) {
    return sample_shuffle;
  }
  return file_shuffle ? Shuffle::kFiles : Shuffle::kNone;
}

bool Workload::DirectIo() const {
  return odirect || storage_type == "direct_fs" || Lower(Trim(storage_library)) == "direct" ||
         Lower(Trim(uri_scheme)).starts_with("direct");
}

uint64_t Workload::SampleBytes() const {
  uint64_t bytes = 0;
  for (const WorkloadColumn& column : columns) {
    bytes += column.size * ByteWidth(column.dtype);
  }
  return columns.empty() ? record_length : bytes;
}

std::vector<std::string> Workload::ColumnsToRead() const {
  std::vector<std::string> names = storage_columns;
  if (names.empty() && Specifies(std::string(kColumnsKey))) {
    for (const WorkloadColumn& column : columns) {
      if (column.read) {
        names.push_back(column.name);
      }
    }
  }
  return names;
}

std::string Workload::DataPath() const {
  if (!Specifies("dataset.data_folder")) {
    return "";
  }
  const bool on_s3 = storage_type == "s3";
  if (IsRemoteAddress(data_folder) ||
      (!on_s3 && (storage_root.empty() || data_folder.starts_with('/')))) {
    return data_folder;
  }
  std::vector<std::string> steps = Split(data_folder, '/');
  std::erase_if(steps, [](const std::string& step) { return step.empty() || step == "."; });
  return Cat(on_s3 && !IsS3Address(storage_root) ? "s3://" : "", storage_root,
             storage_root.empty() || storage_root.ends_with('/') ? "" : "/", Join(steps, "/"));
}

void CheckWorkload(const Workload& workload) {
  if (Lower(workload.format) != "parquet") {
    Fail(ErrorKind::kUsage, "dataset.format is ", workload.format, ", but pqfeed reads only ",
         "Parquet; add dataset.format=parquet to run the workload on Parquet files");
  }
  if (!workload.columns.empty() && std::ranges::none_of(workload.columns, &WorkloadColumn::read)) {
    Fail(ErrorKind::kUsage, kColumnsKey, ": no column is to be read");
  }
}

bool IsWorkloadKey(const std::string& key) {
  return FindWorkloadKey(key) != nullptr || key == kColumnsKey || key == kStorageColumnsKey;
}

bool KeyChangesData(const std::string& key) {
  return IsWorkloadKey(key) && key.starts_with("dataset.") && key != "dataset.data_folder";
}

std::vector<std::string> WithoutSecrets(const std::vector<std::string>& words) {
  std::vector<std::string> kept;
  for (const std::string& word : words) {
    const std::string key = IsOverride(word) ? OverrideKey(word) : "";
    if (!IsSecretKey(key)) {
      const size_t value = key.empty() ? 0 : word.find('=') + 1;
      kept.push_back(word.substr(0, value) + PublicValue(key, word.substr(value)));
    }
  }
  return kept;
}

void FitToDataset(Workload& workload, const DatasetInfo& dataset, const std::string& data) {
  if (workload.Specifies("dataset.num_files_train") &&
      dataset.files.size() < workload.num_files_train) {
    Corrupt(PublicAddress(data), " has ", dataset.files.size(),
            " Parquet files, but dataset.num_files_train is ", workload.num_files_train,
            "; add dataset.num_files_train=", dataset.files.size(), " to use them");
  }
  if (workload.Specifies("dataset.num_samples_per_file")) {
    CheckRowsPerFile(workload, dataset);
  }
  if (workload.Specifies(std::string(kColumnsKey))) {
    CheckColumns(workload, dataset);
  } else {
    workload.columns.clear();
    for (const Column& column : dataset.columns) {
      workload.columns.push_back(
          {column.name, column.dtype, column.is_fixed() ? column.row_values() : 1});
    }
  }
  workload.num_files_train = dataset.files.size();
  workload.num_samples_per_file =
      std::max<uint64_t>(1, CeilDiv(dataset.rows, dataset.files.size()));
  workload.row_group_size = std::max<uint64_t>(1, dataset.max_group_rows);
  workload.record_length = std::max<uint64_t>(1, dataset.sample_bytes);
  if (dataset.codecs.size() == 1) {
    workload.compression = Split(dataset.codecs.front(), '_').front();  // lz4_raw is lz4
  }
}

Json WorkloadJson(const Workload& workload) {
  Json shown = {{"name", workload.named() ? Json(workload.source) : Json()}};
  const Json keys = AllKeys(workload);
  for (const auto& [key, value] : keys.items()) {
    if (!IsSecretKey(key)) {
      shown[key] = value.is_string() ? Json(PublicValue(key, value)) : value;
    }
  }
  return shown;
}

std::string SerializeWorkload(const Workload& workload) {
  return Pack({{"source", workload.source},
               {"overridden", workload.overridden},
               {"keys", AllKeys(workload)}});
}

Workload DeserializeWorkload(const std::string& text) {
  const Json saved = Unpack(text);
  const Json& keys = saved.at("keys");
  Workload workload;
  saved.at("source").get_to(workload.source);
  saved.at("overridden").get_to(workload.overridden);
  for (const auto& [name, value] : keys.items()) {
    if (const WorkloadKey* key = FindWorkloadKey(name)) {
      key->set(workload, value.is_string() ? value.get<std::string>() : DumpJson(value));
    }
  }
  for (const Json& column : keys.at(kColumnsKey)) {
    workload.columns.push_back(
        {column.at("name"), ParseDType(column.at("dtype")), column.at("size"), column.at("read")});
  }
  keys.at(kStorageColumnsKey).get_to(workload.storage_columns);
  return workload;
}

}  // namespace pqfeed
