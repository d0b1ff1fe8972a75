#pragma once

#include <string>

#include "common/json.h"
#include "engine/layout.h"
#include "write/copy_size.h"

namespace pqfeed {

struct Inspection {
  std::string data;
  DatasetLayout layout;
  /// The command that rewrites the data and what it would write, or else why it would fail.
  std::string rewrite;
  CopySize copy;
  std::string rewrite_refusal;
};

/// Reads the pages of up to `groups` row groups.
Inspection Inspect(const std::string& data, const ReaderOptions& options, size_t groups);

/// The result of `inspect`: the layout, the read amplification to expect, and advice.
Json InspectionJson(const Inspection& inspection, const std::vector<std::string>& warnings);
/// The same for a terminal.
std::string InspectionText(const Inspection& inspection);

}  // namespace pqfeed
