#pragma once

#include <optional>

#include "base/shared_bytes.h"
#include "format/page.h"

namespace pqfeed {

/// Where a page reader gets a file's bytes, and memory.
class PageBytes {
 public:
  /// Whether View can give this range now. If not, it has been asked for, and whatever needed it is
  /// to be tried again once it has come.
  virtual bool Have(ByteRange range) = 0;
  virtual SharedBytes View(ByteRange range) = 0;
  /// What was viewed lately from `offset` on, which may be nothing.
  virtual Bytes AtHand(uint64_t offset) = 0;
  virtual SharedMemory Allocate(size_t size) = 0;

 protected:
  ~PageBytes() = default;
};

// These return nothing where `bytes` lacks a range, and throw kCorrupt.

/// The header that begins `within`. It is first looked for in `first_read` bytes.
std::optional<PageHeader> ReadPageHeader(PageBytes& bytes, ByteRange within, uint64_t first_read);

/// Reads and decompresses only as much of a page's body as is asked for, so that a look at the
/// start of a huge page is cheap. It checks no checksum. What it returns lasts until the next call.
class PageStartReader {
 public:
  /// The page begins at `offset`. It reads at least `least_read` bytes at a time.
  PageStartReader(PageBytes& bytes, uint64_t offset, const PageHeader& header, Codec codec,
                  bool always_compressed, uint64_t least_read);

  /// At least the first `size` bytes of the uncompressed body.
  std::optional<Bytes> Body(uint64_t size);
  /// The body at least up to its values.
  std::optional<Bytes> UpToValues(const Nesting& nesting);

  /// What the last call returned.
  const SharedBytes& body() const { return body_; }

 private:
  PageBytes& bytes_;
  const uint64_t begin_;
  const PageHeader header_;
  const Codec codec_;
  const bool compressed_;
  const uint64_t least_read_;
  SharedBytes body_;
};

}  // namespace pqfeed
