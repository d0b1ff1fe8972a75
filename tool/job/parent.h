#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "job/channel.h"
#include "job/collective.h"
#include "pqfeed/error.h"

namespace pqfeed {

/// The process that started this one with RunChild. Thread-safe, with one Ask at a time.
class Parent {
 public:
  /// The variable that gives a child its end of the channel.
  static constexpr const char* kVariable = "PQFEED_PARENT_FD";

  /// Null unless this process is such a child.
  static Parent* Get();
  /// What a parent sends first.
  static Message Welcome(const Placement& placement, const std::string& workload);

  const Placement& placement() const { return placement_; }
  /// As SerializeWorkload wrote it; empty if none was given.
  const std::string& workload() const { return workload_; }

  std::vector<std::string> Ask(const Message& request);
  void SendProgress(double left_s);
  void SendError(ErrorKind kind, const std::string& message);

 private:
  explicit Parent(int descriptor);
  void Send(const Message& message);
  std::vector<std::string> Receive();

  std::mutex sending_;
  Channel channel_;
  Placement placement_;
  std::string workload_;
};

}  // namespace pqfeed
