// Workloads from YAML files and from KEY=VALUE words.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/units.h"
#include "common/files.h"
#include "common/text.h"
#include "workload/workload.h"
#include "workload/workload_keys.h"
#include "workload/yaml_file.h"

namespace pqfeed {
namespace {

const std::map<std::string, std::string>& BuiltIn() {
  static const std::map<std::string, std::string> workloads = {
#include "built_in_workloads.inc"
  };
  return workloads;
}

/// Sets a workload's members from YAML nodes.
class Applier : YamlFile {
 public:
  /// `file` is empty for an override.
  Applier(Workload& workload, std::string file) : YamlFile(std::move(file)), workload_(workload) {}

  void Apply(const std::string& key, const YAML::Node& node) {
    if (node.IsMap()) {
      RequireValue(key, node, node.size() == 0);
      ForEachEntry(key, node, [&](const YAML::Node& entry, const YAML::Node& value) {
        const std::string& name = entry.Scalar();
        // Hydra saves a run's configuration under this one key.
        const std::string inner =
            key.empty() ? (name == "workload" ? "" : name) : Cat(key, ".", name);
        RequireValue(inner, entry, value.IsNull());
        Apply(inner, value);
      });
      if (key == "train.computation_time" && !path().empty() && !node["mean"] && !node["<<"]) {
        Refuse(key, node, "the mean is missing");
      }
    } else if (!node.IsNull()) {
      ApplyValue(CanonicalKey(key), node);
    }
  }

 private:
  /// An empty value must not pass for DLIO's default, where that is a number or a choice.
  void RequireValue(const std::string& key, const YAML::Node& place, bool empty) const {
    if (const WorkloadKey* known = FindWorkloadKey(CanonicalKey(key)); known != nullptr && empty) {
      try {
        Workload scratch;
        known->set(scratch, "");
      } catch (const Error&) {
        Refuse(key, place, "the value is missing; give one, or remove the key");
      }
    }
  }

  void ApplyValue(const std::string& key, const YAML::Node& node) {
    if (key == kColumnsKey) {
      workload_.columns = ReadColumns(key, node);
    } else if (key == kStorageColumnsKey) {
      workload_.storage_columns = ReadNames(key, node);
    } else if (const WorkloadKey* known = FindWorkloadKey(key)) {
      WithScalar(key, node, [&](const std::string& text) { known->set(workload_, text); });
    } else {
      const std::optional<std::string> warning = WarningFor(key, node.Scalar());
      if (key.empty() || (warning && warning->starts_with("unknown") && IsSection(key))) {
        Refuse(key, node, "expected keys and values");
      }
      if (warning) {
        workload_.warnings.push_back(Place(node) + *warning);
      }
      return;
    }
    if (path().empty()) {
      workload_.overridden.insert(key);
    }
  }

  std::vector<std::string> ReadNames(const std::string& key, const YAML::Node& node) const {
    if (node.IsScalar()) {
      return Split(node.Scalar(), ',');
    }
    std::vector<std::string> names;
    for (const YAML::Node& item : node) {
      WithScalar(key, item, [&names](const std::string& name) { names.push_back(name); });
    }
    return names;
  }

  std::vector<WorkloadColumn> ReadColumns(const std::string& key, const YAML::Node& node) {
    if (!node.IsSequence()) {
      Refuse(key, node, "expected a list of {name, dtype, size}");
    }
    std::vector<WorkloadColumn> columns;
    for (const YAML::Node& item : node) {
      WorkloadColumn column;
      ForEachEntry(key, item, [&](const YAML::Node& field, const YAML::Node& value) {
        const std::string inner = Cat(key, ".", field.Scalar());
        if (value.IsNull()) {
          Refuse(inner, field, "the value is missing; give one, or remove the key");
        }
        WithScalar(inner, value,
                   [&](const std::string& text) { SetField(column, field.Scalar(), text, value); });
      });
      if (column.name.empty()) {
        Refuse(key, item, "a column has no name");
      }
      if (std::ranges::count(columns, column.name, &WorkloadColumn::name) != 0) {
        Refuse(key, item, Cat("two columns are named ", column.name));
      }
      columns.push_back(column);
    }
    return columns;
  }

  void SetField(WorkloadColumn& column, const std::string& field, const std::string& text,
                const YAML::Node& node) {
    if (field == "name") {
      column.name = text;
    } else if (field == "dtype") {
      column.dtype = ParseDType(text);
    } else if (field == "size") {
      column.size = ParseCount(text, 1, INT32_MAX);
    } else if (field == "read") {
      column.read = ParseBool(text);
    } else {
      workload_.warnings.push_back(Cat(Place(node), "unknown key ", field, " of a column is ",
                                       "ignored; did you mean ",
                                       Nearest(field, {"name", "dtype", "size", "read"}), "?"));
    }
  }

  Workload& workload_;
};

std::string ReadSource(const std::string& source) {
  if (const auto built_in = BuiltIn().find(source); built_in != BuiltIn().end()) {
    return built_in->second;
  }
  try {
    return ReadSmallFile(source, kMostYamlBytes);
  } catch (const Error& error) {
    Fail(ErrorKind::kUsage, "workload ", error.what(), "; the built-in workloads are ",
         Join(BuiltInWorkloadNames(), ", "));
  }
}

/// Lists and maps are YAML. Anything else is taken as typed, since a key or a path may hold any
/// character.
YAML::Node ParseValue(const std::string& key, std::string text) {
  if (text.starts_with('[') || text.starts_with('{')) {
    try {
      return YAML::Load(text);
    } catch (const YAML::Exception& error) {
      Fail(ErrorKind::kUsage, key, ": not valid YAML: ", error.msg);
    }
  }
  if (text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'')) {
    text = text.substr(1, text.size() - 2);
  }
  return YAML::Node(text);
}

}  // namespace

std::vector<std::string> BuiltInWorkloadNames() {
  std::vector<std::string> names;
  for (const auto& [name, text] : BuiltIn()) {
    names.push_back(name);
  }
  return names;
}

Workload LoadWorkload(const std::string& source) {
  const std::string file = source.empty() ? "flux_b200" : source;
  Workload workload;
  Applier(workload, file).Apply("", YamlFile(file).Parse(ReadSource(file)));
  workload.source = source;
  workload.file_shuffle = workload.file_shuffle && workload.named();
  return workload;
}

bool IsOverride(const std::string& word) {
  const size_t end =
      word.find_first_not_of("+._0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
  std::error_code error;
  // A partitioned table has folders like year=2024.
  return end != 0 && end != std::string::npos && word[end] == '=' &&
         !std::filesystem::exists(Split(word, '/').front(), error);
}

std::string OverrideKey(std::string_view word) {
  constexpr std::string_view kPrefix = "workload.";
  word = word.substr(0, word.find('='));
  word.remove_prefix(std::min(word.size(), word.find_first_not_of('+')));
  return CanonicalKey(std::string(word.substr(word.starts_with(kPrefix) ? kPrefix.size() : 0)));
}

void ApplyOverride(Workload& workload, const std::string& word) {
  const std::string key = OverrideKey(word);
  const size_t equals = word.find('=');
  if (equals == std::string::npos || key.empty()) {
    Fail(ErrorKind::kUsage, "an override is written KEY=VALUE, like reader.batch_size=8");
  }
  if (key == "workload") {
    Fail(ErrorKind::kUsage, "name the workload with -w ", ShellQuote(word.substr(equals + 1)));
  }
  Applier(workload, "").Apply(key, ParseValue(key, word.substr(equals + 1)));
}

}  // namespace pqfeed
