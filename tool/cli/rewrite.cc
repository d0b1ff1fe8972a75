#include "write/rewrite.h"

#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/checked.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/shared_flags.h"
#include "common/text.h"
#include "job/progress.h"
#include "probe/host.h"

namespace pqfeed {
namespace {

std::string Describe(const RewriteResult& result, const std::string& destination) {
  if (result.files_written == 0) {
    return fmt::format("{}: all {} files are there already.", destination, result.files_kept);
  }
  return fmt::format(
      "{}: wrote and checked {} file{} of {} rows, {} from {}.{}{}", destination,
      result.files_written, result.files_written == 1 ? "" : "s", result.rows,
      FormatBytes(result.bytes_written), FormatBytes(result.source_bytes),
      result.files_kept == 0 ? "" : fmt::format(" Kept {} from an earlier run.", result.files_kept),
      result.tensors.empty() ? "" : " Now tensors: " + Join(result.tensors, ", ") + ".");
}

class RewriteCommand final : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Words("PATHS", "SRC DST: the file, glob, folder or address to read, and where to write",
                paths_);
    flags.List("--columns", "A,B", "Keep only these columns", options_.columns);
    flags.Text("--split", "NAME", "Copy only this split", options_.split);
    flags.Text("--config", "NAME", "Copy only this config", options_.config);
    flags.Count("--row-group-size", "Rows in a row group (default: as in the source)",
                options_.row_group_rows);
    flags.Text("--compression", "CODEC", "none (default), snappy, gzip, zstd, lz4 or brotli",
               options_.compression);
    DeclareDecodeFlag(flags, options_.decode_npy);
    flags.Switch("--checksums", "Give every page a checksum", options_.write_checksums);
    flags.Switch("--no-checksums", "Do not verify the source's page checksums", skip_checksums_);
    flags.Size("--page-size",
               "A page ends with the row that brings it to this size (default 32KiB)",
               options_.page_bytes);
    flags.Count("--threads", "Files to write at once (default: one per core)", options_.threads, 1,
                4096);
    DeclareMemoryFlag(flags, settings_);
    DeclareJsonFlag(flags, json_);
  }

  int Run(Collective& ranks) override {
    if (paths_.size() != 2 || paths_[0].empty() || paths_[1].empty()) {
      Fail(ErrorKind::kUsage, "expected SRC and DST; quote a glob");
    }
    if (options_.page_bytes == 0 || options_.page_bytes > kGiB) {
      Fail(ErrorKind::kUsage, "--page-size: must be from 1 to 1GiB");
    }
    if (ranks.rank() == 0) {
      Print(Rewrite());
    }
    return kExitDone;
  }

 private:
  RewriteResult Rewrite() {
    constexpr uint64_t kSteps = 1'000'000;
    Progress progress("rewriting", kSteps);
    RewriteOptions options = options_;
    options.verify_checksums = !skip_checksums_;
    options.memory_bytes = settings_.memory_bytes;
    options.on_progress = [&](uint64_t done, uint64_t total) {
      progress.Set(Share(kSteps, done, std::max<uint64_t>(total, 1)));
    };
    return RewriteDataset(paths_[0], paths_[1], options);
  }

  void Print(const RewriteResult& result) const {
    std::vector<std::string> warnings;
    warnings.reserve(result.left_as_blobs.size());
    for (const std::string& name : result.left_as_blobs) {
      warnings.push_back(OneLine(fmt::format(
          "column '{}' stays .npy files, as some of its rows may be null or empty", name)));
    }
    if (options_.decode_npy && result.tensors.empty() && result.left_as_blobs.empty()) {
      warnings.emplace_back("--decode npy: no column holds .npy files");
    }
    std::ranges::for_each(warnings, Warn);
    if (!json_) {
      std::cout << OneLine(Describe(result, paths_[1])) << "\n";
      return;
    }
    PrintJson({{"format_version", kResultFormatVersion},
               {"files_written", result.files_written},
               {"files_kept", result.files_kept},
               {"rows", result.rows},
               {"source_bytes", result.source_bytes},
               {"bytes_written", result.bytes_written},
               {"tensors", result.tensors},
               {"left_as_blobs", result.left_as_blobs},
               {"warnings", warnings},
               {"peak_rss_bytes", PeakResidentBytes()}});
  }

  std::vector<std::string> paths_;
  RewriteOptions options_;
  ReadSettings settings_;
  bool skip_checksums_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewRewriteCommand() { return std::make_unique<RewriteCommand>(); }

}  // namespace pqfeed
