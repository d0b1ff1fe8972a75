#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pqfeed/storage_options.h"

namespace pqfeed {

/// Where some data lives and how it is read. Holds no secrets. What is not known is empty.
struct Backend {
  /// "ext4", "tmpfs", "nfs4", "fuse.rclone" and so on; for objects, as StoreNameOf.
  std::string file_system;
  std::string mount_point;
  /// What is mounted there: "/dev/nvme0n1p2", "server:/export".
  std::string device;
  /// "buffered", "direct" or a store's name. It is the mode really used: a store that cannot read
  /// directly (on tmpfs and S3, for instance) fails rather than fall back.
  std::string io_mode;
  /// For S3: scheme, host and port, or "AWS".
  std::string endpoint;
  /// tmpfs or ramfs: nothing can be evicted or bypassed.
  bool in_memory = false;
  /// Whether ProcessFetchedBytes sees reads from here. Not so for S3, FUSE and tmpfs, nor, with
  /// some kernels, for NFS.
  bool counts_fetched_bytes = false;
  /// The kernel's statistics for the block device.
  std::string device_stat_path;
  /// Those of the other files, where a dataset is spread over several.
  std::vector<std::string> other_mount_points;

  bool is_nfs() const { return file_system == "nfs" || file_system == "nfs4"; }
};

/// `path` need not exist yet, and may be a glob. Makes no request to S3.
Backend DescribeBackend(const std::string& path, const StorageOptions& options);

/// The storage that holds most of these files, which links may put anywhere. There must be one.
Backend DescribeBackendOfFiles(const std::vector<std::string>& paths,
                               const StorageOptions& options);

/// Totals since boot, for all processes: subtract two readings.
struct DeviceCounters {
  uint64_t reads = 0;
  uint64_t bytes = 0;
  /// From when each read was queued until it was done, summed.
  uint64_t milliseconds = 0;
};

/// The block device's or, on NFS, the READ calls of the mount. Empty where there is neither.
std::optional<DeviceCounters> ReadDeviceCounters(
    const Backend& backend, const std::string& mount_statistics = "/proc/self/mountstats");

/// Bytes that the kernel has fetched from storage for this process so far, page-cache hits not
/// among them. Empty where it keeps no such count for this backend.
std::optional<uint64_t> ProcessFetchedBytes(const Backend& backend);

}  // namespace pqfeed
