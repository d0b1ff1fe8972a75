#include "workload/yaml_file.h"

#include <set>
#include <vector>

#include "base/fail.h"

namespace pqfeed {
namespace {

// Aliases can make a small file endless.
constexpr size_t kMostKeys = 10'000;
constexpr size_t kMostDepth = 16;

/// Mends what editors and web pages leave in UTF-8: bare CRs and no-break spaces.
std::string Tidy(const std::string& text) {
  if (text.find('\0') != std::string::npos) {
    return text;  // UTF-16 or UTF-32, which the parser converts
  }
  std::string tidy;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\xC2\xA0") == 0) {
      tidy += ' ';
      ++i;
    } else if (text.compare(i, 2, "\r\n") != 0) {
      tidy += text[i] == '\r' ? '\n' : text[i];
    }
  }
  return tidy;
}

}  // namespace

YAML::Node YamlFile::Parse(const std::string& text) const {
  std::vector<YAML::Node> documents;
  try {
    for (const YAML::Node& document : YAML::LoadAll(Tidy(text))) {
      if (!document.IsNull()) {
        documents.push_back(document);
      }
    }
  } catch (const YAML::Exception& error) {
    Fail(ErrorKind::kUsage, path_, ":", error.mark.line + 1, ": not valid YAML: ", error.msg,
         text.find("\n\t") == std::string::npos ? "" : "; indent with spaces, not tabs");
  }
  if (documents.size() != 1) {
    Fail(ErrorKind::kUsage, path_, ": expected one YAML document, but found ", documents.size());
  }
  return documents.front();
}

std::string YamlFile::Place(const YAML::Node& node) const {
  return path_.empty() ? "" : Cat(path_, ":", node.Mark().line + 1, ": ");
}

void YamlFile::Refuse(const std::string& key, const YAML::Node& node,
                      const std::string& cause) const {
  Fail(ErrorKind::kUsage, Place(node), key, key.empty() ? "" : ": ", cause);
}

void YamlFile::ForEachEntry(const std::string& key, const YAML::Node& map, const Visit& visit) {
  if (!map.IsMap()) {
    Refuse(key, map, "expected keys and values");
  }
  keys_ += map.size() + 1;
  if (++depth_ > kMostDepth || keys_ > kMostKeys) {
    Refuse("", map, Cat("more than ", kMostDepth, " levels or ", kMostKeys, " keys"));
  }
  if (const YAML::Node merged = map["<<"]; merged && merged.IsSequence()) {
    for (size_t i = merged.size(); i-- > 0;) {
      ForEachEntry(key, merged[i], visit);
    }
  } else if (merged) {
    ForEachEntry(key, merged, visit);
  }
  std::set<std::string> seen;
  for (const auto& entry : map) {
    const std::string& name = entry.first.Scalar();
    if (!seen.insert(name).second) {
      Refuse(key, entry.first, Cat(name, " is given twice"));
    }
    if (name != "<<") {
      visit(entry.first, entry.second);
    }
  }
  --depth_;
}

void YamlFile::WithScalar(const std::string& key, const YAML::Node& node,
                          const std::function<void(const std::string&)>& use) const {
  if (!node.IsScalar()) {
    Refuse(key, node, "expected a single value");
  }
  if (!path_.empty() && node.Scalar().find("${") != std::string::npos) {
    Refuse(key, node, "${...} is not expanded; write the value out");
  }
  try {
    use(node.Scalar());
  } catch (const Error& error) {
    Refuse(key, node, error.what());
  }
}

}  // namespace pqfeed
