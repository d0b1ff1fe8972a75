#include "io/http/client.h"

#include <algorithm>

#include "base/cancel.h"
#include "base/fail.h"
#include "base/machine.h"
#include "io/http/fork_guard.h"

namespace pqfeed {
namespace {

/// One thread decrypts and copies a little over 1 GB/s.
constexpr size_t kMostWorkers = 16;

/// Locked only under a ForkGuard, so that a child finds it unlocked. Never destroyed.
struct Clients {
  std::mutex mutex;
  /// Of the process whose clients these are. Empty until one is made.
  std::optional<uint64_t> generation;
  std::vector<std::weak_ptr<HttpClient>> made;
  bool shut_down = false;
};

Clients& AllClients() {
  static auto* const clients = new Clients;
  return *clients;
}

}  // namespace

HttpClient::HttpClient(ClientSettings settings, std::unique_ptr<Service> service)
    : generation_(ForkGeneration()),
      session_(std::move(settings), std::move(service)),
      workers_(std::min(UsableCores() / 2 + 1, kMostWorkers)) {}

std::shared_ptr<HttpClient> HttpClient::Make(ClientSettings settings,
                                             std::unique_ptr<Service> service) {
  std::shared_ptr<HttpClient> client;  // dropped after the guard, since that waits for threads
  const ForkGuard guard;
  Clients& clients = AllClients();
  const std::lock_guard lock(clients.mutex);
  if (clients.generation != ForkGeneration()) {
    clients.generation = ForkGeneration();
    clients.made.clear();
    clients.shut_down = false;
  }
  if (clients.shut_down) {
    throw HttpShutDownError();
  }
  client.reset(new HttpClient(std::move(settings), std::move(service)), [](HttpClient* made) {
    // A child has none of the threads, and closing the connections would end the parent's.
    if (made->generation_ == ForkGeneration()) {
      made->Stop();
      delete made;
    }
  });
  std::erase_if(clients.made, std::mem_fn(&std::weak_ptr<HttpClient>::expired));
  clients.made.push_back(client);
  return client;
}

void HttpClient::ShutDownAll() {
  std::vector<std::weak_ptr<HttpClient>> made;
  {
    const ForkGuard guard;
    Clients& clients = AllClients();
    const std::lock_guard lock(clients.mutex);
    if (clients.generation == ForkGeneration()) {
      clients.shut_down = true;
      made.swap(clients.made);
    }
  }
  for (const std::weak_ptr<HttpClient>& weak : made) {
    if (const std::shared_ptr<HttpClient> client = weak.lock()) {
      client->Stop();
    }
  }
}

void HttpClient::Stop() {
  std::vector<std::unique_ptr<HttpWorker>> workers;  // joined without the lock, which they take
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  for (auto* queue : {&awaited_, &queued_}) {
    for (; !queue->empty(); queue->pop_front()) {
      queue->front()->Finish({}, std::make_exception_ptr(HttpShutDownError()));
    }
  }
  workers.reserve(workers_.size());
  for (WorkerLoad& load : workers_) {
    workers.push_back(std::move(load.worker));
  }
}

void HttpClient::RequireOurs(const std::string& address) const {
  if (generation_ != ForkGeneration()) {
    Fail(ErrorKind::kUsage, address,
         ": it was opened before this process was forked, and must be opened again here");
  }
}

void HttpClient::Enqueue(std::shared_ptr<CallState> request, bool awaited) {
  const ForkGuard guard;  // a worker may be made
  const std::lock_guard lock(mutex_);
  if (stopped_) {
    throw HttpShutDownError();
  }
  (awaited ? awaited_ : queued_).push_back(std::move(request));
  Dispatch();
}

void HttpClient::Dispatch() {
  const size_t depth = session_.timing().costs().depth;
  while (true) {
    auto& queue = awaited_.empty() ? queued_ : awaited_;
    // What must not wait for an outage to end must not wait for a place either.
    if (queue.empty() || (queue.front()->call().may_wait_out_outages &&
                          in_flight_ >= (awaited_.empty() ? depth : session_.most_connections()))) {
      return;
    }
    const std::shared_ptr<CallState> request = std::move(queue.front());
    queue.pop_front();
    if (request->cancelled()) {
      continue;
    }
    WorkerLoad& load = *std::ranges::min_element(workers_, {}, &WorkerLoad::requests);
    try {
      if (!load.worker) {
        load.worker = std::make_unique<HttpWorker>(session_, [this, &load](size_t finished) {
          const std::lock_guard lock(mutex_);
          load.requests -= finished;
          in_flight_ -= finished;
          Dispatch();
        });
      }
      load.worker->Add(request);
      ++load.requests;
      ++in_flight_;
    } catch (...) {
      request->Finish({}, std::current_exception());
    }
  }
}

HttpClient::Pending::Pending(HttpClient& client, HttpCall call, bool awaited) : client_(client) {
  ThrowIfCancelled();
  client.RequireOurs(call.address);
  request_ = std::make_shared<CallState>(std::move(call));
  if (request_->call().verb == HttpVerb::kGet && request_->call().out.empty()) {
    request_->Finish({}, nullptr);
  } else {
    client.Enqueue(request_, awaited);
  }
}

HttpClient::Pending::~Pending() {
  if (client_.generation_ == ForkGeneration()) {
    request_->Cancel();
  }
}

const HttpResponse& HttpClient::Pending::Response() {
  client_.RequireOurs(request_->call().address);
  const Meter::Wait wait(client_.session_.meter());
  return request_->Wait();
}

std::unique_ptr<HttpClient::Pending> HttpClient::Start(HttpCall call) {
  return std::make_unique<Pending>(*this, std::move(call), false);
}

HttpResponse HttpClient::Call(HttpCall call) {
  call.may_wait_out_outages &= !WithoutWaitingForOutages::Applies();
  return Pending(*this, std::move(call), true).Response();
}

void ShutDownS3() { HttpClient::ShutDownAll(); }

}  // namespace pqfeed
