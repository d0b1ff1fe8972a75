#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/shared_flags.h"
#include "common/text.h"
#include "job/progress.h"
#include "report/inspection.h"

namespace pqfeed {
namespace {

class InspectCommand final : public Command {
 public:
  void Declare(Flags& flags) override {
    workload_flags_.Declare(flags, "A file, glob, folder or address (s3, gs, az, hf, https)");
    DeclareColumnFlags(flags, settings_);
    flags.Count("--groups", "Row groups whose pages are read, spread over the dataset (default 4)",
                groups_);
    DeclareMemoryFlag(flags, settings_);
    DeclareJsonFlag(flags, json_);
  }

  int Run(Collective& ranks) override {
    const Workload workload = workload_flags_.Load(ranks);
    const std::string data = workload_flags_.OnePath(workload);
    if (ranks.rank() == 0) {
      ReaderOptions options = MakeReaderOptions(ReaderKind::kPaged, data, workload, settings_);
      options.storage.wait_out_outages = true;
      const Inspection found = Inspect(data, options, groups_);
      json_ ? PrintJson(InspectionJson(found, workload.warnings))
            : void(std::cout << InspectionText(found));
    }
    return kExitDone;
  }

 private:
  WorkloadFlags workload_flags_;
  ReadSettings settings_;
  uint64_t groups_ = 4;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewInspectCommand() { return std::make_unique<InspectCommand>(); }

}  // namespace pqfeed
