#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <string>

#include "base/units.h"

namespace pqfeed {

constexpr uint64_t kMostYamlBytes = kMiB;

/// YAML as people save it. Faults throw kUsage, naming the file, the line and the key.
class YamlFile {
 public:
  using Visit = std::function<void(const YAML::Node& name, const YAML::Node& value)>;

  /// `path` is empty for text from the command line.
  explicit YamlFile(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  /// The one document in `text`.
  YAML::Node Parse(const std::string& text) const;
  /// "plan.yaml:3: ".
  std::string Place(const YAML::Node& node) const;
  [[noreturn]] void Refuse(const std::string& key, const YAML::Node& node,
                           const std::string& cause) const;
  /// Visits what "<<" merges in first, so that the map's own entries win.
  void ForEachEntry(const std::string& key, const YAML::Node& map, const Visit& visit);
  /// Adds the place to whatever `use` throws.
  void WithScalar(const std::string& key, const YAML::Node& node,
                  const std::function<void(const std::string&)>& use) const;

 private:
  std::string path_;
  size_t depth_ = 0;
  size_t keys_ = 0;
};

}  // namespace pqfeed
