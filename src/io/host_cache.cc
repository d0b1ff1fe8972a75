#include "io/host_cache.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/units.h"
#include "io/local/private_files.h"
#include "io/path.h"

namespace pqfeed {

namespace {

constexpr std::string_view kValueSuffix = ".value";
/// The lock of a value that is being computed, which is then written into it.
constexpr std::string_view kPartSuffix = ".part";
constexpr uint64_t kValueFormat = 0x3176'6465'6566'7170;  // "pqfeedv1"

struct ValueHeader {
  uint64_t format = kValueFormat;
  uint64_t key_hash = 0;
  uint64_t value_hash = 0;
};

uint64_t ValueDiskBytes(uint64_t size) { return RoundUp(size, 4 * kKiB); }

/// As by Ctrl-Z or a debugger. Its lock stays, and its value may never come. A number that is of
/// another container does no harm: the worst is a value that is computed twice.
bool IsHolderStopped(const std::string& part) {
  const Descriptor fd = OpenPrivateFile(part, O_RDONLY);
  pid_t holder = 0;
  if (!fd || !ReadWhole(fd.get(), 0, std::as_writable_bytes(std::span(&holder, 1)))) {
    return false;
  }
  std::string facts;
  std::getline(std::ifstream(Cat("/proc/", holder, "/stat")), facts);
  const std::string state = facts.substr(facts.rfind(')') + 1, 2);
  return state == " T" || state == " t";
}

}  // namespace

HostCache::HostCache(std::string folder, uint64_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes) {
  if (MakePrivateFolder(folder_) != 0) {
    folder_.clear();
  }
}

HostCache HostCache::Default() {
  std::string parent = "/tmp";
  for (const char* name : {"TMPDIR", "PQFEED_HOST_CACHE"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      parent = value;
    }
  }
  return {JoinPath(parent, Cat("pqfeed-host-cache-", geteuid())), kGiB};
}

std::string HostCache::PathOf(std::string_view key) const {
  return JoinPath(folder_, HashedName(key));
}

std::optional<std::string> HostCache::Find(std::string_view key, const Freshness& freshness) const {
  if (folder_.empty()) {
    return std::nullopt;
  }
  const Descriptor fd = OpenPrivateFile(Cat(PathOf(key), kValueSuffix), O_RDONLY);
  struct stat status{};
  ValueHeader header;
  if (!fd || fstat(fd.get(), &status) != 0 || static_cast<uint64_t>(status.st_size) > max_bytes_ ||
      !ReadWhole(fd.get(), 0, std::as_writable_bytes(std::span(&header, 1))) ||
      header.format != kValueFormat || header.key_hash != Hash64(key)) {
    return std::nullopt;
  }
  // A clock that was set back must not make a value last longer.
  if (freshness.lifetime &&
      std::abs(WallNanoseconds() - ModifiedNanoseconds(status)) >= freshness.lifetime->count()) {
    return std::nullopt;
  }
  std::string value(std::max<uint64_t>(status.st_size, sizeof header) - sizeof header, '\0');
  if (!ReadWhole(fd.get(), sizeof header, std::as_writable_bytes(std::span(value))) ||
      header.value_hash != Hash64(value) || (freshness.accept && !freshness.accept(value))) {
    return std::nullopt;
  }
  return value;
}

std::string HostCache::Get(std::string_view key, const std::function<std::string()>& compute,
                           const Freshness& freshness) const {
  if (folder_.empty()) {
    return compute();
  }
  std::optional<std::string> value = Find(key, freshness);
  if (value) {
    return *std::move(value);
  }
  const std::string path = PathOf(key);
  const std::string part = Cat(path, kPartSuffix);
  uint64_t tries = 0;
  const LockedFile lock(part, [&] {
    PollForCancel();
    return ++tries % 100 != 0 || !IsHolderStopped(part);
  });
  if (!lock) {
    return compute();
  }
  bool stored = false;
  try {
    value = Find(key, freshness);
    if (!value) {
      const pid_t holder = getpid();
      WriteWhole(lock.fd(), 0, std::as_bytes(std::span(&holder, 1)));
      value = compute();
      const ValueHeader header{.key_hash = Hash64(key), .value_hash = Hash64(*value)};
      stored = value->size() <= max_bytes_ / 2 && ftruncate(lock.fd(), 0) == 0 &&
               WriteWhole(lock.fd(), 0, std::as_bytes(std::span(&header, 1))) &&
               WriteWhole(lock.fd(), sizeof header, std::as_bytes(std::span(*value))) &&
               rename(part.c_str(), Cat(path, kValueSuffix).c_str()) == 0;
    }
  } catch (...) {
    unlink(part.c_str());
    throw;
  }
  if (stored) {
    Trim(value->size() + sizeof(ValueHeader));
  } else {
    unlink(part.c_str());
  }
  return *std::move(value);
}

void HostCache::Trim(uint64_t added_bytes) const {
  // Listing the folder for each of thousands of small values would cost more than they save.
  static std::atomic<uint64_t> written = 0;
  const uint64_t added = ValueDiskBytes(added_bytes);
  const uint64_t before = written.fetch_add(added);
  const uint64_t interval = max_bytes_ / 64 + 1;
  if (before != 0 && before / interval == (before + added) / interval) {
    return;
  }
  for (const PrivateFile& part : ListPrivateFiles(folder_, kPartSuffix)) {
    if (const LockedFile abandoned(part.path, [] { return false; }); abandoned) {
      unlink(part.path.c_str());
    }
  }
  const std::vector<PrivateFile> values = ListPrivateFiles(folder_, kValueSuffix);
  uint64_t total = 0;
  for (auto newest = values.rbegin(); newest != values.rend(); ++newest) {
    total += ValueDiskBytes(newest->size);
    if (total > max_bytes_) {
      unlink(newest->path.c_str());
    }
  }
}

}  // namespace pqfeed
