#pragma once

#include <curl/curl.h>
#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/local/posix.h"

namespace pqfeed {

struct HttpSettings {
  /// Empty for libcurl's own.
  std::string ca_file;
  /// Empty for none.
  std::string http_proxy;
  std::string https_proxy;
  std::string no_proxy;
  uint64_t connect_timeout_ms = 0;
};

/// Names and values.
using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

/// Empty if there is none. Case does not matter.
std::string_view FindHeader(const HttpHeaders& headers, std::string_view name);

/// "scheme://host:port" in one spelling; empty if it is no http or https URL.
std::string OriginOf(const std::string& url);
/// Where a Location header leads from `base`; empty if to no http or https URL.
std::string ResolveUrl(const std::string& base, const std::string& location);

struct HttpRequest {
  /// What proves the sender's identity. It goes to the origin that it was made for, and no other.
  struct Proof {
    HttpHeaders headers;
    /// What libcurl signs with, by AWS Signature Version 4. Without a key, it does not.
    std::string region;
    std::string service;
    std::string access_key_id;
    std::string secret_access_key;
  };

  std::string url;
  HttpHeaders headers;
  Proof proof;
  /// Past any proxy, as a metadata service must be asked.
  bool direct = false;
  std::string_view method;
  /// For PUT and POST. Not copied.
  std::string_view body;
};

class HttpTransfer;

/// Many HTTP transfers on one thread, with the connections that they leave open for the next.
/// Only Wake may be called from another thread.
class HttpLoop {
 public:
  explicit HttpLoop(HttpSettings settings);
  ~HttpLoop();
  HttpLoop(const HttpLoop&) = delete;
  HttpLoop& operator=(const HttpLoop&) = delete;

  /// Sleeps until there is something to do, Wake is called, or the monotonic clock shows this.
  void Wait(uint64_t until_ns);
  void Wake();
  /// Sends and receives what Wait found ready, and calls the transfers' callbacks.
  void Work();

 private:
  friend class HttpTransfer;

  static int OnSocket(CURL* easy, curl_socket_t socket, int what, void* self, void* unused);
  static int OnTimer(CURLM* multi, long milliseconds, void* self);

  HttpSettings settings_;
  Descriptor epoll_;
  Descriptor wake_;
  CURLM* multi_ = nullptr;
  std::vector<CURL*> spare_;
  std::array<epoll_event, 64> events_{};
  int ready_ = 0;
  uint64_t timer_ns_ = UINT64_MAX;
};

/// One request and its response. Dropping it early closes its connection.
class HttpTransfer {
 public:
  /// Gets each piece of the body, and returns false to give up. Must neither throw, nor make or
  /// drop a transfer.
  using OnBody = std::function<bool(std::string_view)>;
  /// Called once, last. May drop this transfer and others.
  using OnEnd = std::function<void(CURLcode)>;

  HttpTransfer(HttpLoop& loop, const HttpRequest& request, OnBody on_body, OnEnd on_end);
  ~HttpTransfer() { Release(); }
  HttpTransfer(const HttpTransfer&) = delete;
  HttpTransfer& operator=(const HttpTransfer&) = delete;

  /// 0 until the response begins.
  int status() const;
  HttpHeaders Headers() const;
  /// From Retry-After; 0 without one.
  uint64_t retry_after_seconds() const;
  /// From the sending of the request, on a connection that is ready, to the response's first byte.
  uint64_t latency_ns() const;
  /// False while it is still connecting.
  bool sent() const;
  uint64_t uploaded_bytes() const;
  std::string Explain(CURLcode code) const;

 private:
  friend class HttpLoop;

  static size_t Receive(char* data, size_t size, size_t count, void* self);
  void Configure(const HttpRequest& request);
  void Release();
  template <typename Value>
  void Set(CURLoption option, Value value);
  curl_off_t Number(CURLINFO info) const;

  HttpLoop& loop_;
  OnBody on_body_;
  OnEnd on_end_;
  CURL* easy_ = nullptr;
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_{};
};

}  // namespace pqfeed
