#include "io/stores/aws_agents.h"

#include <aws/auth/credentials.h>
#include <aws/common/shutdown_types.h>
#include <aws/common/thread.h>
#include <aws/http/proxy.h>
#include <aws/io/channel_bootstrap.h>
#include <aws/io/event_loop.h>
#include <aws/io/host_resolver.h>
#include <aws/io/tls_channel_handler.h>

#include <future>
#include <mutex>

#include "base/fail.h"
#include "io/http/fork_guard.h"
#include "io/http/response.h"

namespace pqfeed {

namespace {

struct AgentAnswer {
  Credential keys;
  int error = 0;
};

std::string Text(aws_byte_cursor cursor) {
  return {reinterpret_cast<const char*>(cursor.ptr), cursor.len};
}

/// Takes the provider, which may be null.
AgentAnswer Ask(aws_credentials_provider* provider) {
  const std::unique_ptr<aws_credentials_provider, decltype(&aws_credentials_provider_release)>
      owned(provider, aws_credentials_provider_release);
  using Promise = std::promise<AgentAnswer>;
  Promise promise;
  auto answer = promise.get_future();
  const auto deliver = [](aws_credentials* found, int error, void* data) {
    Promise taken = std::move(*static_cast<Promise*>(data));  // the asker may return at once
    if (found == nullptr) {
      taken.set_value({.error = error});
      return;
    }
    taken.set_value({{Text(aws_credentials_get_access_key_id(found)),
                      Text(aws_credentials_get_secret_access_key(found)),
                      Text(aws_credentials_get_session_token(found)),
                      aws_credentials_get_expiration_timepoint_seconds(found)}});
  };
  if (!owned || aws_credentials_provider_get_credentials(provider, deliver, &promise) != 0) {
    return {.error = aws_last_error()};
  }
  return answer.get();
}

/// An event loop of the AWS libraries, which lasts only as long as one question. Their
/// threads are process-wide business: Arrow's AWS SDK waits for all of them when it shuts down, and
/// one that has ended but not been joined at a fork crashes the child when it next ends its own.
class AwsThreads {
 public:
  AwsThreads() {
    static std::mutex one_at_a_time;  // the libraries' start is not thread-safe
    const std::lock_guard lock(one_at_a_time);
    aws_auth_library_init(aws_default_allocator());
    auto* ended = new std::promise<void>;
    ended_ = ended->get_future();
    const auto on_end = [](void* data) { delete static_cast<std::promise<void>*>(data); };
    const aws_shutdown_callback_options callback{on_end, ended};
    loops_ = aws_event_loop_group_new_default(aws_default_allocator(), 1, &callback);
  }
  ~AwsThreads() {
    if (loops_ != nullptr) {
      aws_event_loop_group_release(loops_);
      ended_.wait_for(std::chrono::seconds(5));
    }
    aws_thread_set_managed_join_timeout_ns(500'000'000);  // Arrow's threads would never end
    aws_thread_join_all_managed();
    aws_thread_set_managed_join_timeout_ns(0);
  }
  AwsThreads(const AwsThreads&) = delete;
  AwsThreads& operator=(const AwsThreads&) = delete;

  /// Null if it could not start.
  aws_event_loop_group* loops() const { return loops_; }

 private:
  const ForkGuard guard_;
  aws_event_loop_group* loops_ = nullptr;
  std::future<void> ended_;
};

AgentAnswer AskOn(aws_event_loop_group* loops, AwsAgent agent, const std::string& profile,
                  const std::string& ca_file) {
  aws_allocator* allocator = aws_default_allocator();
  const auto own = []<typename Type>(Type* made, void (*release)(Type*)) {
    return std::unique_ptr<Type, void (*)(Type*)>(made, release);
  };
  aws_tls_ctx_options tls_options{};
  aws_tls_ctx_options_init_default_client(&tls_options, allocator);
  if (!ca_file.empty()) {
    aws_tls_ctx_options_override_default_trust_store_from_path(&tls_options, nullptr,
                                                               ca_file.c_str());
  }
  const auto tls = own(aws_tls_client_ctx_new(allocator, &tls_options), aws_tls_ctx_release);
  aws_tls_ctx_options_clean_up(&tls_options);
  if (!tls || loops == nullptr) {
    return {.error = aws_last_error()};
  }
  const aws_host_resolver_default_options resolving{.max_entries = 4, .el_group = loops};
  const auto resolver =
      own(aws_host_resolver_new_default(allocator, &resolving), aws_host_resolver_release);
  const aws_client_bootstrap_options connecting{.event_loop_group = loops,
                                                .host_resolver = resolver.get()};
  const auto bootstrap =
      own(aws_client_bootstrap_new(allocator, &connecting), aws_client_bootstrap_release);
  const proxy_env_var_settings proxy{.env_var_type = AWS_HPEV_ENABLE};

  if (agent == AwsAgent::kContainer) {
    const aws_credentials_provider_ecs_environment_options options{
        .bootstrap = bootstrap.get(), .tls_ctx = tls.get(), .proxy_ev_settings = &proxy};
    return Ask(aws_credentials_provider_new_ecs_from_environment(allocator, &options));
  }
  if (agent == AwsAgent::kInstance) {
    const aws_credentials_provider_imds_options options{.bootstrap = bootstrap.get(),
                                                        .proxy_ev_settings = &proxy};
    return Ask(aws_credentials_provider_new_imds(allocator, &options));
  }
  const aws_credentials_provider_login_options options{
      .profile_name_override = aws_byte_cursor_from_c_str(profile.c_str()),
      .bootstrap = bootstrap.get(),
      .tls_ctx = tls.get(),
      .proxy_ev_settings = &proxy};
  return Ask(aws_credentials_provider_new_login(allocator, &options));
}

}  // namespace

Credential AskAwsAgent(AwsAgent agent, const std::string& profile, const std::string& ca_file) {
  const AwsThreads threads;
  AgentAnswer answer = AskOn(threads.loops(), agent, profile, ca_file);
  if (answer.keys.empty()) {
    throw HttpRefusal(Cat(agent == AwsAgent::kContainer  ? "the container's agent"
                          : agent == AwsAgent::kInstance ? "the instance's metadata service"
                                                         : "the session of `aws login`",
                          " gave no keys: ", aws_error_str(answer.error)),
                      {agent == AwsAgent::kConsoleLogin ? Failure::kFinal : Failure::kOutage});
  }
  return std::move(answer.keys);
}

}  // namespace pqfeed
