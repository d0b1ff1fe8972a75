#include "io/http/transport.h"

#include <strings.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <new>
#include <utility>

#include "base/clock.h"
#include "base/fail.h"
#include "io/text.h"

namespace pqfeed {
namespace {

/// One for each loop. Few system calls, and it still fits the processor's second-level cache.
constexpr long kReceiveBufferBytes = 256 << 10;
constexpr long kIdleConnections = 512;

bool Watch(int epoll, int operation, int descriptor, uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = descriptor}};
  return epoll_ctl(epoll, operation, descriptor, &event) == 0;
}

class ParsedUrl {
 public:
  /// Relative to the one set before.
  bool Set(const std::string& url) {
    return curl_url_set(url_.get(), CURLUPART_URL, url.c_str(), CURLU_ALLOW_SPACE) == CURLUE_OK &&
           (Get(CURLUPART_SCHEME) == "http" || Get(CURLUPART_SCHEME) == "https");
  }

  std::string Get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    curl_url_get(url_.get(), part, &text, flags);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
    return owned ? text : "";
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url_{curl_url(), curl_url_cleanup};
};

}  // namespace

std::string_view FindHeader(const HttpHeaders& headers, std::string_view name) {
  for (const auto& [key, value] : headers) {
    if (key.size() == name.size() && strncasecmp(key.c_str(), name.data(), name.size()) == 0) {
      return value;
    }
  }
  return "";
}

std::string OriginOf(const std::string& url) {
  ParsedUrl parsed;
  return parsed.Set(url)
             ? Cat(parsed.Get(CURLUPART_SCHEME), "://", LowerCase(parsed.Get(CURLUPART_HOST)), ":",
                   parsed.Get(CURLUPART_PORT, CURLU_DEFAULT_PORT))
             : "";
}

std::string ResolveUrl(const std::string& base, const std::string& location) {
  ParsedUrl parsed;
  if (!parsed.Set(base) || !parsed.Set(location)) {
    return "";
  }
  std::string url = parsed.Get(CURLUPART_URL);
  for (size_t at = 0; (at = url.find(' ', at)) != url.npos;) {
    url.replace(at, 1, "%20");
  }
  return url;
}

HttpLoop::HttpLoop(HttpSettings settings)
    : settings_(std::move(settings)),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (epoll_.get() < 0 || wake_.get() < 0 ||
      !Watch(epoll_.get(), EPOLL_CTL_ADD, wake_.get(), EPOLLIN)) {
    FailSystem(errno, "the HTTP client", "start");
  }
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  multi_ = started == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi_ == nullptr) {
    Fail(ErrorKind::kIo, "the HTTP client: cannot start libcurl");
  }
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &OnSocket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &OnTimer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, kIdleConnections);
}

HttpLoop::~HttpLoop() {
  std::ranges::for_each(spare_, curl_easy_cleanup);
  curl_multi_cleanup(multi_);
}

int HttpLoop::OnSocket(CURL* /*easy*/, curl_socket_t socket, int what, void* self,
                       void* /*unused*/) {
  const int epoll = static_cast<HttpLoop*>(self)->epoll_.get();
  const uint32_t events = ((what & CURL_POLL_IN) != 0 ? uint32_t{EPOLLIN} : 0) |
                          ((what & CURL_POLL_OUT) != 0 ? uint32_t{EPOLLOUT} : 0);
  // A socket that cannot be watched looks like a stall, and its request is sent again.
  if (what == CURL_POLL_REMOVE) {
    Watch(epoll, EPOLL_CTL_DEL, socket, 0);
  } else if (!Watch(epoll, EPOLL_CTL_ADD, socket, events)) {
    Watch(epoll, EPOLL_CTL_MOD, socket, events);
  }
  return 0;
}

int HttpLoop::OnTimer(CURLM* /*multi*/, long milliseconds, void* self) {
  static_cast<HttpLoop*>(self)->timer_ns_ =
      milliseconds < 0 ? UINT64_MAX : NowNanoseconds() + milliseconds * 1'000'000;
  return 0;
}

void HttpLoop::Wait(uint64_t until_ns) {
  const uint64_t now = NowNanoseconds();
  const uint64_t end = std::clamp(std::min(until_ns, timer_ns_), now, now + 3'600'000'000'000);
  const int milliseconds = static_cast<int>((end - now + 999'999) / 1'000'000);
  ready_ = epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), milliseconds);
}

void HttpLoop::Wake() { eventfd_write(wake_.get(), 1); }

void HttpLoop::Work() {
  int ignored = 0;
  for (int i = 0; i < ready_; ++i) {
    const uint32_t events = events_[i].events;
    const int descriptor = events_[i].data.fd;
    if (descriptor == wake_.get()) {
      eventfd_t count = 0;
      eventfd_read(descriptor, &count);
    } else {
      const int ready = ((events & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                        ((events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0) |
                        ((events & EPOLLERR) != 0 ? CURL_CSELECT_ERR : 0);
      curl_multi_socket_action(multi_, descriptor, ready, &ignored);
    }
  }
  ready_ = 0;
  if (NowNanoseconds() >= timer_ns_) {
    timer_ns_ = UINT64_MAX;
    curl_multi_socket_action(multi_, CURL_SOCKET_TIMEOUT, 0, &ignored);
  }
  while (const CURLMsg* ended = curl_multi_info_read(multi_, &ignored)) {
    HttpTransfer* transfer = nullptr;
    curl_easy_getinfo(ended->easy_handle, CURLINFO_PRIVATE, &transfer);
    const HttpTransfer::OnEnd on_end = std::move(transfer->on_end_);
    on_end(ended->data.result);
  }
}

HttpTransfer::HttpTransfer(HttpLoop& loop, const HttpRequest& request, OnBody on_body, OnEnd on_end)
    : loop_(loop), on_body_(std::move(on_body)), on_end_(std::move(on_end)) {
  if (loop_.spare_.empty()) {
    easy_ = curl_easy_init();
  } else {
    easy_ = loop_.spare_.back();
    loop_.spare_.pop_back();
  }
  if (easy_ == nullptr) {
    throw std::bad_alloc();
  }
  try {
    Configure(request);
    if (const CURLMcode code = curl_multi_add_handle(loop_.multi_, easy_); code != CURLM_OK) {
      Fail(ErrorKind::kIo, "libcurl cannot start a request: ", curl_multi_strerror(code));
    }
  } catch (...) {
    Release();
    throw;
  }
}

void HttpTransfer::Release() {
  curl_multi_remove_handle(loop_.multi_, easy_);
  curl_easy_reset(easy_);
  curl_slist_free_all(headers_);
  loop_.spare_.push_back(easy_);
}

template <typename Value>
void HttpTransfer::Set(CURLoption option, Value value) {
  if (const CURLcode code = curl_easy_setopt(easy_, option, value); code != CURLE_OK) {
    Fail(ErrorKind::kIo, "libcurl refuses its option ", static_cast<int>(option), ": ",
         curl_easy_strerror(code));
  }
}

void HttpTransfer::Configure(const HttpRequest& request) {
  const auto add_header = [&](const char* line) {
    curl_slist* longer = curl_slist_append(headers_, line);
    headers_ = longer != nullptr ? longer : throw std::bad_alloc();
  };
  const HttpRequest::Proof& proof = request.proof;
  if (proof.access_key_id.find_first_of("\r\n") != std::string::npos) {
    Fail(ErrorKind::kUsage, "the access key holds a line break");
  }
  for (const HttpHeaders* headers : {&request.headers, &proof.headers}) {
    for (const auto& [name, value] : *headers) {
      if (value.find_first_of("\r\n") != value.npos) {
        Fail(ErrorKind::kUsage, "the value for the header ", name, " holds a line break");
      }
      add_header(Cat(name, ": ", value).c_str());
    }
  }
  if (request.method == "HEAD") {
    Set(CURLOPT_NOBODY, 1L);
  } else if (request.method != "GET") {
    Set(CURLOPT_CUSTOMREQUEST, std::string(request.method).c_str());
  }
  if (request.method == "PUT" || request.method == "POST") {
    // Given whole, the body is hashed into the signature, so the server notices any damage.
    Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    Set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    if (FindHeader(request.headers, "Content-Type").empty()) {
      add_header("Content-Type: application/octet-stream");
    }
    add_header("Expect:");
  }
  if (!proof.access_key_id.empty()) {
    Set(CURLOPT_AWS_SIGV4, Cat("aws:amz:", proof.region, ":", proof.service).c_str());
    Set(CURLOPT_USERNAME, proof.access_key_id.c_str());
    Set(CURLOPT_PASSWORD, proof.secret_access_key.c_str());
  }
  const HttpSettings& settings = loop_.settings_;
  const bool tls = !request.url.starts_with("http:");
  if (tls) {
    if (!settings.ca_file.empty()) {
      Set(CURLOPT_CAINFO, settings.ca_file.c_str());
      Set(CURLOPT_PROXY_CAINFO, settings.ca_file.c_str());
    }
    // With a folder of certificates too, libcurl would parse the file for every connection.
    Set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  Set(CURLOPT_URL, request.url.c_str());
  Set(CURLOPT_HTTPHEADER, headers_);
  // S3 limits the speed of a connection, so requests must not share one.
  Set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  // So does each of its servers. A name stands for many, and libcurl shuffles them only as it looks
  // the name up, so each new connection does that.
  Set(CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
  Set(CURLOPT_DNS_CACHE_TIMEOUT, 0L);
  Set(CURLOPT_USERAGENT, "pqfeed");
  Set(CURLOPT_PROXY,
      request.direct ? "" : (tls ? settings.https_proxy : settings.http_proxy).c_str());
  Set(CURLOPT_NOPROXY, settings.no_proxy.c_str());
  Set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(settings.connect_timeout_ms));
  Set(CURLOPT_NOSIGNAL, 1L);
  Set(CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  Set(CURLOPT_ERRORBUFFER, error_.data());
  Set(CURLOPT_WRITEFUNCTION, &Receive);
  Set(CURLOPT_WRITEDATA, this);
  Set(CURLOPT_PRIVATE, this);
}

size_t HttpTransfer::Receive(char* data, size_t /*size*/, size_t count, void* self) {
  return static_cast<HttpTransfer*>(self)->on_body_({data, count}) ? count : CURL_WRITEFUNC_ERROR;
}

int HttpTransfer::status() const {
  long status = 0;
  curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

HttpHeaders HttpTransfer::Headers() const {
  HttpHeaders headers;
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(easy_, CURLH_HEADER, -1, header)) != nullptr;) {
    headers.emplace_back(header->name, header->value);
  }
  return headers;
}

uint64_t HttpTransfer::retry_after_seconds() const {
  return std::max<curl_off_t>(Number(CURLINFO_RETRY_AFTER), 0);
}

curl_off_t HttpTransfer::Number(CURLINFO info) const {
  curl_off_t number = 0;
  curl_easy_getinfo(easy_, info, &number);
  return number;
}

uint64_t HttpTransfer::latency_ns() const {
  const curl_off_t connected =
      std::max(Number(CURLINFO_CONNECT_TIME_T), Number(CURLINFO_APPCONNECT_TIME_T));
  return 1000 * std::max<curl_off_t>(Number(CURLINFO_STARTTRANSFER_TIME_T) - connected, 1);
}

bool HttpTransfer::sent() const {
  long bytes = 0;
  curl_easy_getinfo(easy_, CURLINFO_REQUEST_SIZE, &bytes);
  return bytes > 0;
}

uint64_t HttpTransfer::uploaded_bytes() const { return Number(CURLINFO_SIZE_UPLOAD_T); }

std::string HttpTransfer::Explain(CURLcode code) const {
  const std::string_view detail = error_.data();
  // A proxy's address may hold a password.
  return detail.empty() || detail.find('@') != detail.npos ? curl_easy_strerror(code)
                                                           : error_.data();
}

}  // namespace pqfeed
