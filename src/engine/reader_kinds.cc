#include <algorithm>
#include <array>

#include "base/fail.h"
#include "pqfeed/reader.h"

namespace pqfeed {
namespace {

/// In the order of ReaderKind.
constexpr std::array<std::string_view, 6> kNames = {"reopen", "handle", "persistent",
                                                    "paged",  "raw",    "null"};

}  // namespace

std::string_view Name(ReaderKind kind) { return kNames[static_cast<size_t>(kind)]; }

ReaderKind ParseReaderKind(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    Fail(ErrorKind::kUsage, "there is no reader '", name,
         "'; choose reopen, handle, persistent, paged, raw or null");
  }
  return static_cast<ReaderKind>(found - kNames.begin());
}

bool DeliversSamples(ReaderKind kind) {
  return kind != ReaderKind::kRaw && kind != ReaderKind::kNull;
}

}  // namespace pqfeed
