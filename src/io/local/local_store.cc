#include "io/local/local_store.h"

#include <dirent.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <set>
#include <utility>

#include "base/cancel.h"
#include "base/fail.h"
#include "io/local/local_file.h"
#include "io/local/local_new_file.h"
#include "io/path.h"

namespace pqfeed {
namespace {

using Identity = std::pair<uint64_t, uint64_t>;  // device and inode

FileInfo Describe(std::string path, const struct stat& status) {
  return {.path = std::move(path),
          .is_folder = S_ISDIR(status.st_mode),
          .size = S_ISREG(status.st_mode) ? static_cast<uint64_t>(status.st_size) : 0,
          .mtime_ns = ModifiedNanoseconds(status),
          .device = status.st_dev,
          .inode = status.st_ino};
}

bool IsLink(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_symlink(path, ignored);
}

/// A link to one of these leads round in a circle, and past data that was not asked for.
std::set<Identity> FoldersAbove(const std::string& folder) {
  std::set<Identity> above;
  std::error_code ignored;
  for (auto at = std::filesystem::canonical(JoinPath(folder, "."), ignored);
       at.has_relative_path();) {
    at = at.parent_path();
    if (struct stat status{}; stat(at.c_str(), &status) == 0) {
      above.emplace(status.st_dev, status.st_ino);
    }
  }
  return above;
}

class LocalStore final : public Store {
 public:
  explicit LocalStore(std::shared_ptr<LocalContext> context) : context_(std::move(context)) {}

  StoreTraits traits() const override { return {}; }

  StorageCosts costs() const override {
    if (context_->direct) {
      return {.alignment = kDirectAlignment,
              .bounce_bytes = kBounceBytes,
              .request_bytes = 4 * kMiB,
              .gap_bytes = 32 * kKiB,
              .depth = kLocalDepth,
              .read_ahead_bytes = 32 * kMiB,
              .cached = false,
              .wants_huge_pages = true};
    }
    return {.request_bytes = kHugePage,
            .gap_bytes = 16 * kKiB,
            .depth = kLocalDepth,
            .read_ahead_bytes = 32 * kMiB};
  }

  void ReleaseMappedPages() override { context_->mapped->ReleaseRecent(); }

  IoStats stats() const override { return context_->meter.stats(); }

  std::optional<FileInfo> Stat(const std::string& path) override {
    const Meter::Wait wait(context_->meter);
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
      if (errno == ENOENT || errno == ENOTDIR) {
        return std::nullopt;
      }
      FailSystem(errno, path, "look it up");
    }
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
      Fail(ErrorKind::kIo, path, " is not a regular file, but a pipe, a socket or a device");
    }
    return Describe(path, status);
  }

  std::vector<FileInfo> Children(const std::string& folder) override {
    const Meter::Wait wait(context_->meter);
    const auto close_folder = [](DIR* open) { closedir(open); };
    const std::unique_ptr<DIR, decltype(close_folder)> entries(
        opendir(folder.empty() ? "." : folder.c_str()));
    if (!entries) {
      FailSystem(errno, folder, "list the folder");
    }
    std::vector<FileInfo> children;
    while (const dirent* entry = NextEntry(entries.get(), folder)) {
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") {
        continue;
      }
      struct stat status{};
      if (fstatat(dirfd(entries.get()), entry->d_name, &status, 0) != 0) {
        // A folder that cannot be looked at must fail when entered, not pass for a stray file.
        status = {};
        status.st_mode = entry->d_type == DT_DIR ? S_IFDIR : 0;
      }
      children.push_back(Describe(JoinPath(folder, name), status));
    }
    return children;
  }

  std::vector<FileInfo> List(const std::string& folder,
                             const std::function<bool(std::string_view)>& skip) override {
    std::vector<FileInfo> files;
    std::set<Identity> entered = FoldersAbove(folder);
    // Links come last, so that a folder which has a name of its own is listed under that.
    std::set<std::pair<bool, std::string>> pending = {{false, folder}};
    while (!pending.empty()) {
      const auto [linked, path] = pending.extract(pending.begin()).value();
      const std::optional<FileInfo> info = Stat(path);
      const bool again = info && !entered.emplace(info->device, info->inode).second;
      if (again && linked) {
        continue;
      }
      for (FileInfo& child : Children(path)) {
        if (skip(BaseName(child.path))) {
          continue;
        }
        if (child.is_folder) {
          pending.emplace(linked || IsLink(child.path), child.path);
        } else {
          files.push_back(std::move(child));
        }
      }
    }
    return files;
  }

  std::shared_ptr<File> Open(const FileInfo& info) override {
    return OpenLocalFile(context_, info);
  }

  void MakeFolder(const std::string& path) override {
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) {
      FailSystem(error.value(), path, "make the folder");
    }
  }

  std::unique_ptr<NewFile> Create(const std::string& path) override {
    return CreateLocalFile(context_->calls, path);
  }

  void Remove(const std::string& path) override {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) {
      FailSystem(errno, path, "remove");
    }
  }

  std::optional<uint64_t> FreeBytes(const std::string& path) override {
    struct statvfs status{};
    if (statvfs(NearestExisting(path).c_str(), &status) != 0 || status.f_blocks == 0) {
      return std::nullopt;
    }
    return uint64_t{status.f_bavail} * status.f_frsize;
  }

 private:
  static const dirent* NextEntry(DIR* entries, const std::string& folder) {
    ThrowIfCancelled();
    errno = 0;
    const dirent* entry = readdir(entries);
    if (entry == nullptr && errno != 0) {
      FailSystem(errno, folder, "list the folder");
    }
    return entry;
  }

  std::shared_ptr<LocalContext> context_;
};

}  // namespace

std::shared_ptr<Store> OpenLocalStore(const StorageOptions& options,
                                      std::shared_ptr<SystemCalls> calls) {
  return std::make_shared<LocalStore>(std::make_shared<LocalContext>(options, std::move(calls)));
}

}  // namespace pqfeed
