#include "batch/routes.h"

#include <utility>

namespace pqfeed {
namespace {

/// In the order of Route.
constexpr std::array<std::pair<const char*, const char*>, static_cast<size_t>(Route::kCount)>
    kRouteNames = {{
        {"in_place", "uncompressed PLAIN"},
        {"decoded", "dictionary"},
        {"decoded", "compressed"},
        {"decoded", "checksum"},
        {"decoded", "null or ragged rows"},
        {"decoded", "strings or binary"},
        {"decoded", "8- or 16-bit integers"},
        {"decoded", "BYTE_STREAM_SPLIT"},
        {"decoded", "short rows at random"},
        {"decoded", "DELTA encoding"},
        {"decoded", "converted values"},
        {"decoded", "partition"},
        {"arrow", "row-group reader"},
    }};

}  // namespace

void RouteTally::Add(const RouteTally& other) {
  for (size_t route = 0; route < amounts_.size(); ++route) {
    amounts_[route] += other.amounts_[route];
  }
}

std::map<std::string, std::map<std::string, uint64_t>> RouteTally::ByName() const {
  std::map<std::string, std::map<std::string, uint64_t>> named;
  for (size_t route = 0; route < amounts_.size(); ++route) {
    if (amounts_[route] > 0) {
      named[kRouteNames[route].first][kRouteNames[route].second] = amounts_[route];
    }
  }
  return named;
}

}  // namespace pqfeed
