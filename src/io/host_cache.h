#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace pqfeed {

/// Values that one process computes for all of this user's on this host. Thread-safe. Where its
/// folder cannot be used, or an entry is damaged, each caller computes for itself.
class HostCache {
 public:
  struct Freshness {
    /// A value that was stored longer ago is computed again.
    std::optional<std::chrono::nanoseconds> lifetime;
    /// So is one that this refuses, such as an address that turned out to have expired.
    std::function<bool(std::string_view value)> accept;
  };

  /// The oldest values are deleted to stay near `max_bytes`.
  HostCache(std::string folder, uint64_t max_bytes);
  /// 1 GiB in a folder of this user's under $PQFEED_HOST_CACHE, $TMPDIR or /tmp.
  static HostCache Default();

  /// The stored value, or else `compute`'s, which others who ask meanwhile wait for, unless its
  /// process is stopped. The key must hold all that the value depends on, its format included, and
  /// is not stored. Honours CancelScope, and runs its poll. If `compute` throws, nothing is stored
  /// and the next one tries.
  std::string Get(std::string_view key, const std::function<std::string()>& compute,
                  const Freshness& freshness = {}) const;
  /// Never waits.
  std::optional<std::string> Find(std::string_view key, const Freshness& freshness = {}) const;

 private:
  std::string PathOf(std::string_view key) const;
  void Trim(uint64_t added_bytes) const;

  /// Empty if it cannot be used.
  std::string folder_;
  uint64_t max_bytes_;
};

}  // namespace pqfeed
