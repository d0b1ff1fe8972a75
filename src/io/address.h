#pragma once

#include <string>
#include <string_view>

namespace pqfeed {

// The addresses of remote stores, as text.

/// Whether it begins with a scheme, known or not.
bool IsRemoteAddress(std::string_view path);
/// Empty for a local path.
std::string_view SchemeOf(std::string_view path);
inline bool IsS3Address(std::string_view path) { return SchemeOf(path) == "s3"; }
inline bool IsWebAddress(std::string_view path) {
  return SchemeOf(path) == "https" || SchemeOf(path) == "http";
}

/// Which store serves it: "s3", "gs", "az", "hf", "https", another scheme, or empty for files.
std::string_view StoreNameOf(std::string_view path);

/// The length of the part above which there are no folders, with its slash: a bucket, a host, a
/// repository, or the file system's root.
size_t RootLength(std::string_view path);

/// Without a login or a signed query, and so fit for messages and results. Other paths stay.
std::string PublicAddress(std::string_view path);

/// The parts of a web address's query that may say which file is meant: all but those of the
/// usual signatures. It may still hold secrets.
std::string NamingQuery(std::string_view url);

/// For the value of a query parameter, or one name in a path.
std::string PercentEncode(std::string_view text);
/// The same, but slashes stay.
std::string PercentEncodePath(std::string_view text);
std::string PercentDecode(std::string_view text);
/// Still encoded. Empty if there is none.
std::string_view QueryValue(std::string_view url, std::string_view name);

}  // namespace pqfeed
