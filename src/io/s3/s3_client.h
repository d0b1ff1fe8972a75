#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "io/s3/s3_request.h"
#include "io/s3/s3_session.h"
#include "io/s3/s3_worker.h"

namespace pqfeed {

/// Queues a store's requests, and keeps as many in flight as suit the endpoint's latency.
/// Thread-safe. It serves the process that made it: in a forked child it refuses, and a new one
/// works.
class S3Client {
 public:
  static std::shared_ptr<S3Client> Make(const StorageOptions& options);
  /// Stops this process's clients, now and for good.
  static void ShutDownAll();

  S3Session& session() { return session_; }

  /// A request under way. Dropping it cancels it. Must not outlive the client.
  class Pending final : public PendingRead {
   public:
    Pending(S3Client& client, S3Call call, bool awaited);
    ~Pending() override;
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;

    void Wait() override { Response(); }
    void OnDone(std::function<void()> done) override { request_->OnDone(std::move(done)); }
    const S3Response& Response();

   private:
    S3Client& client_;
    std::shared_ptr<S3Request> request_;
  };

  /// Joins the end of the queue.
  std::unique_ptr<Pending> Start(S3Call call);
  /// Goes ahead of the queue and beyond its depth, since a thread is waiting for it.
  S3Response Call(S3Call call);

  /// Throws kUsage in a child forked after the client was made.
  void RequireOurs(const std::string& address) const;

 private:
  struct WorkerLoad {
    std::unique_ptr<S3Worker> worker;
    size_t requests = 0;
  };

  explicit S3Client(const StorageOptions& options);
  void Enqueue(std::shared_ptr<S3Request> request, bool awaited);
  /// With the mutex held.
  void Dispatch();
  void Stop();

  const uint64_t generation_;
  S3Session session_;
  std::mutex mutex_;
  std::vector<WorkerLoad> workers_;
  std::deque<std::shared_ptr<S3Request>> awaited_;
  std::deque<std::shared_ptr<S3Request>> queued_;
  size_t in_flight_ = 0;
  bool stopped_ = false;
};

}  // namespace pqfeed
