#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "format/codec.h"
#include "format/levels.h"
#include "format/page_header.h"
#include "format/values.h"

/// From a page's stored bytes to its rows and a decoder for its values.
namespace pqfeed {

/// How the pages of one column chunk are to be read. What it refers to must outlive it.
struct PageRules {
  const ValueType& type;
  const Nesting& nesting;
  /// A tensor's length at each depth, or empty.
  std::span<const uint32_t> lengths;
  DType delivered = DType::kFloat32;
  Codec codec = Codec::kNone;
  /// Whatever a version 2 header says.
  bool always_compressed = false;
  bool verify_checksums = true;

  bool IsCompressed(const PageHeader& header) const {
    return codec != Codec::kNone && (header.compressed || always_compressed);
  }
  bool IsChecked(const PageHeader& header) const { return verify_checksums && header.crc; }
  /// Any part of the body can be read from the file on its own.
  bool IsAddressable(const PageHeader& header) const {
    return !IsCompressed(header) && !IsChecked(header);
  }
  /// The values need not be seen to know where each lies.
  bool HasPlainNumbers(const PageHeader& header) const {
    return header.encoding == Encoding::kPlain && type.physical != PhysicalType::kByteArray;
  }
};

/// Throws kCorrupt unless a body as stored suits its header's sizes and checksum. It comes before
/// room is made for decompressing. Of an addressable page, `stored` is not looked at.
void CheckStoredBody(const PageRules& rules, const PageHeader& header, Bytes stored);

/// `out` has the header's uncompressed size.
void DecompressBody(const PageRules& rules, const PageHeader& header, Bytes stored,
                    std::span<std::byte> out);

/// A compressed body that need not be decompressed as a whole. It refers to the stored one.
struct SplitBody {
  Bytes levels;
  SplitBytes values;
};

/// Images and random floats do not compress, and their values are only ever copied. They can go
/// from the stored body straight to their batch. Empty for every other page.
std::optional<SplitBody> SplitStoredBody(const PageRules& rules, const PageHeader& header,
                                         Bytes stored, const Charge& charge);

/// Where a data page's values begin, given the start of its uncompressed body. If that is past the
/// end of `start`, it is only a lower bound: ask again with that many bytes.
uint32_t FindValues(const Nesting& nesting, const PageHeader& header, Bytes start);

/// `body` reaches to the values. Levels in the old encoding are put into `converted`.
Levels LevelsOf(const Nesting& nesting, const PageHeader& header, Bytes body,
                std::array<std::vector<std::byte>, 2>& converted, const Charge& charge);

/// A data page, less its bytes. Immutable.
struct DataPage {
  PageRows rows;
  /// Within the uncompressed body.
  ByteRange values;
  /// Null if there are no values.
  std::unique_ptr<ValueDecoder> decoder;
};

/// `body` is uncompressed. With PageRules::HasPlainNumbers or `split` values, it need only reach to
/// the values.
DataPage OpenDataPage(const PageRules& rules, const PageHeader& header, Bytes body,
                      const PageStart& start, bool read_whole, const Charge& charge,
                      const SplitBytes* split = nullptr);

}  // namespace pqfeed
