#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "io/http/session.h"
#include "io/http/transport.h"

namespace pqfeed {

/// A thread that serves all the requests that it is given, side by side. Thread-safe.
class HttpWorker {
 public:
  /// `on_finished` is told, on that thread, how many requests have just ended.
  HttpWorker(HttpSession& session, std::function<void(size_t)> on_finished);
  /// Fails the requests that are under way.
  ~HttpWorker();
  HttpWorker(const HttpWorker&) = delete;
  HttpWorker& operator=(const HttpWorker&) = delete;

  void Add(std::shared_ptr<CallState> request);

 private:
  void Run();

  HttpSession& session_;
  const std::function<void(size_t)> on_finished_;
  std::optional<HttpLoop> loop_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<CallState>> added_;
  bool stopping_ = false;
  std::thread thread_;
};

/// What requests fail with once their client has stopped.
Error HttpShutDownError();

}  // namespace pqfeed
