#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pqfeed {

std::vector<std::string> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& pieces, std::string_view separator);
std::string_view Trim(std::string_view text);
std::string Lower(std::string_view text);
/// With control characters written as escapes, so that it is one line and safe on a terminal.
std::string OneLine(std::string_view text);

/// The word as a POSIX shell needs it; unchanged where that is safe.
std::string ShellQuote(std::string_view word);
std::string ShellCommand(const std::vector<std::string>& words);
/// Splits at white space, with a shell's quotes, backslashes, # and ~. Variables and globs stay as
/// they are. Throws kUsage for a quote that is not closed.
std::vector<std::string> ShellWords(std::string_view text);
/// With a leading ~ or ~user as that home folder.
std::string ExpandHome(const std::string& path);

/// For exec, with a null at the end.
std::vector<char*> Pointers(std::vector<std::string>& words);

/// Both take "1_000", "+4" and "1e3", and throw kUsage outside [least, most].
uint64_t ParseCount(std::string_view text, uint64_t least, uint64_t most);
double ParseNumber(std::string_view text, double least, double most);

/// The candidate with the fewest edits from `name`.
std::string Nearest(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace pqfeed
