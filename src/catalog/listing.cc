#include "catalog/listing.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/parallel.h"
#include "catalog/card.h"
#include "catalog/file_names.h"
#include "catalog/hub_cache.h"
#include "catalog/logs.h"
#include "catalog/shards.h"
#include "catalog/splits.h"
#include "catalog/table_files.h"
#include "catalog/wording.h"
#include "io/path.h"

namespace pqfeed {
namespace {

/// Passing over a broken link would drop its samples without a word.
void CheckLinks(Store& store, const std::vector<FileInfo>& files) {
  for (const FileInfo& file : files) {
    if (file.size == 0 && !store.traits().remote && !store.Stat(file.path)) {
      Fail(ErrorKind::kNotFound, file.path, " is a link to a file that does not exist");
    }
  }
}

/// Objects are pinned by their version. Files are looked up, since another host numbers its
/// devices differently.
std::vector<FileInfo> FindAgain(Store& store, const std::vector<std::string>& paths,
                                const std::vector<DataFile>& listing) {
  store.ExpectOutages();
  // A listing has no secrets, but its web addresses come in the order of the paths, which do.
  auto url = paths.begin();
  std::vector<FileInfo> files;
  files.reserve(listing.size());
  for (const DataFile& file : listing) {
    const std::optional<FileInfo> found =
        store.traits().remote ? FileInfo{.path = file.path, .size = file.bytes, .etag = file.etag}
                              : store.Stat(file.path);
    if (!found || found->size != file.bytes) {
      Fail(ErrorKind::kChanged, file.path, found ? " changed" : " was removed",
           " after it was listed");
    }
    files.push_back(*found);
    if (IsWebAddress(file.path)) {
      const auto is_its = [&](const std::string& path) { return PublicAddress(path) == file.path; };
      url = std::find_if(url, paths.end(), is_its);
      url = url == paths.end() ? std::ranges::find_if(paths, is_its) : url;  // it may go round
      files.back().url = url == paths.end() ? "" : *url++;
    }
  }
  return files;
}

/// Hard links are files of their own, and so are the links by which the Hub's cache stores equal
/// files once.
void RefuseRepeats(const std::vector<FileInfo>& files) {
  const auto identity = [](const FileInfo* file) {
    return std::tuple(file->inode, file->device,
                      file->inode == 0 ? std::string_view(file->path) : "");
  };
  std::vector<const FileInfo*> sorted(files.size());
  std::ranges::transform(files, sorted.begin(), [](const FileInfo& file) { return &file; });
  std::ranges::stable_sort(sorted, {}, identity);
  std::map<std::string, const FileInfo*> by_name;
  const auto refuse = [](const FileInfo* first, const FileInfo* second) {
    Fail(ErrorKind::kUsage, first->path, " is listed twice",
         first->path == second->path ? "" : Cat(", also as ", second->path),
         ", so its rows would come twice; name each file once");
  };
  std::map<std::string_view, std::string> real_folders;
  for (size_t i = 0; i < sorted.size(); ++i) {
    if ((i > 0 && identity(sorted[i - 1]) == identity(sorted[i])) ||
        (i + 1 < sorted.size() && identity(sorted[i + 1]) == identity(sorted[i]))) {
      const std::string& path = sorted[i]->path;
      std::string& folder = real_folders[FolderOf(path)];
      folder = folder.empty() ? RealFolder(std::string(FolderOf(path))) : folder;
      const auto [at, added] =
          by_name.emplace(Cat(folder, BaseName(path), NamingQuery(sorted[i]->url)), sorted[i]);
      if (!added) {
        refuse(at->second, sorted[i]);
      }
    }
  }
  for (const auto& [name, file] : by_name) {
    std::error_code ignored;
    if (!std::filesystem::is_symlink(name, ignored)) {
      continue;
    }
    const auto target = by_name.find(std::filesystem::canonical(name, ignored).string());
    if (target != by_name.end() && target->second != file) {
      refuse(target->second, file);
    }
  }
}

class Lister {
 public:
  Lister(Store& store, const DatasetOptions& options, bool every_split)
      : store_(store), options_(options), every_split_(every_split) {}

  /// `location` is what Locate gave, unless the options have a table.
  void Add(const std::string& path, Location location) {
    if (options_.table) {
      listing_.layout = AddTableFiles(store_, path, options_, listing_.files);
      return;
    }
    location_ = std::move(location);
    listing_.layout.clear();
    std::vector<FileInfo> files =
        location_.kind == Location::Kind::kFolder ? OfFolder() : OfFileOrGlob(PublicAddress(path));
    CheckLinks(store_, files);
    std::ranges::move(files, std::back_inserter(listing_.files));
  }

  Listing Finish(const std::string& first_path) {
    std::vector<FileInfo>& files = listing_.files;
    if (files.empty()) {
      const std::vector<std::string> names(split_names_.begin(), split_names_.end());
      Fail(ErrorKind::kNotFound, PublicAddress(first_path), " has no split '", options_.split,
           "'; ",
           names.empty() ? Cat("no folder or file there is named like one, so leave out ",
                               SpellOption(options_.interface, "split"))
                         : "it has " + ListNames(names, 10));
    }
    RefuseRepeats(files);
    if (options_.max_files > 0 && options_.max_files < files.size()) {
      files.resize(options_.max_files);
      listing_.layout += Cat("; of those, the first ", files.size());
    }
    listing_.location = location_;
    return std::move(listing_);
  }

 private:
  /// Throws for a table.
  std::optional<LoggedFolder> LogAround(const Walk& walk) {
    std::optional<LoggedFolder> around = FindLogAround(store_, location_, walk);
    if (around) {
      RefuseTable(*around, options_.interface);
    }
    return around;
  }

  void DropUncommitted(const Walk& walk, const std::optional<LoggedFolder>& around,
                       std::vector<FileInfo>& files) {
    const size_t before = files.size();
    KeepCommitted(store_, location_, walk, around, options_.interface, files);
    if (files.size() < before) {
      if (files.empty()) {
        Fail(ErrorKind::kNotFound, location_.root, location_.rest,
             ": Spark's _spark_metadata or _committed_* records list none of the files as current");
      }
      listing_.layout += Cat("; ", before - files.size(),
                             " are left out, which Spark did not commit or has replaced");
    }
  }

  std::vector<FileInfo> OfFileOrGlob(const std::string& path) {
    const bool is_file = location_.kind == Location::Kind::kFile;
    Walk walk = WalkLocation(store_, location_, "");
    const auto around = is_file && options_.is_list ? std::nullopt : LogAround(walk);
    std::vector<FileInfo> files = std::move(walk.files);
    if (files.empty()) {
      Fail(ErrorKind::kNotFound, path, ": no file matches");
    }
    if (!options_.config.empty()) {
      Fail(ErrorKind::kUsage, path, " is no folder, so it has no config; leave out ",
           SpellOption(options_.interface, "config"));
    }
    listing_.layout = is_file ? "a file" : "a pattern, which takes the Parquet files that match";
    // A pattern is also how to name files whose suffix says nothing.
    std::vector<FileInfo> parquet = is_file ? std::vector<FileInfo>() : files;
    KeepParquet(store_, parquet);
    if (!parquet.empty()) {
      files = std::move(parquet);
    }
    if (!options_.split.empty()) {
      listing_.layout += "; " + KeepSplit(location_.root, options_, files, split_names_);
    }
    DropUncommitted(walk, around, files);
    return files;
  }

  std::vector<FileInfo> OfFolder() {
    const std::string root = location_.root;
    // A folder of the split's name spares us the listing of the other splits.
    std::string own = options_.split.empty() ? "train" : options_.split;
    if (const auto inner =
            every_split_ || !options_.config.empty() ? std::nullopt : store_.Stat(root + own + "/");
        !inner || !inner->is_folder) {
      own.clear();
    }
    Walk walk = WalkLocation(store_, location_, own);
    const std::optional<LoggedFolder> around = LogAround(walk);
    if (const auto revision = FindCachedRevision(store_, root, walk.files)) {
      listing_.layout = Cat("the revision ", FolderName(*revision), " in the Hub's cache; ");
      location_ = Locate(store_, *revision);
      return OfFolder();
    }
    const std::optional<Card> card = FindCard(store_, root, walk);
    if (card && !own.empty()) {
      walk = WalkLocation(store_, location_, "");
    }
    listing_.card = card ? std::optional(card->file) : std::nullopt;
    if (const auto inner = card ? std::nullopt : FolderOfInnerCard(walk)) {
      location_ = Locate(store_, *inner);
      return OfFolder();
    }
    std::vector<FileInfo> files = std::move(walk.files);
    if (card && !every_split_) {
      listing_.layout +=
          "a Hugging Face dataset: " + KeepCardFiles(store_, *card, options_, files, split_names_);
    } else {
      const std::string folder = KeepConfigFolder(files);
      KeepParquetOrExplain(files);
      if (!every_split_) {
        listing_.layout += "a folder: " + (own.empty() || !options_.split.empty()
                                               ? KeepSplit(folder, options_, files, split_names_)
                                               : KeepTrainFolder(files));
      }
    }
    DropUncommitted(walk, around, files);
    if (!every_split_ && !card) {
      CheckShards(files);
    }
    return files;
  }

  /// A dataset further down would have its configs mixed.
  std::optional<std::string> FolderOfInnerCard(const Walk& walk) const {
    for (const FileInfo& file : walk.files) {
      std::string folder(BaseName(file.path) == "README.md" ? FolderOf(file.path) : "");
      if (folder.size() > location_.root.size() && FindCard(store_, folder, walk)) {
        const auto outside = std::ranges::find_if(walk.files, [&](const FileInfo& other) {
          return HasParquetSuffix(other) && !other.path.starts_with(folder);
        });
        if (outside != walk.files.end()) {
          Fail(ErrorKind::kUsage, location_.root, " holds the Hugging Face dataset ", folder,
               " and other data, such as ", outside->path, "; open one of them");
        }
        return folder;
      }
    }
    return std::nullopt;
  }

  /// Without a card, the Hub keeps each config in a folder of its name. Returns that folder.
  std::string KeepConfigFolder(std::vector<FileInfo>& files) const {
    std::string folder = Cat(location_.root, options_.config, "/");
    const auto outside = [&](const FileInfo& file) { return !file.path.starts_with(folder); };
    if (!options_.config.empty() && !std::ranges::all_of(files, outside)) {
      std::erase_if(files, outside);
      return folder;
    }
    if (!options_.config.empty() && options_.config != "default") {
      Fail(ErrorKind::kNotFound, location_.root, " has no config '", options_.config,
           "': it has neither a card with configs nor a folder of that name");
    }
    return location_.root;
  }

  void KeepParquetOrExplain(std::vector<FileInfo>& files) const {
    const std::string other = files.empty() ? "" : files[0].path;
    KeepParquet(store_, files);
    if (files.empty()) {
      Fail(ErrorKind::kNotFound, location_.info.path, ": the folder holds no Parquet files",
           other.empty() ? ""
                         : Cat("; if files such as ", other,
                               " are Parquet, name them with a pattern: '", location_.root, "*'"));
    }
  }

  std::string KeepTrainFolder(std::vector<FileInfo>& files) const {
    const std::string& root = location_.root;
    std::set<std::string> others;
    std::erase_if(files, [&](const FileInfo& file) {
      const std::string_view path = std::string_view(file.path).substr(root.size());
      const std::string_view top = path.substr(0, path.find('/'));
      if (top != "train" && !IsOtherSplit(top, "train")) {
        others.insert(Cat(top, top.size() < path.size() ? "/" : ""));
      }
      return top != "train";
    });
    if (!others.empty()) {
      Fail(ErrorKind::kUsage, root, " has Parquet files in ",
           ListNames(std::vector(others.begin(), others.end()), 5),
           ", which are no other split, beside train/; open ", root, "train, name a split as with ",
           SpellOption(options_.interface, "split", "train"),
           ", or read everything with the pattern '", root, "*'");
    }
    if (files.empty()) {
      Fail(ErrorKind::kNotFound, root, "train: the folder holds no Parquet files");
    }
    return "it has a train/, so only that is taken";
  }

  Store& store_;
  const DatasetOptions& options_;
  const bool every_split_;
  Location location_;
  Listing listing_;
  std::set<std::string> split_names_;
};

}  // namespace

Listing ListDataset(Store& store, const std::vector<std::string>& paths,
                    const DatasetOptions& options) {
  if (paths.empty()) {
    Fail(ErrorKind::kUsage, "no files were named");
  }
  if (!options.listing.empty()) {
    return {FindAgain(store, paths, options.listing), "the files of an earlier listing"};
  }
  const std::string& split = options.split;
  if (split.find('/') != std::string::npos || split == "." || split == "..") {
    Fail(ErrorKind::kUsage, SpellOption(options.interface, "split"),
         " takes a name, not a path: ", split);
  }
  Lister lister(store, options, /*every_split=*/false);
  std::vector<Location> locations(paths.size());
  ParallelFor(options.table ? 0 : paths.size(), RequestsAtOnce(store),
              [&](size_t i) { locations[i] = Locate(store, paths[i]); });
  for (size_t i = 0; i < paths.size(); ++i) {
    lister.Add(paths[i], std::move(locations[i]));
  }
  Listing listing = lister.Finish(paths[0]);
  if (paths.size() > 1) {
    listing.layout = Cat("a list of ", paths.size(), " paths");
  }
  return listing;
}

Listing ListEverySplit(Store& store, const std::string& path) {
  const DatasetOptions options{.interface = Interface::kCommandLine};
  Lister lister(store, options, /*every_split=*/true);
  lister.Add(path, Locate(store, path));
  return lister.Finish(path);
}

}  // namespace pqfeed
