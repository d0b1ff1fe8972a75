#include "report/escape.h"

#include <fmt/format.h>

#include <cctype>
#include <regex>

#include "common/json.h"

namespace pqfeed {
namespace {

bool IsAlphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

/// Whether the character at `i` could start or end some Markdown construct.
bool IsMarkup(std::string_view text, size_t i) {
  const char c = text[i];
  if (c == '_') {
    return i == 0 || i + 1 == text.size() || !IsAlphanumeric(text[i - 1]) ||
           !IsAlphanumeric(text[i + 1]);
  }
  if (c == '-' || c == '+' || c == '=') {
    return i == 0;
  }
  if (c == '.' || c == ')') {
    return i > 0 && text.find_first_not_of("0123456789") == i && text.substr(i + 1, 1) == " ";
  }
  return std::string_view("\\`*[]<>|#&~$").find(c) != std::string_view::npos;
}

}  // namespace

std::string PrintableLine(std::string_view text) {
  // The control characters, and two more that XML bars.
  static const std::regex unprintable("[[:cntrl:]]|\xC2[\x80-\x9F]|\xEF\xBF[\xBE\xBF]");
  return std::regex_replace(Json::parse(DumpJson(text)).get<std::string>(), unprintable, " ");
}

std::string EscapeHtml(std::string_view text) {
  std::string escaped;
  for (const char c : PrintableLine(text)) {
    if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string EscapeMarkdown(std::string_view text) {
  const std::string line = PrintableLine(text);
  std::string escaped;
  for (size_t i = 0; i < line.size(); ++i) {
    if (IsMarkup(line, i)) {
      escaped += '\\';
    }
    escaped += line[i];
  }
  return escaped;
}

std::string EscapeCsv(std::string_view text) {
  std::string field = PrintableLine(text);
  const size_t first = field.find_first_not_of(' ');
  if (first != std::string::npos && field.find_first_of("=+-@") == first) {
    field.insert(0, "'");
  }
  if (field.find_first_of(",\"") == std::string::npos) {
    return field;
  }
  std::string quoted = "\"";
  for (const char c : field) {
    quoted.append(c == '"' ? 2 : 1, c);
  }
  return quoted + '"';
}

std::string EscapeLink(std::string_view path) {
  std::string link;
  for (const char c : path) {
    if (IsAlphanumeric(c) || std::string_view("/.-_").find(c) != std::string_view::npos) {
      link += c;
    } else {
      link += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return link;
}

}  // namespace pqfeed
