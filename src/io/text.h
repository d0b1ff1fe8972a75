#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pqfeed {

/// Empty parts are left out.
inline std::vector<std::string_view> PartsOf(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find(separator, at), text.size());
    if (end > at) {
      parts.push_back(text.substr(at, end - at));
    }
  }
  return parts;
}

inline std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

inline std::string LowerCase(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return lower;
}

inline bool IsMadeOf(std::string_view text, std::string_view letters) {
  return !text.empty() && text.find_first_not_of(letters) == text.npos;
}

/// Empty unless all of the text is a number.
inline std::optional<uint64_t> ParseWholeNumber(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// The first that is not empty.
inline std::string FirstGiven(std::initializer_list<std::string_view> values) {
  const auto* given = std::ranges::find_if_not(values, &std::string_view::empty);
  return std::string(given != values.end() ? *given : "");
}

/// The value of the first of these environment variables that is set and not empty.
template <typename... Names>
std::string Variable(Names... names) {
  for (const char* value : {std::getenv(names)...}) {
    if (value != nullptr && *value != '\0') {
      return value;
    }
  }
  return "";
}

inline bool SaysYes(std::string_view setting) {
  const std::string lower = LowerCase(setting);
  return lower == "1" || lower == "true" || lower == "yes" || lower == "on";
}

}  // namespace pqfeed
