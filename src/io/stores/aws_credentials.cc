#include "io/stores/aws_credentials.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>

#include "base/fail.h"
#include "io/local/posix.h"
#include "io/stores/aws_agents.h"
#include "io/stores/aws_profile.h"
#include "io/stores/aws_sign_on.h"
#include "io/stores/documents.h"
#include "io/stores/xml.h"

namespace pqfeed {

namespace {

constexpr int kLongestChainOfRoles = 16;

Credential KeysInVariables() {
  const Credential keys{Variable("AWS_ACCESS_KEY_ID"), Variable("AWS_SECRET_ACCESS_KEY"),
                        Variable("AWS_SESSION_TOKEN")};
  return keys.id.empty() || keys.secret.empty() ? Credential() : keys;
}

uint64_t ExpiryAt(std::string_view time) {
  const uint64_t seconds = ParseTime(time) / 1'000'000'000;
  return seconds == 0 ? UINT64_MAX : seconds;
}

std::string WrittenTo(const Descriptor& file) {
  std::string text(64 << 10, '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
  return text;
}

/// AWS's library would throw away what the program says about its failure.
Credential RunCredentialProcess(std::string command) {
  const Descriptor output(memfd_create("output", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> words = {shell.data(), flag.data(), command.data(), nullptr};
  pid_t child = 0;
  const int code = output && errors ? posix_spawn(&child, shell.c_str(), &actions, nullptr,
                                                  words.data(), environ)
                                    : errno;
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) {
    FailSystem(code, "credential_process", "start");
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    // It may need the network, and so fail in an outage.
    throw HttpRefusal(
        Cat("its credential_process ended with ", WIFEXITED(status) ? "status " : "signal ",
            WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), ": ",
            Excerpt(Trimmed(WrittenTo(errors)))),
        {Failure::kOutage});
  }
  const JsonValue answer = ParseJson(WrittenTo(output));
  Credential keys{TextOf(answer, "AccessKeyId"), TextOf(answer, "SecretAccessKey"),
                  TextOf(answer, "SessionToken"), ExpiryAt(TextOf(answer, "Expiration"))};
  if (keys.id.empty() || keys.secret.empty()) {
    Fail(ErrorKind::kIo,
         "its credential_process printed no JSON with AccessKeyId and SecretAccessKey");
  }
  return keys;
}

/// The sources in the order of the AWS tools. STS is asked with our own client, which follows the
/// endpoint and proxy variables as those tools do.
class AwsChain {
 public:
  AwsChain(ClientSettings settings, std::string region)
      : settings_(std::move(settings)), region_(std::move(region)) {}

  Credential Find() const {
    if (Credential keys = KeysInVariables(); !keys.empty()) {
      return keys;
    }
    if (config_.profile() != "default" && !config_.exists()) {
      Fail(ErrorKind::kUsage, "the AWS profile '", config_.profile(),
           "' is not in the configuration files");
    }
    if (const std::string file = Variable("AWS_WEB_IDENTITY_TOKEN_FILE");
        !file.empty() &&
        (config_.Get("role_arn").empty() || !config_.Get("web_identity_token_file").empty())) {
      return WithWebIdentity(
          file, FirstGiven({Variable("AWS_ROLE_ARN"), config_.Get("role_arn")}),
          FirstGiven({Variable("AWS_ROLE_SESSION_NAME"), config_.Get("role_session_name")}));
    }
    if (Credential keys = Naming(Cat("the AWS profile '", config_.profile(), "': "), "",
                                 [&] { return OfProfile(config_, 0); });
        !keys.empty()) {
      return keys;
    }
    if (!Variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
             .empty()) {
      return OfAgent(AwsAgent::kContainer, config_);
    }
    try {
      return OfAgent(AwsAgent::kInstance, config_);
    } catch (const Error&) {
      return NoCredential(std::current_exception());
    }
  }

 private:
  /// Puts words around what `find` fails with.
  static Credential Naming(const std::string& before, const std::string& after,
                           const std::function<Credential()>& find) {
    try {
      return find();
    } catch (const HttpRefusal& refusal) {
      throw HttpRefusal(Cat(before, refusal.what(), after),
                        {.failure = refusal.failure(), .kind = refusal.kind()});
    } catch (const Error& error) {
      Fail(error.kind(), before, error.what(), after);
    }
  }

  Credential OfAgent(AwsAgent agent, const AwsConfig& profile) const {
    if (agent == AwsAgent::kInstance &&
        LowerCase(FirstGiven({Variable("AWS_EC2_METADATA_DISABLED"), "false"})) != "false") {
      Fail(ErrorKind::kIo, "AWS_EC2_METADATA_DISABLED rules out the instance's role");
    }
    return AskAwsAgent(agent, profile.profile(), settings_.http.ca_file);
  }

  /// Empty if it names no source.
  Credential OfProfile(const AwsConfig& profile, int depth) const {
    Credential keys{profile.Get("aws_access_key_id"), profile.Get("aws_secret_access_key"),
                    profile.Get("aws_session_token")};
    // The source of a role may be the role's own profile.
    if (!profile.Get("role_arn").empty() && (depth == 0 || keys.empty())) {
      return OfRole(profile, depth);
    }
    if (!profile.Get("sso_role_name").empty() || !profile.Get("sso_account_id").empty()) {
      return Naming("", Cat("; to sign on, run `aws sso login --profile ", profile.profile(), "`"),
                    [&] { return SignOnToAws(profile, settings_); });
    }
    if (keys.id.empty() != keys.secret.empty()) {
      Fail(ErrorKind::kUsage, "it has only one of aws_access_key_id and aws_secret_access_key");
    }
    if (!keys.id.empty()) {
      return keys;
    }
    if (!profile.Get("login_session").empty()) {
      return OfAgent(AwsAgent::kConsoleLogin, profile);
    }
    const std::string command = profile.Get("credential_process");
    return command.empty() ? Credential() : RunCredentialProcess(command);
  }

  Credential OfRole(const AwsConfig& profile, int depth) const {
    if (const std::string file = profile.Get("web_identity_token_file"); !file.empty()) {
      return WithWebIdentity(file, profile.Get("role_arn"), profile.Get("role_session_name"));
    }
    if (!profile.Get("mfa_serial").empty()) {
      Fail(ErrorKind::kUsage,
           "its role needs an MFA code, which pqfeed cannot ask for; use `aws configure "
           "export-credentials`");
    }
    const std::string source = LowerCase(profile.Get("credential_source"));
    const std::string other = profile.Get("source_profile");
    const Credential keys =
        source == "environment"           ? KeysInVariables()
        : source == "ecscontainer"        ? OfAgent(AwsAgent::kContainer, profile)
        : source == "ec2instancemetadata" ? OfAgent(AwsAgent::kInstance, profile)
        : depth < kLongestChainOfRoles    ? OfProfile(profile.WithProfile(other), depth + 1)
                                          : Credential();
    if (keys.empty()) {
      Fail(ErrorKind::kUsage, "no source_profile or credential_source gives keys for the role ",
           profile.Get("role_arn"));
    }
    return AskSts("AssumeRole", profile.Get("role_arn"), profile.Get("role_session_name"), keys,
                  {{"ExternalId", profile.Get("external_id")},
                   {"DurationSeconds", profile.Get("duration_seconds")}});
  }

  Credential WithWebIdentity(const std::string& file, const std::string& role,
                             const std::string& session) const {
    if (role.empty()) {
      Fail(ErrorKind::kUsage, "a web identity token needs a role; set AWS_ROLE_ARN");
    }
    return AskSts("AssumeRoleWithWebIdentity", role, session, {},
                  {{"WebIdentityToken", RequireSettingsFile(file, "the web identity token")}});
  }

  Credential AskSts(const std::string& action, const std::string& role, const std::string& session,
                    const Credential& signer, HttpHeaders fields) const {
    fields.insert(fields.begin(),
                  {{"Action", action},
                   {"Version", "2011-06-15"},
                   {"RoleArn", role},
                   {"RoleSessionName", FirstGiven({session, Cat("pqfeed-", SecondsSince1970())})}});
    const std::string region = config_.Region(region_);
    const pugi::xml_document answer = ParseXml(
        AskSource(settings_,
                  {.url = FirstGiven({config_.Endpoint("sts"), AwsUrl("sts", region)}) + "/",
                   .proof = AwsProof(signer, region, "sts")},
                  FormOf(fields), Cat("assume the role ", role, " (", action, ")")));
    const pugi::xml_node keys =
        answer.document_element().child(Cat(action, "Result").c_str()).child("Credentials");
    const auto field = [&](const char* name) {
      return std::string(Trimmed(keys.child_value(name)));
    };
    if (field("AccessKeyId").empty()) {
      Fail(ErrorKind::kIo, "the answer to ", action,
           " has no keys; AWS_ENDPOINT_URL_STS says where to ask");
    }
    return {field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken"),
            ExpiryAt(field("Expiration"))};
  }

  const AwsConfig config_;
  const ClientSettings settings_;
  const std::string region_;
};

}  // namespace

std::unique_ptr<Credentials> AwsCredentials(const S3Options& options,
                                            const ClientSettings& settings) {
  if (options.access_key_id.empty() != options.secret_access_key.empty()) {
    Fail(ErrorKind::kUsage, "give both access_key_id and secret_access_key for S3, or neither");
  }
  const Credential found = KeysInVariables();
  const bool given = !options.access_key_id.empty();
  if (!given && !options.session_token.empty()) {
    Fail(ErrorKind::kUsage, "an S3 session_token needs its access_key_id and secret_access_key");
  }
  if (given) {
    // DLIO copies the two keys from the variables into its options, and leaves the token behind.
    const bool copied = options.session_token.empty() && found.id == options.access_key_id;
    return std::make_unique<Credentials>(Credential{options.access_key_id,
                                                    options.secret_access_key,
                                                    copied ? found.token : options.session_token});
  }
  return std::make_unique<Credentials>(
      [settings, region = options.region](const Credential&) {
        return AwsChain(settings, region).Find();
      },
      settings.timeout_ns, found);
}

HttpRequest::Proof AwsProof(const Credential& keys, std::string region, std::string service) {
  HttpRequest::Proof proof{{}, std::move(region), std::move(service), keys.id, keys.secret};
  if (!keys.token.empty()) {
    proof.headers.emplace_back("x-amz-security-token", keys.token);
  }
  return proof;
}

}  // namespace pqfeed
