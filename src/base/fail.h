#pragma once

#include <concepts>
#include <exception>
#include <optional>
#include <string>
#include <string_view>

#include "pqfeed/error.h"

namespace pqfeed {

inline void AppendPiece(std::string& text, std::string_view piece) { text += piece; }
template <std::integral Number>
void AppendPiece(std::string& text, Number piece) {
  text += std::to_string(piece);
}

/// Joins strings and integers. The core cannot count on std::format or fmt.
template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  std::string text;
  (AppendPiece(text, pieces), ...);
  return text;
}

template <typename... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(ErrorKind kind, const Pieces&... pieces) {
  throw Error(kind, Cat(pieces...));
}

template <typename... Pieces>
[[noreturn]] void Corrupt(const Pieces&... pieces) {
  Fail(ErrorKind::kCorrupt, pieces...);
}

/// Empty if it is not an Error.
inline std::optional<ErrorKind> KindOf(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return error.kind();
  } catch (...) {
    return std::nullopt;
  }
}

}  // namespace pqfeed
