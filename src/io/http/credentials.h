#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>

namespace pqfeed {

/// Keys, a token or a signed address. An empty one means that requests go unsigned.
struct Credential {
  bool empty() const { return id.empty() && token.empty(); }
  bool SameAs(const Credential& other) const {
    return id == other.id && secret == other.secret && token == other.token;
  }

  std::string id;
  std::string secret;
  std::string token;
  /// In seconds since 1970.
  uint64_t expiry = UINT64_MAX;
  /// Why an empty one may be so only for now: what a service that may have one failed with.
  std::string doubt;
};

uint64_t SecondsSince1970();

/// What is left when a machine's metadata service gives nothing. The machine may have no such
/// service, and the data may be public.
Credential NoCredential(const std::exception_ptr& failure);

/// A credential that is fetched when first needed, and again before it expires. Thread-safe. It
/// never blocks: each fetch runs on a thread of its own, which is cancelled when this is dropped.
class Credentials {
 public:
  /// Is given the credential to replace, which may be empty. It may outlive its Credentials.
  using Fetch = std::function<Credential(const Credential& old)>;

  /// One that is never replaced.
  explicit Credentials(Credential fixed);
  /// A fetch that has kept requests waiting for `timeout_ns` has failed. `known` serves until it is
  /// refused.
  Credentials(Fetch fetch, uint64_t timeout_ns, Credential known = {});
  ~Credentials();
  Credentials(const Credentials&) = delete;
  Credentials& operator=(const Credentials&) = delete;

  /// Null while there is none that could work and one is being fetched: call again soon. Throws
  /// what the fetch has just failed with.
  std::shared_ptr<const Credential> Get();
  /// A server has refused this. Returns whether Get may now give another.
  bool Refused(const Credential& credential);

 private:
  struct State;
  const std::shared_ptr<State> state_;
};

}  // namespace pqfeed
