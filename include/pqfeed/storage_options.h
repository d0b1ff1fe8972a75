#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace pqfeed {

/// Whatever is left empty comes from the usual AWS variables and files. The timeouts and the
/// retries hold for every remote store.
struct S3Options {
  std::string endpoint_url;
  std::string region;
  std::string access_key_id;
  std::string secret_access_key;
  std::optional<bool> force_path_style;
  /// For temporary keys given above.
  std::string session_token;
  /// A request that neither sends nor receives for this long has failed.
  double timeout_seconds = 30;
  double connect_timeout_seconds = 3;
  /// How often a request that fails for a passing reason is repeated. With 0, none is sent twice.
  /// With 8 or more, an open dataset also waits out an outage, for 90 seconds times this number.
  uint32_t retries = 8;
};

struct StorageOptions {
  /// Read files with O_DIRECT. Where that is not available, opening fails.
  bool direct_io = false;
  S3Options s3;
  /// Called after each read request, on the thread that made it, or the HTTP client's.
  std::function<void(uint64_t bytes, uint64_t nanoseconds)> on_request;
  /// Copy long runs of values that are already in the page cache from a mapping, which is faster
  /// than pread. The first such copy installs a handler for SIGBUS, so that a file cut short is an
  /// error and not a crash; other causes of that signal go to the handler that was there before.
  bool map_cached = true;
  /// Files of up to this many bytes in all stay mapped while they are open, which speeds up later
  /// epochs. Their pages are the page cache's: they show as resident, but are not in the budget.
  uint64_t keep_mapped_bytes = 0;
  /// With false, an outage or a rate limit is an error once `s3.retries` are used up.
  bool wait_out_outages = true;
};

/// Fails the requests under way to any remote store, and ends the client's threads; afterwards this
/// process cannot use one. For a program that ends with readers still at work. Does nothing if it
/// has used none.
void ShutDownS3();

}  // namespace pqfeed
