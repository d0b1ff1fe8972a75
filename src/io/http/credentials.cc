#include "io/http/credentials.h"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <exception>
#include <mutex>
#include <thread>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/fail.h"
#include "io/http/response.h"

namespace pqfeed {

namespace {

constexpr uint64_t kSecondNs = 1'000'000'000;
/// Renewal is this long before the expiry, and this often where there is none.
constexpr uint64_t kRenewalNs = 300 * kSecondNs;
/// While the old credential still works.
constexpr uint64_t kAfterFailureNs = 10 * kSecondNs;
/// Long enough for all the requests that wait to learn of it.
constexpr uint64_t kErrorLifeNs = kSecondNs / 2;

}  // namespace

uint64_t SecondsSince1970() { return static_cast<uint64_t>(std::time(nullptr)); }

Credential NoCredential(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const HttpRefusal& refusal) {
    return {.doubt = refusal.failure() >= Failure::kUnreachable ? refusal.what() : ""};
  } catch (const Error&) {
    return {};
  }
}

struct Credentials::State : std::enable_shared_from_this<State> {
  /// With the mutex held.
  void BeginRenewal() {
    if (!renewing) {
      // Not joined, since a credential process may take any time.
      std::thread([self = shared_from_this(), old = current] {
        self->Renew(old ? *old : Credential());
      }).detach();
      renewing = true;
      began_at = NowNanoseconds();
    }
  }

  void Renew(const Credential& old) {
    Credential found;
    std::exception_ptr failure;
    try {
      const CancelScope scope(&dropped);
      found = fetch(old);
      if (found.empty() && !old.empty()) {
        throw HttpRefusal("the source of the credentials no longer gives any", {Failure::kOutage});
      }
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex);
    const uint64_t now = NowNanoseconds();
    renewing = false;
    error = failure;
    if (failure) {
      failed_at = now;
      renew_at = now + kAfterFailureNs;
      return;
    }
    const uint64_t today = SecondsSince1970();
    const uint64_t left = std::clamp(found.expiry, today + 1, today + 1'000'000'000) - today;
    expire_at = now + left * kSecondNs;
    renew_at = found.empty() ? UINT64_MAX
               : found.expiry == UINT64_MAX
                   ? now + kRenewalNs
                   : expire_at - std::min(kRenewalNs, left * kSecondNs / 2);
    current = std::make_shared<Credential>(std::move(found));
  }

  Fetch fetch;
  uint64_t timeout_ns = 0;
  std::atomic<bool> dropped = false;
  /// Guards the rest. Times are on the monotonic clock.
  std::mutex mutex;
  std::shared_ptr<const Credential> current;
  bool renewing = false;
  uint64_t began_at = 0;
  uint64_t renew_at = UINT64_MAX;
  uint64_t expire_at = UINT64_MAX;
  std::exception_ptr error;
  uint64_t failed_at = 0;
};

Credentials::Credentials(Credential fixed) : state_(std::make_shared<State>()) {
  state_->current = std::make_shared<Credential>(std::move(fixed));
}

Credentials::Credentials(Fetch fetch, uint64_t timeout_ns, Credential known)
    : Credentials(std::move(known)) {
  state_->fetch = std::move(fetch);
  state_->timeout_ns = timeout_ns;
  state_->expire_at = state_->current->empty() ? 0 : UINT64_MAX;
}

Credentials::~Credentials() { state_->dropped = true; }

std::shared_ptr<const Credential> Credentials::Get() {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  const uint64_t now = NowNanoseconds();
  if (now < state.expire_at) {
    if (now >= state.renew_at) {
      state.BeginRenewal();
    }
    return state.current;
  }
  if (state.error && now - state.failed_at < kErrorLifeNs) {
    std::rethrow_exception(state.error);
  }
  state.BeginRenewal();
  if (now > state.began_at && now - state.began_at > state.timeout_ns) {
    throw HttpRefusal("the search for credentials has given no answer within the timeout",
                      {Failure::kUnreachable});
  }
  return nullptr;
}

bool Credentials::Refused(const Credential& credential) {
  const std::lock_guard lock(state_->mutex);
  if (state_->fetch && credential.SameAs(*state_->current)) {
    state_->expire_at = 0;
  }
  return state_->fetch != nullptr;
}

}  // namespace pqfeed
