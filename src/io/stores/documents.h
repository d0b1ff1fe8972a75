#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "io/http/session.h"

namespace pqfeed {

// Small files and answers, as settings and sources of credentials have them.

using JsonValue = nlohmann::json;

/// Null if it is not JSON. A parser's own message would quote secrets.
JsonValue ParseJson(std::string_view text);
/// Null if there is no such member.
const JsonValue& MemberOf(const JsonValue& object, const char* name);
/// A member that is a string or a whole number; else empty.
std::string TextOf(const JsonValue& object, const char* name);

/// Empty if it cannot be read.
std::optional<std::string> ReadSettingsFile(const std::string& path);
/// Without white space around it. Throws, calling the file `what`.
std::string RequireSettingsFile(const std::string& path, std::string_view what);
std::string HomeFolder();

/// "scheme://host[:port][/path]", without any user, password or query that came with it. Throws
/// kUsage, calling it `what`, unless it is http or https.
std::string CleanEndpoint(std::string text, std::string_view usual_scheme, std::string_view what);

/// As the body of a POST, or as a query. Empty values are left out.
std::string FormOf(const HttpHeaders& fields);

/// Asks a source of credentials, with a POST if there is a body, and returns the body of a 2xx
/// answer. `action` completes "cannot" in an error. The thread must hold no ForkGuard.
std::string AskSource(const ClientSettings& settings, HttpRequest request, std::string body,
                      std::string action);

}  // namespace pqfeed
