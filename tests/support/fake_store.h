#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "io/local/read_pool.h"
#include "io/path.h"
#include "io/store.h"
#include "io/watched_file.h"

namespace pqfeed {

/// A store in memory that logs its operations and fails them on request. Thread-safe.
/// Make it with std::make_shared. A folder exists while a file is below it.
class FakeStore : public Store, public std::enable_shared_from_this<FakeStore> {
 public:
  enum class Op {
    kStat,
    kList,
    kOpen,
    kRead,
    kCheck,
    kCreate,
    kAppend,
    kCommit,
    kRemove,
    kPrefetch
  };

  struct Request {
    Op op;
    std::string path;
    uint64_t offset = 0;
    uint64_t size = 0;

    bool operator==(const Request&) const = default;
  };

  explicit FakeStore(StoreTraits traits = {}) : traits_(traits), costs_{.cached = !traits.remote} {}
  explicit FakeStore(StorageCosts costs) : costs_(costs) {}

  /// Adds a file, or changes it under those who have it open.
  void Put(const std::string& path, std::string content) {
    const std::lock_guard lock(mutex_);
    files_[path] = {std::make_shared<const std::string>(std::move(content)), ++clock_};
  }

  std::string Content(const std::string& path) const { return *Find(path).content; }

  /// Fails the operation `n` places from now (0 is the next) with kIo.
  void FailOnce(uint64_t n) { SetFaults(n, 1); }
  /// The same, and all that follow until Heal.
  void FailForGood(uint64_t n) { SetFaults(n, UINT64_MAX); }
  void Heal() { SetFaults(0, 0); }
  uint64_t faults_injected() const { return Locked(faults_injected_); }

  /// Called before each operation, with no lock held: to block, throw or change a file.
  /// Set it, and the next two, before other threads use the store.
  std::function<void(const Request&)> before;
  std::optional<uint64_t> free_bytes;
  /// Nothing seems to be in the system's cache.
  bool cold = false;

  std::vector<Request> log() const { return Locked(log_); }
  std::vector<Request> log(Op op) const {
    std::vector<Request> requests = log();
    std::erase_if(requests, [op](const Request& request) { return request.op != op; });
    return requests;
  }
  void ClearLog() {
    const std::lock_guard lock(mutex_);
    log_.clear();
  }
  size_t open_files() const { return Locked(open_files_); }
  size_t most_open_files() const { return Locked(most_open_files_); }

  StoreTraits traits() const override { return traits_; }
  StorageCosts costs() const override { return costs_; }
  IoStats stats() const override { return Locked(stats_); }

  std::optional<FileInfo> Stat(const std::string& path) override {
    Begin({Op::kStat, path});
    if (const Entry entry = Find(path); entry.content) {
      return entry.Describe(path);
    }
    return Below(path).empty() ? std::nullopt : std::optional(FileInfo{path, true});
  }

  std::vector<FileInfo> Children(const std::string& folder) override {
    Begin({Op::kList, folder});
    std::vector<FileInfo> children;
    for (const FileInfo& file : Below(folder)) {
      const size_t slash = file.path.find('/', JoinPath(folder, "").size());
      const FileInfo child =
          slash == std::string::npos ? file : FileInfo{file.path.substr(0, slash), true};
      if (children.empty() || children.back().path != child.path) {
        children.push_back(child);
      }
    }
    return children;
  }

  std::vector<FileInfo> List(const std::string& folder,
                             const std::function<bool(std::string_view)>& skip) override {
    std::vector<FileInfo> files;
    for (const FileInfo& child : Children(folder)) {
      if (!skip(BaseName(child.path))) {
        const auto found = child.is_folder ? List(child.path, skip) : std::vector{child};
        files.insert(files.end(), found.begin(), found.end());
      }
    }
    return files;
  }

  std::shared_ptr<File> Open(const FileInfo& info) override {
    Begin({Op::kOpen, info.path});
    auto file = std::make_shared<OpenFile>(shared_from_this(), info);
    file->RequireAsListed();
    return file;
  }

  void MakeFolder(const std::string& /*path*/) override {}

  std::unique_ptr<NewFile> Create(const std::string& path) override {
    Begin({Op::kCreate, path});
    return std::make_unique<UnfinishedFile>(shared_from_this(), path);
  }

  void Remove(const std::string& path) override {
    Begin({Op::kRemove, path});
    Erase(path);
  }

  std::optional<uint64_t> FreeBytes(const std::string& /*path*/) override { return free_bytes; }

 private:
  struct Entry {
    std::shared_ptr<const std::string> content;
    int64_t version = 0;

    FileInfo Describe(const std::string& path) const {
      return {path, false, content->size(), version};
    }
  };

  class OpenFile : public WatchedFile {
   public:
    OpenFile(std::shared_ptr<FakeStore> store, const FileInfo& info)
        : WatchedFile(info), store_(std::move(store)) {
      const std::lock_guard lock(store_->mutex_);
      store_->most_open_files_ = std::max(store_->most_open_files_, ++store_->open_files_);
    }
    ~OpenFile() override {
      const std::lock_guard lock(store_->mutex_);
      --store_->open_files_;
    }

    std::unique_ptr<PendingRead> StartRead(uint64_t offset, std::span<std::byte> out) override {
      std::exception_ptr error;
      try {
        ReadAt(offset, out);
      } catch (const Error&) {
        error = std::current_exception();
      }
      return store_->reads_.Submit(0, [error] {
        if (error) {
          std::rethrow_exception(error);
        }
      });
    }

    bool SeemsCached(uint64_t /*offset*/) override { return !store_->cold; }

    std::unique_ptr<PendingRead> Prefetch(uint64_t offset, uint64_t size) override {
      if (store_->cold) {
        store_->Begin({Op::kPrefetch, info().path, offset, size});
      }
      return nullptr;
    }

    void RequireAsListed() {
      const Entry entry = Current();
      RequireListed(entry.content->size(), entry.version);
    }

   private:
    Entry Current() {
      Entry entry = store_->Find(info().path);
      if (!entry.content) {
        Changed("it was deleted");
      }
      return entry;
    }

    /// Like real storage, it serves a changed file's new bytes without a word.
    void Fetch(uint64_t offset, std::span<std::byte> out) override {
      store_->Begin({Op::kRead, info().path, offset, out.size()});
      const Entry entry = Current();
      if (offset + out.size() > entry.content->size()) {
        Changed("it is shorter");
      }
      entry.content->copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
    }

    void LookForChange() override {
      store_->Begin({Op::kCheck, info().path});
      RequireAsListed();
    }

    std::shared_ptr<FakeStore> store_;
  };

  class UnfinishedFile : public NewFile {
   public:
    UnfinishedFile(std::shared_ptr<FakeStore> store, std::string path)
        : store_(std::move(store)),
          path_(std::move(path)),
          staged_(Cat(FolderOf(path_), ".", BaseName(path_))) {}
    ~UnfinishedFile() override { store_->Erase(staged_); }

    void Append(std::span<const std::byte> bytes) override {
      store_->Begin({Op::kAppend, path_, content_.size(), bytes.size()});
      content_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
    std::string Stage() override {
      store_->Put(staged_, content_);
      return staged_;
    }
    void Commit() override {
      store_->Begin({Op::kCommit, path_});
      if (store_->Find(path_).content) {
        Fail(ErrorKind::kIo, path_, " exists");
      }
      store_->Put(path_, content_);
    }

   private:
    std::shared_ptr<FakeStore> store_;
    std::string path_;
    std::string staged_;
    std::string content_;
  };

  template <typename Value>
  Value Locked(const Value& value) const {
    const std::lock_guard lock(mutex_);
    return value;
  }

  void SetFaults(uint64_t after, uint64_t count) {
    const std::lock_guard lock(mutex_);
    healthy_left_ = after;
    faults_left_ = count;
  }

  void Begin(const Request& request) {
    if (before) {
      before(request);
    }
    const std::lock_guard lock(mutex_);
    log_.push_back(request);
    stats_.opens += request.op == Op::kOpen ? 1 : 0;
    stats_.reads += request.op == Op::kRead ? 1 : 0;
    if (healthy_left_ > 0) {
      --healthy_left_;
    } else if (faults_left_ > 0) {
      --faults_left_;
      ++faults_injected_;
      Fail(ErrorKind::kIo, request.path, ": injected fault at offset ", request.offset);
    }
    stats_.bytes += request.op == Op::kRead ? request.size : 0;
  }

  Entry Find(const std::string& path) const {
    const std::lock_guard lock(mutex_);
    const auto found = files_.find(path);
    return found == files_.end() ? Entry{} : found->second;
  }

  void Erase(const std::string& path) {
    const std::lock_guard lock(mutex_);
    files_.erase(path);
  }

  std::vector<FileInfo> Below(const std::string& folder) const {
    const std::string prefix = JoinPath(folder, "");
    const std::lock_guard lock(mutex_);
    std::vector<FileInfo> files;
    for (auto at = files_.lower_bound(prefix); at != files_.end() && at->first.starts_with(prefix);
         ++at) {
      files.push_back(at->second.Describe(at->first));
    }
    return files;
  }

  const StoreTraits traits_;
  const StorageCosts costs_;
  /// Reads are made when they are started, and only report through this.
  ReadPool reads_{0};
  mutable std::mutex mutex_;
  std::map<std::string, Entry> files_;
  int64_t clock_ = 0;
  std::vector<Request> log_;
  IoStats stats_;
  uint64_t healthy_left_ = 0;
  uint64_t faults_left_ = 0;
  uint64_t faults_injected_ = 0;
  size_t open_files_ = 0;
  size_t most_open_files_ = 0;
};

}  // namespace pqfeed
