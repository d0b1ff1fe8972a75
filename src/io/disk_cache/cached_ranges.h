#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "base/range.h"
#include "io/disk_cache/cache_folder.h"
#include "io/store.h"

namespace pqfeed {

/// Objects are cached in whole blocks, each with a checksum. An object's last one may be short.
constexpr uint64_t kCacheBlock = 4 << 10;

/// What a disk cache has of one version of an object. Thread-safe.
///
/// Its file is a log to which any process appends records: a header, the checksums of some
/// consecutive blocks, and their bytes. The header is written last, so a record that a kill cut
/// short is never seen, and the next writer replaces it.
class CachedRanges {
 public:
  CachedRanges(CacheFolder& folder, const std::string& key, uint64_t object_bytes);

  /// Learns what other processes have stored.
  void Refresh();
  /// Changes whenever what is known to be there does.
  uint64_t generation() const { return generation_; }
  /// Appends the blocks that `range` touches and that are not known to be there, as bytes. They are
  /// joined with those before where at most `gap` lies between.
  void FindMissing(Range range, uint64_t gap, std::vector<Range>& missing) const;
  /// Fills as much of the front of `out` as one record has, and returns how much that is. Damaged
  /// blocks are mended from `source`, or if there are many, give 0 and have the file deleted.
  size_t ReadFront(uint64_t offset, std::span<std::byte> out, File& source);
  /// Takes whole blocks. False unless all of them are there afterwards.
  bool Store(uint64_t offset, std::span<const std::byte> bytes);

  /// Whether this byte is there, and in the system's page cache too.
  bool IsInMemory(uint64_t offset) const;
  void LoadIntoMemory(Range range) const;

 private:
  struct Header {
    uint64_t first_block = 0;
    uint64_t blocks = 0;
    /// Of those two, the object's key and the record's position.
    uint64_t hash = 0;

    bool operator==(const Header&) const = default;
  };
  struct Record {
    /// Of the object.
    Range bytes;
    uint64_t checksums_at = 0;
    uint64_t bytes_at = 0;

    uint64_t PlaceOf(uint64_t offset) const { return bytes_at + (offset - bytes.begin); }
    uint64_t ChecksumOf(uint64_t offset) const {
      return checksums_at + (offset - bytes.begin) / kCacheBlock * sizeof(uint32_t);
    }
    uint64_t end() const { return PlaceOf(bytes.end); }
  };
  /// A record, and the file that it is in. Null if there is none.
  struct Found {
    Record record;
    std::shared_ptr<const Descriptor> file;
  };

  Header HeaderOf(uint64_t first_block, uint64_t blocks, uint64_t position) const;
  Record RecordOf(const Header& header, uint64_t position) const;
  uint32_t SeedOf(uint64_t offset) const {
    return seed_ + static_cast<uint32_t>(offset / kCacheBlock);
  }
  Found Find(uint64_t offset) const;
  bool ReadChecked(const Found& found, uint64_t offset, std::span<std::byte> out) const;
  bool Mend(const Record& record, Range range, File& source);
  bool WriteBlocks(int fd, const Record& record, uint64_t offset,
                   std::span<const std::byte> bytes) const;
  /// Returns where the log ends.
  uint64_t Scan(int fd);
  void Forget();
  bool Append(int fd, uint64_t position, uint64_t offset, std::span<const std::byte> bytes);

  CacheFolder& folder_;
  const std::string name_;
  const std::string path_;
  const uint64_t object_bytes_;
  const uint32_t seed_;
  std::atomic<uint64_t> generation_ = 1;
  std::atomic<uint32_t> mended_ = 0;
  /// So that the threads of one process do not poll for the file's lock.
  std::mutex store_mutex_;

  mutable std::shared_mutex mutex_;
  /// By the end of their bytes. They do not overlap.
  std::map<uint64_t, Record> records_;
  /// The last record, by which a file that has taken this one's place is told.
  Header last_;
  uint64_t last_at_ = 0;
  /// Null where descriptors are scarce. Each read then opens the file.
  std::shared_ptr<const Descriptor> file_;
};

}  // namespace pqfeed
