#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace pqfeed {

/// How values got into a batch, and why that way.
enum class Route : uint8_t {
  kInPlace,
  // Decoded by us.
  kDictionary,
  kCompressed,
  kChecksum,
  kIrregular,
  kByteArrays,
  kWidened,
  kStreamSplit,
  kShortRows,
  kDelta,
  kConverted,
  kPartition,
  // Decoded by Arrow.
  kGroupReader,
  kCount,
};

/// Amounts by route.
class RouteTally {
 public:
  void Add(Route route, uint64_t amount) { amounts_[static_cast<size_t>(route)] += amount; }
  void Add(const RouteTally& other);
  /// As in ReaderStats::routes, without the zeros.
  std::map<std::string, std::map<std::string, uint64_t>> ByName() const;

 private:
  std::array<uint64_t, static_cast<size_t>(Route::kCount)> amounts_{};
};

}  // namespace pqfeed
