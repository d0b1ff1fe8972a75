#include "common/text.h"

#include <fmt/format.h>
#include <wordexp.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "base/fail.h"

namespace pqfeed {
namespace {

template <typename Number>
std::optional<Number> ReadWhole(std::string_view text) {
  std::string digits(Trim(text));
  std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  Number number{};
  const auto parsed =
      std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), end, number);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

bool IsPlainInShell(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_-+=.,/:@%").find(letter) != std::string_view::npos;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char letter : text) {
    if (letter == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  return pieces;
}

std::string Join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    text += Cat(i == 0 ? "" : separator, pieces[i]);
  }
  return text;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::string OneLine(std::string_view text) {
  std::string line;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    line += std::iscntrl(code) != 0 ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return line;
}

std::string ShellQuote(std::string_view word) {
  if (!word.empty() && std::ranges::all_of(word, IsPlainInShell)) {
    return std::string(word);
  }
  return Cat("'", Join(Split(word, '\''), "'\\''"), "'");
}

std::string ShellCommand(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), ShellQuote);
  return Join(quoted, " ");
}

std::string ExpandHome(const std::string& path) {
  const std::string prefix = path.substr(0, path.find('/'));
  wordexp_t expanded{};
  if (!prefix.starts_with('~') || !std::ranges::all_of(prefix.substr(1), IsPlainInShell) ||
      wordexp(prefix.c_str(), &expanded, WRDE_NOCMD) != 0) {
    return path;
  }
  const std::string home = expanded.we_wordc == 1 ? expanded.we_wordv[0] : prefix;
  wordfree(&expanded);
  return home + path.substr(prefix.size());
}

std::vector<std::string> ShellWords(std::string_view text) {
  std::vector<std::string> words;
  const auto is_space = [&](size_t i) { return Trim(text.substr(i, 1)).empty(); };
  for (size_t i = 0; i < text.size(); ++i) {
    if (is_space(i) || text.substr(i, 2) == "\\\n") {
      continue;
    }
    if (text[i] == '#') {
      i = std::min(text.size(), text.find('\n', i));
      continue;
    }
    const bool at_home = text[i] == '~';
    std::string word;
    char quote = 0;
    for (; i < text.size() && (quote != 0 || !is_space(i)); ++i) {
      const bool escapes = text[i] == '\\' && i + 1 < text.size() && quote != '\'' &&
                           (quote == 0 || std::strchr("\"\\$`\n", text[i + 1]) != nullptr);
      if (escapes) {
        word.append(text[i + 1] == '\n' ? 0 : 1, text[i + 1]);
        ++i;
      } else if (quote != 0 ? text[i] == quote : text[i] == '"' || text[i] == '\'') {
        quote = quote != 0 ? '\0' : text[i];
      } else {
        word += text[i];
      }
    }
    if (quote != 0) {
      Fail(ErrorKind::kUsage, "a ", std::string(1, quote), " is not closed");
    }
    words.push_back(at_home ? ExpandHome(word) : word);
  }
  return words;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

uint64_t ParseCount(std::string_view text, uint64_t least, uint64_t most) {
  std::optional<uint64_t> count = ReadWhole<uint64_t>(text);
  if (const double number = ReadWhole<double>(text).value_or(-1);
      !count && number >= 0 && number < 0x1p53 && number == std::floor(number)) {
    count = static_cast<uint64_t>(number);
  }
  if (!count || *count < least || *count > most) {
    Fail(ErrorKind::kUsage, "expected a whole number from ", least, " to ", most, ", not '", text,
         "'");
  }
  return *count;
}

double ParseNumber(std::string_view text, double least, double most) {
  const std::optional<double> number = ReadWhole<double>(text);
  if (!number || !(*number >= least && *number <= most)) {
    Fail(ErrorKind::kUsage,
         fmt::format("expected a number from {} to {}, not '{}'", least, most, text));
  }
  return *number;
}

std::string Nearest(std::string_view name, const std::vector<std::string>& candidates) {
  return *std::ranges::min_element(
      candidates, {}, [name](const std::string& other) { return EditDistance(name, other); });
}

}  // namespace pqfeed
