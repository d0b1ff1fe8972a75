#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "io/http/call.h"
#include "io/http/session.h"
#include "io/http/worker.h"

namespace pqfeed {

/// Queues a store's requests, and keeps as many in flight as suit the endpoint's latency.
/// Thread-safe. It serves the process that made it: in a forked child it refuses, and a new one
/// works.
class HttpClient {
 public:
  static std::shared_ptr<HttpClient> Make(ClientSettings settings,
                                          std::unique_ptr<Service> service);
  /// Stops this process's clients, now and for good.
  static void ShutDownAll();

  HttpSession& session() { return session_; }

  /// A request under way. Dropping it cancels it. Must not outlive the client.
  class Pending final : public PendingRead {
   public:
    Pending(HttpClient& client, HttpCall call, bool awaited);
    ~Pending() override;
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;

    void Wait() override { Response(); }
    void OnDone(std::function<void()> done) override { request_->OnDone(std::move(done)); }
    const HttpResponse& Response();

   private:
    HttpClient& client_;
    std::shared_ptr<CallState> request_;
  };

  /// Joins the end of the queue.
  std::unique_ptr<Pending> Start(HttpCall call);
  /// Goes ahead of the queue and beyond its depth, since a thread is waiting for it.
  HttpResponse Call(HttpCall call);

  /// Throws kUsage in a child forked after the client was made.
  void RequireOurs(const std::string& address) const;

 private:
  struct WorkerLoad {
    std::unique_ptr<HttpWorker> worker;
    size_t requests = 0;
  };

  HttpClient(ClientSettings settings, std::unique_ptr<Service> service);
  void Enqueue(std::shared_ptr<CallState> request, bool awaited);
  /// With the mutex held.
  void Dispatch();
  void Stop();

  const uint64_t generation_;
  HttpSession session_;
  std::mutex mutex_;
  std::vector<WorkerLoad> workers_;
  std::deque<std::shared_ptr<CallState>> awaited_;
  std::deque<std::shared_ptr<CallState>> queued_;
  size_t in_flight_ = 0;
  bool stopped_ = false;
};

}  // namespace pqfeed
