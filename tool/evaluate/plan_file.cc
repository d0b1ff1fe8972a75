#include "evaluate/plan_file.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "common/files.h"
#include "common/text.h"
#include "workload/yaml_file.h"

namespace pqfeed {
namespace {

constexpr uint64_t kMostProjected = 1'000'000;

class PlanReader : YamlFile {
 public:
  using YamlFile::YamlFile;

  PlanFile Read() && {
    Entries root = EntriesOf(Parse(ReadSmallFile(path(), kMostYamlBytes)),
                             {"evaluations", "title", "notes", "projection"});
    plan_.header.title = Text("title", root["title"]);
    for (const YAML::Node& note : ItemsOf(root["notes"])) {
      plan_.header.notes.push_back(Text("notes", note));
    }
    if (!root["projection"].IsNull()) {
      ReadProjection(root["projection"]);
    }
    if (!root["evaluations"].IsSequence() || root["evaluations"].size() == 0) {
      Refuse("evaluations", root["evaluations"], "expected a list of evaluations");
    }
    for (const YAML::Node& part : root["evaluations"]) {
      ReadPart(part);
    }
    return std::move(plan_);
  }

 private:
  using Entries = std::map<std::string, YAML::Node>;

  /// The first of `known` must be there. Those that are left out are null.
  Entries EntriesOf(const YAML::Node& map, const std::vector<std::string>& known,
                    bool required = true) {
    Entries entries;
    ForEachEntry("", map, [&](const YAML::Node& name, const YAML::Node& value) {
      entries[name.Scalar()].reset(value);
      if (std::ranges::count(known, name.Scalar()) == 0) {
        plan_.warnings.push_back(Cat(Place(name), "unknown key ", name.Scalar(),
                                     " is ignored; did you mean ", Nearest(name.Scalar(), known),
                                     "?"));
      }
    });
    if (required && !entries.contains(known.front())) {
      Refuse("", map, Cat("'", known.front(), "' is missing"));
    }
    return entries;
  }

  /// One value will do for a list of one.
  static std::vector<YAML::Node> ItemsOf(const YAML::Node& node) {
    return node.IsSequence() ? node.as<std::vector<YAML::Node>>()
                             : std::vector(node.IsNull() ? 0 : 1, node);
  }

  std::string Text(const std::string& key, const YAML::Node& node) const {
    if (!node.IsNull() && !node.IsScalar()) {
      Refuse(key, node, "expected text");
    }
    return std::string(Trim(node.Scalar()));
  }

  void ReadProjection(const YAML::Node& map) {
    Projection& scale = plan_.header.projection;
    for (const auto& [key, node] :
         EntriesOf(map, {"accelerators_per_host", "hosts", "dataset"}, false)) {
      const auto set = [&](const std::string& text) {
        if (key == "dataset") {
          scale.dataset_bytes = ParseBytes(text);
        } else if (key == "hosts" || key == "accelerators_per_host") {
          (key == "hosts" ? scale.hosts : scale.accelerators_per_host) =
              ParseCount(text, 1, kMostProjected);
        }
      };
      WithScalar(key, node, set);
    }
  }

  void ReadPart(const YAML::Node& map) {
    Entries entries = EntriesOf(map, {"arguments", "name", "description"});
    PlanFile::Part part{Text("name", entries["name"]), Text("description", entries["description"])};
    const auto allowed = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '-' || c == '_';
    };
    if (part.name.empty() || !std::ranges::all_of(part.name, allowed)) {
      Refuse("name", map, "it becomes a folder's, so it takes only letters, digits, - and _");
    }
    if (std::ranges::count(plan_.evaluations, part.name, &PlanFile::Part::name) > 0) {
      Refuse("", map, Cat("two evaluations are named '", part.name, "'"));
    }
    const YAML::Node& arguments = entries["arguments"];
    for (const YAML::Node& item : ItemsOf(arguments)) {
      WithScalar("arguments", item, [&](const std::string& text) {
        std::ranges::move(arguments.IsSequence() ? std::vector{ExpandHome(text)} : ShellWords(text),
                          std::back_inserter(part.arguments));
      });
    }
    plan_.evaluations.push_back(std::move(part));
  }

  PlanFile plan_;
};

}  // namespace

PlanFile ReadPlanFile(const std::string& path) { return PlanReader(path).Read(); }

}  // namespace pqfeed
