#include "batch/decodings.h"

#include <utility>

namespace pqfeed {
namespace {

/// In the order of Decoding.
constexpr std::array<std::pair<const char*, const char*>, static_cast<size_t>(Decoding::kCount)>
    kDecodingNames = {{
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

void DecodingTally::Add(const DecodingTally& other) {
  for (size_t decoding = 0; decoding < amounts_.size(); ++decoding) {
    amounts_[decoding] += other.amounts_[decoding];
  }
}

std::map<std::string, std::map<std::string, uint64_t>> DecodingTally::ByName() const {
  std::map<std::string, std::map<std::string, uint64_t>> named;
  for (size_t decoding = 0; decoding < amounts_.size(); ++decoding) {
    if (amounts_[decoding] > 0) {
      named[kDecodingNames[decoding].first][kDecodingNames[decoding].second] = amounts_[decoding];
    }
  }
  return named;
}

}  // namespace pqfeed
