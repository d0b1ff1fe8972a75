#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/shared_bytes.h"
#include "base/storage_costs.h"
#include "base/wait_times.h"
#include "io/address.h"
#include "pqfeed/error.h"
#include "pqfeed/stats.h"
#include "pqfeed/storage_options.h"

namespace pqfeed {

/// A file or object as it was when listed. `path` is in the user's terms, scheme included.
struct FileInfo {
  std::string path;
  bool is_folder = false;
  uint64_t size = 0;
  int64_t mtime_ns = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  /// An object's version; empty where storage has none that can be relied on.
  std::string etag;
  /// A web address as it was given, with the login and the query that `path` leaves out. A secret.
  std::string url;
};

/// Thrown by Open when closing another file would help.
class OutOfDescriptors : public Error {
 public:
  explicit OutOfDescriptors(const std::string& message) : Error(ErrorKind::kIo, message) {}
};

/// A view of a mapped file this long is for its holder to charge to the budget. The store bounds
/// what shorter ones take.
constexpr uint64_t kSmallestChargedView = 1 << 20;

/// How much of a long range to map at a time, since what is mapped counts as the process's memory.
constexpr uint64_t PieceToCopy(uint64_t offset, uint64_t size) {
  constexpr uint64_t kPiece = 4 << 20;
  return size <= kPiece ? size : kPiece - offset % kPiece;
}

/// A read under way. Thread-safe. Dropping it cancels the read, and returns only when its
/// destination will no longer be written to. It must not outlive its file.
class PendingRead {
 public:
  virtual ~PendingRead() = default;

  /// Returns once the destination is full, or throws what the read failed with, each time that it
  /// is called. Honours CancelScope, and counts as the calling thread's time in storage.
  virtual void Wait() = 0;
  /// Has `done` called once Wait would not block, on any thread and with no lock held. That may be
  /// at once, or after this is dropped. It can be set only once.
  virtual void OnDone(std::function<void()> done) = 0;
  /// Takes a handle that keeps the file open. Where descriptors are scarce, it is let go of as soon
  /// as the read is over, whether or not anyone waits.
  virtual void HoldUntilDone(std::shared_ptr<void> handle) { held_ = std::move(handle); }

 private:
  std::shared_ptr<void> held_;
};

/// An open file. Thread-safe. Errors name the file, the offset and the cause.
class File {
 public:
  virtual ~File() = default;

  virtual const FileInfo& info() const = 0;
  /// Fills all of `out`, or throws. Any offset, size and address will do, but where all three are
  /// multiples of StorageCosts::alignment, direct I/O needs no copy. A range past info().size is
  /// kCorrupt; a file that has become shorter is kChanged.
  virtual void ReadAt(uint64_t offset, std::span<std::byte> out) = 0;
  /// Starts ReadAt and returns at once. The store keeps up to StorageCosts::depth requests in
  /// flight, in the order in which they were started, however few threads wait for them.
  virtual std::unique_ptr<PendingRead> StartRead(uint64_t offset, std::span<std::byte> out) = 0;

  /// Whether the byte at `offset` is in the system's cache. False where that cannot be told.
  virtual bool SeemsCached(uint64_t /*offset*/) { return true; }
  /// Where StorageCosts::cached, starts to bring a range into the system's cache, which does not
  /// count as a read. Null if there is nothing to do.
  virtual std::unique_ptr<PendingRead> Prefetch(uint64_t /*offset*/, uint64_t /*size*/) {
    return nullptr;
  }
  /// Where requests are so scarce that a host's processes should fetch a footer only once, a name
  /// for exactly this content. Else empty.
  virtual std::string SharedName() const { return ""; }
  /// Whether this thread may now use Map and the views that it gave.
  virtual bool MayMap() { return false; }
  /// A view of a range where it lies in the system's cache, which counts as one read. Empty unless
  /// it seems to be there. Should the file be cut short it shows zeros, and CheckUnchanged throws.
  virtual std::optional<SharedBytes> Map(uint64_t /*offset*/, uint64_t /*size*/) {
    return std::nullopt;
  }
  /// ReadAt for memory that will not be read again soon, from a view where there is one.
  void Copy(uint64_t offset, std::span<std::byte> out);

  /// Throws kChanged, now and ever after, unless all that was read so far came from the file as
  /// listed.
  virtual void CheckUnchanged() = 0;
};

/// A file being written. It appears under its name, whole, at Commit; dropped before that, it
/// leaves nothing. For one thread.
class NewFile {
 public:
  virtual ~NewFile() = default;

  virtual void Append(std::span<const std::byte> bytes) = 0;
  /// Ends the writing, and returns a path at which the content can be read back before Commit.
  /// Optional, and not for remote stores, which show nothing of an unfinished upload.
  virtual std::string Stage() = 0;
  /// Throws rather than replace an existing file.
  virtual void Commit() = 0;
};

struct StoreTraits {
  /// A request is a round trip, and a new file is uploaded in parts.
  bool remote = false;
  /// An open file may hold a descriptor although the store is remote.
  bool has_local_copies = false;
  /// Where a remote store's requests go, without secrets; empty if the addresses say.
  std::string_view endpoint;
};

/// The one seam between pqfeed and storage, where everything is counted. Thread-safe.
/// Its files may outlive it.
class Store {
 public:
  virtual ~Store() = default;

  virtual StoreTraits traits() const = 0;
  virtual StorageCosts costs() const = 0;
  virtual IoStats stats() const = 0;

  /// Says that the address and the keys have proved right, so that from now on a server which does
  /// not answer is waited for.
  virtual void ExpectOutages() {}

  /// Unmaps cached pages that no view holds, so that the system can evict them.
  virtual void ReleaseMappedPages() {}

  /// Follows links. Empty if nothing is there.
  virtual std::optional<FileInfo> Stat(const std::string& path) = 0;
  /// The files and folders directly in a folder, in no particular order. What is neither (a broken
  /// link, a pipe) comes as an empty file, and Stat tells what is wrong with it.
  virtual std::vector<FileInfo> Children(const std::string& folder) = 0;
  /// The same at any depth, but files only, leaving out every file and folder whose own name `skip`
  /// accepts. A folder is entered once, however many links lead to it.
  virtual std::vector<FileInfo> List(const std::string& folder,
                                     const std::function<bool(std::string_view)>& skip) = 0;
  /// Throws kChanged if the file is seen to differ from `info`.
  virtual std::shared_ptr<File> Open(const FileInfo& info) = 0;

  /// Makes the folder and its parents.
  virtual void MakeFolder(const std::string& path) = 0;
  virtual std::unique_ptr<NewFile> Create(const std::string& path) = 0;
  virtual void Remove(const std::string& path) = 0;
  /// Room at `path`, which need not exist yet. Empty where storage cannot say.
  virtual std::optional<uint64_t> FreeBytes(const std::string& path) = 0;
};

/// While it lives, this thread's ReadAt fails during an outage as it does before ExpectOutages.
class WithoutWaitingForOutages {
 public:
  explicit WithoutWaitingForOutages(bool applies = true);
  ~WithoutWaitingForOutages();
  WithoutWaitingForOutages(const WithoutWaitingForOutages&) = delete;
  WithoutWaitingForOutages& operator=(const WithoutWaitingForOutages&) = delete;

  static bool Applies();

 private:
  bool outer_;
};

/// How many threads should look up or list files at once.
inline size_t RequestsAtOnce(const Store& store) { return store.traits().remote ? 64 : 1; }

/// Absolute, without links and with a last slash, so that folders can be compared. It need not
/// exist.
std::string RealFolder(const std::string& path);

/// The store that serves `path`.
std::shared_ptr<Store> OpenStore(const std::string& path, const StorageOptions& options);
/// The same, but throws at once for a store that is only read.
std::shared_ptr<Store> OpenStoreToWrite(const std::string& path, const StorageOptions& options);
[[noreturn]] void RefuseWriting(const std::string& path);

}  // namespace pqfeed
