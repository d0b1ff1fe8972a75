#include "catalog/splits.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "catalog/file_names.h"
#include "catalog/shards.h"
#include "catalog/wording.h"
#include "io/path.h"

namespace pqfeed {
namespace {

constexpr std::string_view kSeparators = "-._ 0123456789";
constexpr std::string_view kTrain = "train";

/// "validation" for "val", and so on; empty for any other word.
std::string_view UsualSplit(std::string_view word) {
  constexpr std::string_view kValidation = "validation";
  constexpr std::string_view kTest = "test";
  constexpr std::array<std::array<std::string_view, 2>, 10> kWords = {{{"train", kTrain},
                                                                       {"training", kTrain},
                                                                       {"validation", kValidation},
                                                                       {"valid", kValidation},
                                                                       {"dev", kValidation},
                                                                       {"val", kValidation},
                                                                       {"test", kTest},
                                                                       {"testing", kTest},
                                                                       {"eval", kTest},
                                                                       {"evaluation", kTest}}};
  const std::string lower = LowerCase(word.size() > 10 ? "" : word);
  const auto* found = std::ranges::find(kWords, lower, [](const auto& pair) { return pair[0]; });
  return found == kWords.end() ? "" : (*found)[1];
}

/// The usual split that a word in the name stands for. Where words differ, it is the last one's
/// for a file, and none for a folder such as train_test_split.
std::string_view UsualSplitIn(std::string_view name, bool is_file) {
  // Most names have no such word, and this is quick to see.
  const std::string lower = LowerCase(name);
  const auto holds = [&](std::string_view part) { return lower.find(part) != lower.npos; };
  if (!holds("train") && !holds("val") && !holds("dev") && !holds("test")) {
    return "";
  }
  std::string_view found;
  for (size_t at = 0; (at = name.find_first_not_of(kSeparators, at)) != name.npos;) {
    const std::string_view word = name.substr(at, name.find_first_of(kSeparators, at) - at);
    if (const std::string_view split = UsualSplit(word); !split.empty()) {
      if (!is_file && !found.empty() && split != found) {
        return "";
      }
      found = split;
    }
    at += word.size();
  }
  return found;
}

/// "train" for train_3 and train-part0.
std::string_view WithoutNumbering(std::string_view name) {
  for (const std::string_view word : {"", "part"}) {
    if (name.ends_with(word)) {
      name.remove_suffix(word.size());
      name = name.substr(0, name.find_last_not_of(kSeparators) + 1);
    }
  }
  return name;
}

/// What stands before a shard's number, or before the suffix.
std::string_view Stem(std::string_view path) {
  const std::string_view name = BaseName(path);
  const auto shard = ParseShardName(name);
  return shard ? shard->prefix : WithoutNumbering(name.substr(0, name.find('.')));
}

/// The first folder name that `accept` takes. Of partitions only `split=` counts, by its value.
template <typename Accept>
std::string_view FindFolder(std::string_view path, const Accept& accept) {
  constexpr std::string_view kKey = "split=";
  for (size_t slash = 0; (slash = path.find('/')) != path.npos; path.remove_prefix(slash + 1)) {
    std::string_view name = path.substr(0, slash);
    name.remove_prefix(name.starts_with(kKey) ? kKey.size() : 0);
    if (name.find('=') == name.npos && accept(name)) {
      return name;
    }
  }
  return {};
}

/// A file's split, and the name that says so. Both are empty if none does.
struct Label {
  std::string_view split;
  std::string_view source;
};

Label ByShardInData(std::string_view path) {
  const auto shard = FolderOf(path) == "data/" ? ParseShardName(BaseName(path)) : std::nullopt;
  return shard && shard->prefix.find('-') == std::string_view::npos
             ? Label{shard->prefix, shard->prefix}
             : Label{};
}

Label ByFolder(std::string_view path) {
  std::string_view name =
      FindFolder(path, [](std::string_view folder) { return !UsualSplit(folder).empty(); });
  if (name.empty()) {
    name = FindFolder(path,
                      [](std::string_view folder) { return !UsualSplitIn(folder, false).empty(); });
  }
  return {UsualSplitIn(name, false), name};
}

Label ByFileName(std::string_view path) {
  const std::string_view split = UsualSplitIn(BaseName(path), true);
  if (split.empty()) {
    return {};
  }
  const std::string_view stem = Stem(path);
  // Sets such as train_sft and train_gen are splits of their own.
  if (ParseShardName(BaseName(path)) && UsualSplit(WithoutNumbering(stem)).empty() &&
      !UsualSplit(stem.substr(0, stem.find('_'))).empty()) {
    return {stem, stem};
  }
  return {split, stem};
}

struct Labels {
  std::string_view method;
  /// By file.
  std::vector<Label> labels;
  std::set<std::string> splits;
};

Labels LabelFiles(const std::vector<std::string_view>& paths) {
  const auto label_all = [&](Label (*label_of)(std::string_view), std::string_view method) {
    Labels result{method};
    std::set<std::string_view> splits;
    for (const std::string_view path : paths) {
      splits.insert(result.labels.emplace_back(label_of(path)).split);
    }
    splits.erase("");
    result.splits = {splits.begin(), splits.end()};
    return result;
  };
  Labels shards = label_all(ByShardInData, "the names of the shards in data/");
  if (!shards.splits.empty()) {
    return shards;
  }
  Labels folders = label_all(ByFolder, "the names of the folders");
  if (folders.splits.size() > 1 || std::ranges::any_of(folders.labels, [](const Label& label) {
        return !UsualSplit(label.source).empty();
      })) {
    return folders;
  }
  // A folder such as training_data may hold all the splits.
  Labels files = label_all(ByFileName, "the names of the files");
  return folders.splits.empty() || files.splits.size() > 1 ? files : folders;
}

class SplitChooser {
 public:
  SplitChooser(const std::string& root, const DatasetOptions& options, std::vector<FileInfo>& files)
      : root_(root), split_(options.split), interface_(options.interface), files_(files) {
    for (const FileInfo& file : files) {
      paths_.push_back(std::string_view(file.path).substr(root.size()));
    }
    found_ = LabelFiles(paths_);
  }

  const std::set<std::string>& splits() const { return found_.splits; }

  std::string KeepTheOnlyOne() const {
    if (splits().size() > 1) {
      RefuseSeveralSplits(root_, splits(), interface_);
    }
    if (splits().empty()) {
      return "no name tells of a split, so every Parquet file is taken";
    }
    const std::string& only = *splits().begin();
    const auto other = std::ranges::find(found_.labels, "", &Label::split);
    if (other != found_.labels.end()) {
      Fail(ErrorKind::kUsage, root_, " has the split '", only, "', and files such as ",
           paths_[other - found_.labels.begin()], " that are not in it; choose with ",
           SpellOption(interface_, "split", only), ", or read everything with the pattern '", root_,
           "*'");
    }
    CheckOneName(only);
    return Cat("'", only, "' is the only split, by ", found_.method);
  }

  std::string KeepTheNamedOne() {
    const auto& labels = found_.labels;
    const std::string_view usual = UsualSplit(split_);
    CheckOneName(split_);
    if (KeepIfAny([&](size_t i) { return labels[i].split == split_; }) ||
        KeepIfAny([&](size_t i) { return labels[i].source == split_; })) {
      return Cat("the split '", split_, "', by ", found_.method);
    }
    const auto is_split = [&](std::string_view name) { return name == split_; };
    if (KeepIfAny([&](size_t i) { return !FindFolder(paths_[i], is_split).empty(); }) ||
        KeepIfAny([&](size_t i) { return Stem(paths_[i]) == split_; }) ||
        (!usual.empty() &&
         KeepIfAny([&](size_t i) { return UsualSplit(labels[i].split) == usual; }))) {
      return Cat("the split '", split_, "', by its name");
    }
    const std::string real = RealFolder(root_);
    const std::string_view own =
        FindFolder(std::string_view(real).substr(ParentFolder(real).size()),
                   [](std::string_view) { return true; });
    const std::string_view whole = UsualSplit(own).empty() ? kTrain : UsualSplit(own);
    if (own != split_ && !(splits().empty() && usual == whole)) {
      files_.clear();
    }
    return Cat("every Parquet file counts as the split '", split_, "'");
  }

 private:
  /// `datasets` joins train/ and train_extra/, which one who names `train` may not expect.
  void CheckOneName(std::string_view split) const {
    std::string_view exact;
    std::string_view other;
    for (const Label& label : found_.labels) {
      if (label.split == split) {
        (label.source == split || WithoutNumbering(label.source) == split ? exact : other) =
            label.source;
      }
    }
    if (!exact.empty() && !other.empty()) {
      Fail(ErrorKind::kUsage, root_, " has both '", exact, "' and '", other,
           "', and it is not clear which make up the split '", split,
           "'; open those that you mean by their paths, or by a pattern");
    }
  }

  /// `paths_` and the labels no longer hold once it has returned true.
  template <typename Belongs>
  bool KeepIfAny(const Belongs& belongs) {
    std::vector<FileInfo> kept;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (belongs(i)) {
        kept.push_back(files_[i]);
      }
    }
    if (kept.empty()) {
      return false;
    }
    files_ = std::move(kept);
    return true;
  }

  const std::string& root_;
  const std::string& split_;
  const Interface interface_;
  std::vector<FileInfo>& files_;
  std::vector<std::string_view> paths_;
  Labels found_;
};

}  // namespace

bool IsOtherSplit(std::string_view folder_name, std::string_view split) {
  const std::string_view usual = UsualSplitIn(folder_name, false);
  return !usual.empty() && folder_name != split && usual != UsualSplitIn(split, false);
}

std::string KeepSplit(const std::string& root, const DatasetOptions& options,
                      std::vector<FileInfo>& files, std::set<std::string>& names) {
  SplitChooser chooser(root, options, files);
  names.insert(chooser.splits().begin(), chooser.splits().end());
  return options.split.empty() ? chooser.KeepTheOnlyOne() : chooser.KeepTheNamedOne();
}

void RefuseSeveralSplits(const std::string& root, const std::set<std::string>& names,
                         Interface interface) {
  const auto train =
      std::ranges::find_if(names, [](std::string_view name) { return name.starts_with(kTrain); });
  Fail(ErrorKind::kUsage, root, " has the splits ",
       ListNames(std::vector(names.begin(), names.end()), 10), "; choose one with ",
       SpellOption(interface, "split", train == names.end() ? *names.begin() : *train),
       ", or read everything with the pattern '", root, "*'");
}

}  // namespace pqfeed
