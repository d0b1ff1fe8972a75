#include "common/outputs.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "common/files.h"

namespace pqfeed {

bool Outputs::IsInput(const std::string& path) const {
  std::error_code error;
  return std::ranges::any_of(inputs, [&](const std::string& input) {
    return std::filesystem::equivalent(path, input, error);
  });
}

void Outputs::Check(const std::string& path) const {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (is_directory(status)) {
    Fail(ErrorKind::kUsage, path, " is a folder, where a file is to be written");
  }
  if (is_other(status)) {
    return;  // a pipe or a device loses nothing
  }
  if (IsInput(path)) {
    Fail(ErrorKind::kUsage, path, " is an input, and is never replaced; choose another name");
  }
  if (!force && exists(std::filesystem::symlink_status(path, error)) &&
      !own_.contains(std::filesystem::weakly_canonical(path, error))) {
    Fail(ErrorKind::kUsage, path, " would be lost; write elsewhere, or replace it with --force");
  }
}

void Outputs::Adopt(const Files& files) {
  for (const auto& [path, content] : files) {
    if (std::error_code error; std::filesystem::file_size(path, error) == content.size() &&
                               ReadSmallFile(path, content.size()) == content) {
      Adopt(path);
    }
  }
}

void Outputs::Adopt(const std::string& path) {
  own_.insert(std::filesystem::weakly_canonical(path));
}

void Outputs::Write(const Files& files) {
  Adopt(files);
  for (const auto& [path, content] : files) {
    Check(path);
  }
  for (const auto& [path, content] : files) {
    AtomicFile file(path);
    file.Append(content);
    file.Commit();
    Adopt(path);
  }
}

}  // namespace pqfeed
