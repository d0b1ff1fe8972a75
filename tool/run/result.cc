#include "run/result.h"

#include <arrow/config.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "common/text.h"
#include "io/address.h"
#include "job/collective.h"
#include "pqfeed/version.h"
#include "probe/host.h"

namespace pqfeed {
namespace {

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json DatasetJson(const DatasetInfo& dataset) {
  uint64_t file_bytes = 0;
  for (const DataFile& file : dataset.files) {
    file_bytes += file.bytes;
  }
  Json columns = Json::array();
  for (const Column& column : dataset.columns) {
    columns.push_back({{"name", column.name}, {"type", column.TypeName()}});
  }
  return {{"files", dataset.files.size()},
          {"rows", dataset.rows},
          {"row_groups", dataset.row_groups},
          {"row_group_rows", dataset.max_group_rows},
          {"file_bytes", file_bytes},
          {"stored_bytes", dataset.stored_bytes},
          {"sample_bytes", dataset.sample_bytes},
          {"codecs", dataset.codecs},
          {"columns", columns}};
}

Json BackendJson(const Backend& backend) {
  return {{"kind", backend.endpoint.empty() ? "file" : backend.io_mode},
          {"file_system", TextOrNull(backend.file_system)},
          {"mount_point", TextOrNull(backend.mount_point)},
          {"device", TextOrNull(backend.device)},
          {"io_mode", backend.io_mode},
          {"endpoint", TextOrNull(backend.endpoint)},
          {"in_memory", backend.in_memory}};
}

}  // namespace

Json Versions() {
  return {{"pqfeed", Version()},
          {"commit", Commit()},
          {"arrow", arrow::GetBuildInfo().version_string},
          {"mpi", MpiVersion()},
          {"compiler", __VERSION__}};
}

Json NewResult(std::string_view kind, const std::string& data, const DatasetInfo& dataset,
               const Backend& backend, const Workload& workload) {
  std::vector<std::string> warnings = workload.warnings;
  if (!backend.other_mount_points.empty()) {
    warnings.push_back(Cat("the result describes the storage at ", backend.mount_point,
                           ", which holds most of the data; some files are on ",
                           Join(backend.other_mount_points, ", ")));
  }
  return {{"format_version", kResultFormatVersion},
          {"kind", kind},
          {"complete", true},
          {"data", PublicAddress(data)},
          {"dataset", DatasetJson(dataset)},
          {"backend", BackendJson(backend)},
          {"workload", WorkloadJson(workload)},
          {"host", HostFacts()},
          {"versions", Versions()},
          {"warnings", warnings}};
}

Backend BackendOf(const DatasetInfo& dataset, const StorageOptions& options) {
  std::vector<std::string> paths(dataset.files.size());
  std::ranges::transform(dataset.files, paths.begin(), &DataFile::path);
  return DescribeBackendOfFiles(paths, options);
}

Json RatioOrNull(double dividend, double divisor) {
  return divisor > 0 ? Json(dividend / divisor) : Json();
}

}  // namespace pqfeed
