#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "base/shared_bytes.h"
#include "batch/decodings.h"
#include "format/page.h"

namespace pqfeed {

/// A data page or a dictionary, ready to copy from. Immutable, but for `picked`.
struct LoadedPage {
  /// The uncompressed body. Absent where values are fetched from the file as they are wanted.
  std::optional<SharedBytes> body;
  /// The body is memory of its own: it cannot change, and keeping it keeps nothing else.
  bool owns_body = false;
  /// Where this is set, `body` is still compressed, and the values are taken from here.
  std::optional<SplitBody> split;
  std::unique_ptr<Dictionary> dictionary;
  DataPage data;
  /// Both names for dictionary indices stand here as kRleDictionary.
  Encoding encoding = Encoding::kPlain;
  Decoding decoding = Decoding::kInPlace;
  /// For the tables that were built from it.
  uint64_t table_bytes = 0;

  /// Scalars that many scattered rows have been picked from are decoded whole, by whoever picks the
  /// row that makes it worth while.
  mutable struct {
    std::atomic<uint64_t> rows = 0;
    std::atomic<const std::byte*> values = nullptr;
    size_t stride = 0;
    std::shared_ptr<const void> memory;
  } picked;

  const SplitBytes* split_values() const { return split ? &split->values : nullptr; }
  bool uses_dictionary() const { return encoding == Encoding::kRleDictionary && data.decoder; }
  uint64_t bytes() const { return table_bytes + (body ? body->bytes.size() : 0); }
};

}  // namespace pqfeed
