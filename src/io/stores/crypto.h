#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pqfeed {

std::string Base64(std::string_view bytes);
/// The form for URLs, without padding.
std::string UrlBase64(std::string_view bytes);
std::optional<std::string> FromBase64(std::string_view text);

/// In lower-case hexadecimal.
std::string Sha1Hex(std::string_view bytes);
std::string HmacSha256(std::string_view key, std::string_view bytes);
/// Empty if `pem` is no private key.
std::string SignWithSha256(const std::string& pem, std::string_view bytes);

}  // namespace pqfeed
