#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "format/footer.h"
#include "io/store.h"
#include "write/slab.h"

namespace arrow {
class MemoryPool;
}  // namespace arrow
namespace parquet {
class ColumnDescriptor;
class FileMetaData;
}  // namespace parquet

namespace pqfeed {

using SlabVisitor = std::function<void(const Slab&)>;

/// A column chunk of any type, decoded by Arrow a page at a time. Errors name no place.
class ChunkScanner {
 public:
  static constexpr uint64_t kLargestRead = uint64_t{4} << 20;

  /// What the chunks of a file share. It must outlive their scanners.
  struct Source {
    File& file;
    const parquet::FileMetaData& footer;
    /// All that a scanner holds comes from here.
    arrow::MemoryPool& pool;
    bool verify_checksums = true;
    uint64_t read_bytes = kLargestRead;
  };

  static std::unique_ptr<ChunkScanner> Make(const Source& source, int leaf,
                                            const ChunkMetadata& chunk, int64_t chunk_rows);
  virtual ~ChunkScanner() = default;

  /// Shows `visit` the next rows. Throws kCorrupt once the pages turn out to hold more or fewer
  /// than `chunk_rows`.
  virtual void Scan(int64_t rows, const SlabVisitor& visit) = 0;
  /// Frees its memory. The next Scan reads the chunk again up to its place.
  virtual void Release() = 0;
};

/// A hash of a chunk's levels and values that does not depend on how they are cut into slabs.
class ChunkDigest {
 public:
  explicit ChunkDigest(const parquet::ColumnDescriptor& column);
  ~ChunkDigest();

  void Add(const Slab& slab);
  uint64_t Finish() const;

 private:
  struct Streams;
  const parquet::ColumnDescriptor& column_;
  std::unique_ptr<Streams> streams_;
};

}  // namespace pqfeed
