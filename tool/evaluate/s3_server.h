#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "evaluate/latency_relay.h"
#include "io/local/posix.h"
#include "pqfeed/storage_options.h"

namespace pqfeed {

/// A SeaweedFS server of our own, on free loopback ports, with one empty bucket. For one thread.
/// It is stopped and its files are removed on destruction, and also if this process is killed.
class S3Server {
 public:
  /// Keeps its files in a new folder inside `parent_folder`, and returns once it takes writes,
  /// which is after some 17 seconds.
  /// Throws kNotFound, saying what to install, if `weed` is not on PATH. Honours CancelScope.
  explicit S3Server(const std::string& parent_folder);
  ~S3Server();
  S3Server(const S3Server&) = delete;
  S3Server& operator=(const S3Server&) = delete;

  /// Throws what the constructor would if `weed` is missing.
  static void RequireProgram();
  /// From now on `options` lead through a LatencyRelay, which serves only reads.
  void AddLatency();

  /// "s3://" and the bucket, without a slash at the end.
  const std::string& address() const { return address_; }
  /// Endpoint, region and keys. Give the keys to other processes through AWS_ACCESS_KEY_ID and
  /// AWS_SECRET_ACCESS_KEY, never on a command line.
  const S3Options& options() const { return options_; }
  /// Where the objects' bytes are, for EvictFromPageCache.
  const std::string& data_folder() const { return data_folder_; }
  /// The CPU time that it and its relay have used so far.
  double CpuSeconds() const;

 private:
  /// Returns the S3 port.
  uint16_t Start(const std::string& weed);
  void WaitUntilListening(uint16_t port);
  void Stop();

  std::string address_;
  S3Options options_;
  std::string data_folder_;
  std::vector<std::string> leftovers_;
  uint16_t port_ = 0;
  std::optional<LatencyRelay> relay_;
  pid_t server_ = -1;
  /// The process that ends the server and removes its files when `lifeline_` closes.
  pid_t watchdog_ = -1;
  Descriptor lifeline_;
};

}  // namespace pqfeed
