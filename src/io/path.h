#pragma once

#include <string>
#include <string_view>

namespace pqfeed {

// Paths and addresses as text. Nothing here touches storage.

/// An empty `folder` is the current one.
inline std::string JoinPath(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && path.back() != '/') {
    path += '/';
  }
  return path.append(name);
}

inline std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Up to and with the last slash; empty if there is none.
inline std::string_view FolderOf(std::string_view path) {
  return path.substr(0, path.rfind('/') + 1);
}

/// Both take a folder with a last slash.
inline std::string_view FolderName(std::string_view folder) {
  return BaseName(folder.substr(0, folder.size() - 1));
}
inline std::string_view ParentFolder(std::string_view folder) {
  return FolderOf(folder.substr(0, folder.size() - 1));
}

}  // namespace pqfeed
