#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

/// An empty optional is null.
template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& to, const std::optional<Value>& from) {
    to = from ? json(*from) : json();
  }
  static void from_json(const json& from, std::optional<Value>& to) {
    to = from.is_null() ? std::nullopt : std::optional(from.get<Value>());
  }
};

namespace pqfeed {

using Json = nlohmann::json;

/// The `format_version` of the results of run, verify and microbench.
constexpr int kResultFormatVersion = 1;

inline std::optional<double> NumberOf(const Json& value) {
  return value.get<std::optional<double>>();
}

/// Indented, with a final newline. Bytes that are not UTF-8 become U+FFFD.
std::string DumpJson(const Json& value);
/// The same for an object, with a line for each of its keys and no other white space.
std::string DumpCompactJson(const Json& object);
/// Throws kCorrupt, with `source` in the message.
Json ParseJson(const std::string& text, const std::string& source);

/// Also throws for a file of over 1 GiB, or nested more than 32 deep.
Json ReadJsonFile(const std::string& path);

/// A compact form for other processes of the job, which keeps any bytes as they are.
std::string Pack(const Json& value);
Json Unpack(const std::string& bytes);

}  // namespace pqfeed
