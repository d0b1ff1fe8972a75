#include "io/stores/crypto.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "io/http/fork_guard.h"

namespace pqfeed {

namespace {

const unsigned char* Octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* RoomIn(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

std::string Base64(std::string_view bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(RoomIn(text), Octets(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::string UrlBase64(std::string_view bytes) {
  std::string text = Base64(bytes);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

std::optional<std::string> FromBase64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(RoomIn(bytes), Octets(text), static_cast<int>(text.size()));
  const auto padding = static_cast<int>(text.size() - (text.find_last_not_of('=') + 1));
  return size < padding ? std::nullopt : std::optional(bytes.substr(0, size - padding));
}

std::string Sha1Hex(std::string_view bytes) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  const ForkGuard guard;
  std::string digest(20, '\0');
  EVP_Digest(bytes.data(), bytes.size(), RoomIn(digest), nullptr, EVP_sha1(), nullptr);
  std::string hex;
  for (const char each : digest) {
    const auto byte = static_cast<unsigned char>(each);
    hex += {kHexDigits[byte >> 4], kHexDigits[byte & 15]};
  }
  return hex;
}

std::string HmacSha256(std::string_view key, std::string_view bytes) {
  const ForkGuard guard;
  std::string digest(32, '\0');
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Octets(bytes), bytes.size(),
       RoomIn(digest), nullptr);
  return digest;
}

std::string SignWithSha256(const std::string& pem, std::string_view bytes) {
  const ForkGuard guard;
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return 0; };  // else it asks the terminal
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(source.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  if (!key || !context ||
      EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1) {
    return "";
  }
  size_t size = EVP_PKEY_get_size(key.get());
  std::string signature(size, '\0');
  const int done =
      EVP_DigestSign(context.get(), RoomIn(signature), &size, Octets(bytes), bytes.size());
  return signature.substr(0, done == 1 ? size : 0);
}

}  // namespace pqfeed
