#include "catalog/card.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "catalog/file_names.h"
#include "catalog/shards.h"
#include "catalog/splits.h"
#include "catalog/wording.h"
#include "io/path.h"

namespace pqfeed {
namespace {

/// Aliases can make far more of them than the text has.
constexpr size_t kMostPatterns = 1'000'000;

/// What stands between the two lines of dashes at the top, with the line numbers that it had.
std::string FrontMatter(const std::string& readme) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::istringstream lines(readme.substr(readme.starts_with(kByteOrderMark) ? 3 : 0));
  std::string yaml;
  bool inside = false;
  for (std::string line; std::getline(lines, line); yaml += '\n') {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (line == "---" && std::exchange(inside, true)) {
      return yaml;
    }
    if (!inside && !line.empty()) {
      break;
    }
    yaml += line == "---" ? "" : line;
  }
  return "";
}

[[noreturn]] void Expected(const YAML::Node& node, const std::string& what) {
  throw YAML::Exception(node.Mark(), "expected " + what);
}

std::string Text(const YAML::Node& map, const std::string& key) {
  if (!map.IsMap() || !map[key] || !map[key].IsScalar()) {
    Expected(map, "a " + key);
  }
  return map[key].Scalar();
}

bool Has(const YAML::Node& map, const std::string& key) { return map[key] && !map[key].IsNull(); }

std::string WithoutDotSlash(std::string path) {
  while (path.starts_with("./")) {
    path.erase(0, 2);
  }
  return path == "." ? "" : path;
}

class CardParser {
 public:
  std::vector<Card::Config> Parse(const YAML::Node& card) {
    std::vector<Card::Config> configs;
    if (!card.IsMap() || !Has(card, "configs")) {
      return configs;
    }
    if (!card["configs"].IsSequence()) {
      Expected(card["configs"], "a list of configs");
    }
    for (const YAML::Node& node : card["configs"]) {
      configs.push_back(ReadConfig(node));
    }
    if (std::ranges::none_of(configs, &Card::Config::is_default)) {
      const std::string described = OnlyDescribedConfig(card);
      for (Card::Config& config : configs) {
        config.is_default = configs.size() == 1 || config.name == described;
      }
    }
    return configs;
  }

 private:
  static std::string OnlyDescribedConfig(const YAML::Node& card) {
    if (!Has(card, "dataset_info")) {
      return "";
    }
    const YAML::Node all = card["dataset_info"];
    const YAML::Node one = all.IsSequence() && all.size() == 1 ? all[0] : all;
    return one.IsMap() && Has(one, "config_name") ? Text(one, "config_name") : "";
  }

  Card::Config ReadConfig(const YAML::Node& node) {
    Card::Config config{Text(node, "config_name")};
    if (Has(node, "data_dir")) {
      config.data_dir = JoinPath(WithoutDotSlash(Text(node, "data_dir")), "");
    }
    config.is_default =
        config.name == "default" || (Has(node, "default") && node["default"].as<bool>());
    config.has_filters = Has(node, "filters");
    config.has_columns = Has(node, "columns");
    if (!Has(node, "data_files")) {
      return config;
    }
    const YAML::Node files = node["data_files"];
    if (files.IsSequence() && files.size() > 0 && files[0].IsMap()) {
      for (const YAML::Node& split : files) {
        std::string name = Text(split, "split");
        if (!split["path"] || std::ranges::count(config.splits, name, &Card::Split::name) > 0) {
          Expected(split, "each split once, with a path");
        }
        config.splits.push_back({std::move(name), Patterns(split["path"])});
      }
    } else {
      config.splits.push_back({"train", Patterns(files)});
    }
    return config;
  }

  std::vector<std::string> Patterns(const YAML::Node& node) {
    std::vector<std::string> patterns;
    const auto add = [&](const YAML::Node& one) {
      if (!one.IsScalar() || ++patterns_ > kMostPatterns) {
        Expected(one, "a path or a list of paths, and at most a million in all");
      }
      patterns.push_back(WithoutDotSlash(one.Scalar()));
    };
    if (node.IsSequence()) {
      std::for_each(node.begin(), node.end(), add);
    } else {
      add(node);
    }
    return patterns;
  }

  size_t patterns_ = 0;
};

std::optional<Card> ParseCard(const FileInfo& file, const std::string& yaml) {
  if (yaml.find("configs") == yaml.npos) {
    return std::nullopt;
  }
  try {
    Card card{file, CardParser().Parse(YAML::Load(yaml))};
    return card.configs.empty() ? std::nullopt : std::optional(std::move(card));
  } catch (const YAML::Exception& error) {
    Corrupt(file.path, ": line ", error.mark.line + 1, ": ", error.msg,
            "; mend the card, or name the files with a pattern");
  }
}

const Card::Config& ChooseConfig(const Card& card, const DatasetOptions& options) {
  const auto chosen = [&](const Card::Config& config) {
    return options.config.empty() ? config.is_default : config.name == options.config;
  };
  if (std::ranges::count_if(card.configs, chosen) != 1) {
    std::vector<std::string> names(card.configs.size());
    std::ranges::transform(card.configs, names.begin(), &Card::Config::name);
    Fail(options.config.empty() ? ErrorKind::kUsage : ErrorKind::kNotFound, card.file.path,
         options.config.empty() ? " has no one default config"
                                : Cat(" has no config '", options.config, "'"),
         "; choose among ", ListNames(names, 30), ", as with ",
         SpellOption(options.interface, "config", names[0]));
  }
  const Card::Config& config = *std::ranges::find_if(card.configs, chosen);
  if (config.has_filters || (config.has_columns && options.columns.empty())) {
    Fail(ErrorKind::kUnsupported, card.file.path, ": the config '", config.name, "' has ",
         config.has_filters ? "filters, which pqfeed does not apply; to read all rows, name the "
                              "files with a pattern"
                            : "its own choice of columns; name them with " +
                                  SpellOption(options.interface, "columns"));
  }
  return config;
}

/// `files` are in path order.
std::vector<FileInfo> Matching(const std::vector<FileInfo>& files, const std::string& folder,
                               std::string pattern) {
  // Older cards have data/**.parquet for any depth.
  for (size_t at = 0; (at = pattern.find("**", at)) != pattern.npos; at += 2) {
    if (at + 2 < pattern.size() && pattern[at + 2] != '/') {
      pattern.insert(at + 2, "/*");
    }
  }
  const std::string prefix = folder + pattern.substr(0, pattern.find_first_of("*?[\\"));
  std::vector<FileInfo> matching;
  for (auto file = std::ranges::lower_bound(files, prefix, {}, &FileInfo::path);
       file != files.end() && file->path.starts_with(prefix); ++file) {
    if (GlobNames(pattern, std::string_view(file->path).substr(folder.size()))) {
      matching.push_back(*file);
    }
  }
  return matching;
}

}  // namespace

std::optional<Card> FindCard(Store& store, const std::string& root, const Walk& walk) {
  if (const auto file =
          walk.saw_card_file ? store.Stat(root + ".huggingface.yaml") : std::nullopt) {
    if (std::optional<Card> card = ParseCard(*file, ReadWholeFile(store, *file))) {
      return card;
    }
  }
  const std::string path = root + "README.md";
  const auto file = std::ranges::lower_bound(walk.files, path, {}, &FileInfo::path);
  return file == walk.files.end() || file->path != path
             ? std::nullopt
             : ParseCard(*file, FrontMatter(ReadWholeFile(store, *file)));
}

std::string KeepCardFiles(Store& store, const Card& card, const DatasetOptions& options,
                          std::vector<FileInfo>& files, std::set<std::string>& split_names) {
  const Card::Config& config = ChooseConfig(card, options);
  const std::string root(FolderOf(card.file.path));
  const std::string folder = root + config.data_dir;
  std::string words = Cat("the config '", config.name, "' of ", BaseName(card.file.path));
  const std::vector<FileInfo> all = std::exchange(files, {});
  const auto add = [&](const std::string& pattern) {
    std::vector<FileInfo> matching = Matching(all, folder, pattern);
    KeepParquet(store, matching);
    if (matching.empty()) {
      Fail(ErrorKind::kNotFound, folder, pattern, ": no Parquet file matches this path, which ",
           words, " names; fetch the files, choose another with ",
           SpellOption(options.interface, "config"), ", or name the files with a pattern");
    }
    // A pattern may choose among the shards on purpose.
    if (BaseName(pattern).find_first_of("?[0123456789") == std::string_view::npos) {
      CheckShards(matching);
    }
    std::ranges::move(matching, std::back_inserter(files));
  };
  if (config.splits.empty()) {
    files = Matching(all, folder, "**");
    KeepParquet(store, files);
    if (files.empty()) {
      add("**");  // throws
    }
    words += "; " + KeepSplit(folder, options, files, split_names);
    CheckShards(files);
    return words;
  }
  std::set<std::string> names;
  std::ranges::transform(config.splits, std::inserter(names, names.end()), &Card::Split::name);
  split_names.insert(names.begin(), names.end());
  const auto split = std::ranges::find_if(config.splits, [&](const Card::Split& one) {
    const auto in_train = [](const std::string& pattern) { return pattern.starts_with("train/"); };
    return options.split.empty()
               ? names.size() == 1 ||
                     (one.name == "train" && std::ranges::all_of(one.patterns, in_train))
               : one.name == options.split;
  });
  if (split == config.splits.end()) {
    if (options.split.empty()) {
      RefuseSeveralSplits(root, names, options.interface);
    }
    return words;
  }
  std::ranges::for_each(split->patterns, add);
  return Cat("the files of the split '", split->name, "' in ", words);
}

}  // namespace pqfeed
