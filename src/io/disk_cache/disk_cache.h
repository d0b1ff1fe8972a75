#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/range.h"
#include "io/store.h"

namespace pqfeed {

/// A remote store whose bytes are kept on a local disk, for all of this user's processes. An
/// object without a version is not kept. Nothing that goes wrong with the disk is an error.
///
/// At first it has the costs of the remote store, and serves reads from the disk where it can.
class DiskCache : public Store {
 public:
  /// Throws if the folder cannot be used.
  static std::shared_ptr<DiskCache> Around(std::shared_ptr<Store> remote, const std::string& folder,
                                           uint64_t max_bytes);

  /// Tells it the ascending ranges that will be read of each file. If the disk can hold them, it is
  /// from then on like a local store whose page cache is that disk: File::Prefetch fetches, with
  /// about `buffer_bytes` of memory, and reads go straight to their destination. Returns whether it
  /// is. Call it at most once, while nothing is being read.
  virtual bool Expect(std::span<const FileInfo> files,
                      const std::function<std::vector<Range>(size_t file)>& ranges,
                      uint64_t buffer_bytes) = 0;
  /// The same cache as it was at first, for other reads than those expected.
  virtual std::shared_ptr<Store> ForOtherReads() const = 0;
};

}  // namespace pqfeed
