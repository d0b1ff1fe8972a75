#include "evaluate/latency_relay.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <list>
#include <system_error>
#include <thread>

#include "evaluate/loopback.h"

namespace pqfeed {
namespace {

using RelayClock = std::chrono::steady_clock;
using Duration = std::chrono::duration<double>;

/// Passed on between two sleeps: 10 ms of a connection's time.
constexpr int kBurstBytes = 512 << 10;

/// One client, served on a thread of its own until either side closes or this is destroyed.
class RelayedConnection {
 public:
  RelayedConnection(Descriptor client, uint16_t upstream_port, std::atomic<uint64_t>& requests)
      : client_(std::move(client)), requests_(requests), thread_([this, upstream_port] {
          Serve(upstream_port);
          Close();
        }) {}
  ~RelayedConnection() { Close(); }
  RelayedConnection(const RelayedConnection&) = delete;
  RelayedConnection& operator=(const RelayedConnection&) = delete;

  bool closed() const { return closed_; }

 private:
  void Close() {
    shutdown(client_.get(), SHUT_RDWR);
    shutdown(server_.get(), SHUT_RDWR);
    closed_ = true;
  }

  bool Open(uint16_t upstream_port) {
    std::array<int, 2> ends{};
    if (!ConnectToPort(server_, upstream_port) || pipe2(ends.data(), O_CLOEXEC) != 0) {
      return false;
    }
    pipe_out_ = Descriptor(ends[0]);
    pipe_in_ = Descriptor(ends[1]);
    fcntl(ends[1], F_SETPIPE_SZ, kBurstBytes / 2);
    for (const int on = 1; const int each : {client_.get(), server_.get()}) {
      setsockopt(each, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
    return true;
  }

  void Serve(uint16_t upstream_port) {
    std::array<pollfd, 2> ends = {{{client_.get(), POLLIN, 0}, {server_.get(), POLLIN, 0}}};
    for (bool open = Open(upstream_port); open && poll(ends.data(), ends.size(), -1) > 0;) {
      open = ends[0].revents != 0 ? PassRequest() : PassAnswer();
    }
  }

  bool PassRequest() {
    std::array<char, 16 << 10> request{};
    const ssize_t size = read(client_.get(), request.data(), request.size());
    if (size <= 0) {
      return false;
    }
    arrived_ = RelayClock::now();
    const bool slow = ++requests_ % LatencyRelay::kSlowOneIn == LatencyRelay::kSlowOneIn / 2;
    slowness_ = slow ? LatencyRelay::kSlowFactor : 1;
    sent_ = 0;
    return write(server_.get(), request.data(), size) == size;
  }

  /// Bytes are held back until the last of them is due. They are never copied.
  bool PassAnswer() {
    const ssize_t size =
        splice(server_.get(), nullptr, pipe_in_.get(), nullptr, kBurstBytes, SPLICE_F_NONBLOCK);
    if (size <= 0) {
      return false;
    }
    sent_ += static_cast<double>(size);
    const Duration due(LatencyRelay::kFirstByteSeconds + sent_ / LatencyRelay::kBytesPerSecond);
    std::this_thread::sleep_until(arrived_ + slowness_ * due);
    for (ssize_t left = size, moved = 0; left > 0; left -= moved) {
      moved = splice(pipe_out_.get(), nullptr, client_.get(), nullptr, left, 0);
      if (moved <= 0) {
        return false;
      }
    }
    return true;
  }

  const Descriptor client_;
  const Descriptor server_ = NewSocket();
  /// Of all connections.
  std::atomic<uint64_t>& requests_;
  Descriptor pipe_out_;
  Descriptor pipe_in_;
  RelayClock::time_point arrived_;
  double slowness_ = 1;
  double sent_ = 0;
  std::atomic<bool> closed_ = false;
  std::jthread thread_;
};

}  // namespace

class LatencyRelay::Listener {
 public:
  explicit Listener(uint16_t upstream_port) : upstream_port_(upstream_port) {
    if (listen(socket_.get(), SOMAXCONN) != 0) {
      FailSystem(errno, "127.0.0.1", "listen");
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { Accept(stop); });
  }

  uint16_t port() const { return port_; }

 private:
  void Accept(const std::stop_token& stop) {
    // The connections' threads inherit this. Writing to a client that has left raises SIGPIPE.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    const std::stop_callback wake(stop, [this] { shutdown(socket_.get(), SHUT_RDWR); });
    std::list<RelayedConnection> connections;
    while (!stop.stop_requested()) {
      Descriptor client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      connections.remove_if([](const RelayedConnection& each) { return each.closed(); });
      if (!client || !Add(std::move(client), connections)) {
        std::this_thread::sleep_for(
            std::chrono::milliseconds(10));  // out of descriptors or threads
      }
    }
  }

  bool Add(Descriptor client, std::list<RelayedConnection>& connections) {
    try {
      connections.emplace_back(std::move(client), upstream_port_, requests_);
      return true;
    } catch (const std::system_error&) {
      return false;  // the client sees its connection closed, and tries again
    }
  }

  const uint16_t upstream_port_;
  const Descriptor socket_ = NewSocket();
  const uint16_t port_ = BindToFreePort(socket_);
  std::atomic<uint64_t> requests_ = 0;
  std::jthread thread_;
};

LatencyRelay::LatencyRelay(uint16_t upstream_port)
    : listener_(std::make_unique<Listener>(upstream_port)) {}

LatencyRelay::~LatencyRelay() = default;

uint16_t LatencyRelay::port() const { return listener_->port(); }

}  // namespace pqfeed
