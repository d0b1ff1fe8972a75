#include "io/address.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "io/text.h"

namespace pqfeed {

namespace {

/// Of AWS, Google, CloudFront and Azure, in lower case.
bool IsSignaturePart(std::string_view name) {
  constexpr std::array<std::string_view, 23> kNames = {"signature",
                                                       "expires",
                                                       "policy",
                                                       "key-pair-id",
                                                       "awsaccesskeyid",
                                                       "googleaccessid",
                                                       "sig",
                                                       "se",
                                                       "st",
                                                       "sp",
                                                       "sv",
                                                       "sr",
                                                       "spr",
                                                       "sip",
                                                       "si",
                                                       "ss",
                                                       "srt",
                                                       "skoid",
                                                       "sktid",
                                                       "skt",
                                                       "ske",
                                                       "sks",
                                                       "skv"};
  return name.starts_with("x-amz-") || name.starts_with("x-goog-") ||
         std::ranges::count(kNames, name) > 0;
}

std::vector<std::string_view> QueryParts(std::string_view url) {
  url = url.substr(0, url.find('#'));
  return PartsOf(url.substr(std::min(url.find('?'), url.size() - 1) + 1), '&');
}

std::string EncodeAllBut(std::string_view text, std::string_view kept) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if ((byte < 128 && std::isalnum(byte) != 0) || kept.find(letter) != kept.npos) {
      encoded += letter;
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

}  // namespace

std::string_view SchemeOf(std::string_view path) {
  const size_t end = path.find("://");
  return end != path.npos && end + 1 == path.find('/') ? path.substr(0, end) : "";
}

bool IsRemoteAddress(std::string_view path) { return !SchemeOf(path).empty(); }

std::string_view StoreNameOf(std::string_view path) {
  const std::string_view scheme = SchemeOf(path);
  if (scheme == "abfs" || scheme == "abfss" || scheme == "azure") {
    return "az";
  }
  return scheme == "http" ? "https" : scheme == "gcs" ? "gs" : scheme;
}

size_t RootLength(std::string_view path) {
  const std::string_view scheme = SchemeOf(path);
  if (scheme.empty()) {
    return 1;
  }
  size_t end = scheme.size() + 3;
  const auto pass_name = [&] { end = std::min(path.find('/', end), path.size() - 1) + 1; };
  pass_name();
  if (scheme == "hf") {
    pass_name();
    const std::string_view rest = path.substr(end);
    const std::string_view revision = rest.substr(std::min(rest.find_first_of("@/"), rest.size()));
    pass_name();
    if (revision.starts_with("@refs/pr/") || revision.starts_with("@refs/convert/")) {
      pass_name();
      pass_name();
    }
  }
  return end;
}

std::string PublicAddress(std::string_view path) {
  const std::string name = LowerCase(StoreNameOf(path));
  const bool is_web = name == "https" || name == "http";
  // Elsewhere a question mark is a wildcard.
  if (!is_web && (name.empty() || QueryValue(path, "sig").empty())) {
    return std::string(path);
  }
  const size_t host = path.find("://") + 3;
  const std::string_view authority = path.substr(host, path.find_first_of("/?#", host) - host);
  size_t login = authority.rfind('@');
  // What is no port begins a password whose slash or question mark was not encoded.
  if (const size_t colon = authority.find_last_of(":]");
      login == path.npos && colon != path.npos &&
      authority.find_first_not_of("0123456789", colon + 1) != path.npos) {
    login = path.substr(host).find('@');
  }
  const std::string_view rest = path.substr(is_web && login != path.npos ? host + login + 1 : host);
  return std::string(path.substr(0, host)).append(rest.substr(0, rest.find_first_of("?#")));
}

std::string NamingQuery(std::string_view url) {
  std::string naming;
  for (const std::string_view part : QueryParts(url)) {
    if (!IsSignaturePart(LowerCase(part.substr(0, part.find('='))))) {
      naming.append(part) += '&';
    }
  }
  return naming;
}

std::string_view QueryValue(std::string_view url, std::string_view name) {
  for (const std::string_view part : QueryParts(url)) {
    if (part.starts_with(name) && part.substr(name.size()).starts_with('=')) {
      return part.substr(name.size() + 1);
    }
  }
  return "";
}

std::string PercentEncode(std::string_view text) { return EncodeAllBut(text, "-._~"); }

std::string PercentEncodePath(std::string_view text) { return EncodeAllBut(text, "-._~/"); }

std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

}  // namespace pqfeed
