#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace pqfeed {

/// How values got into a batch, and why that way.
enum class Decoding : uint8_t {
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

/// Amounts by decoding.
class DecodingTally {
 public:
  void Add(Decoding decoding, uint64_t amount) {
    amounts_[static_cast<size_t>(decoding)] += amount;
  }
  void Add(const DecodingTally& other);
  /// As in ReaderStats::routes, without the zeros.
  std::map<std::string, std::map<std::string, uint64_t>> ByName() const;

 private:
  std::array<uint64_t, static_cast<size_t>(Decoding::kCount)> amounts_{};
};

}  // namespace pqfeed
