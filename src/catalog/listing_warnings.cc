#include "catalog/listing_warnings.h"

#include <algorithm>
#include <array>
#include <deque>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "base/fail.h"
#include "catalog/listing.h"
#include "catalog/splits.h"
#include "catalog/wording.h"
#include "io/path.h"

namespace pqfeed {
namespace {

/// A warning is not worth more requests than these, or longer lists.
constexpr size_t kMostLooks = 16;
constexpr size_t kMostNamed = 5;

/// What cannot be read is no reason to refuse the files that can.
template <typename Look>
bool FalseIfUnreadable(const Look& look) {
  try {
    return look();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) {
      throw;
    }
    return false;
  }
}

std::string NameList(Interface interface) {
  return interface == Interface::kPython ? "pass a list of paths to Dataset"
         : interface == Interface::kCpp  ? "pass a list of paths to Reader::OpenAll"
                                         : "name a folder of links to them";
}

std::string MixedSplits(const Listing& listing, Interface interface) {
  const std::set<std::string> found = FindSplits(listing.root, listing.files);
  // `en-train` beside `fr-train` is one split, and beside `en-test` it is not.
  std::set<std::string> endings;
  std::ranges::transform(found, std::inserter(endings, endings.end()), SplitAtEnd);
  endings.erase("");
  if (found.size() < 2 || (std::ranges::none_of(found, IsUsualSplit) && endings.size() < 2)) {
    return "";
  }
  const auto for_training = [](const std::string& name) {
    return std::tuple(name == "train", name.starts_with("train") || SplitAtEnd(name) == "train",
                      IsUsualSplit(name));
  };
  const std::vector<std::string> names(found.begin(), found.end());
  return Cat("the splits ", ListNames(names, kMostNamed),
             " are read as one dataset; choose one with ",
             SpellOption(interface, "split", *std::ranges::max_element(found, {}, for_training)));
}

struct ShardSet {
  /// "data/train-*-of-00010*".
  std::string pattern;
  std::multiset<uint64_t> indices;
};

std::string IncompleteShards(const ShardSet& set, uint64_t total, bool picks_shards) {
  const auto twice = std::ranges::adjacent_find(set.indices);
  if (twice != set.indices.end()) {
    return Cat("several files are shard ", *twice, " of '", set.pattern,
               "', and all are read; remove those left from an earlier version");
  }
  if (picks_shards || set.indices.size() >= total) {
    return "";
  }
  uint64_t missing = set.indices.contains(total) && !set.indices.contains(0) ? 1 : 0;
  while (set.indices.contains(missing)) {
    ++missing;
  }
  return Cat("only ", set.indices.size(), " of the ", total, " shards '", set.pattern,
             "' are there and are read; fetch the missing ones, of which the first is number ",
             missing);
}

std::vector<std::string> BrokenShardSets(const Listing& listing) {
  std::map<std::string, std::map<uint64_t, ShardSet>> by_prefix;
  for (const FileInfo& file : listing.files) {
    if (const auto shard = ParseShardName(BaseName(file.path))) {
      const std::string prefix = Cat(FolderOf(file.path), shard->prefix);
      ShardSet& set = by_prefix[prefix][shard->total];
      set.pattern = Cat(prefix, "-*", shard->total_text, "*");
      set.indices.insert(shard->index);
    }
  }
  std::vector<std::string> problems;
  for (const auto& [prefix, sets] : by_prefix) {
    std::vector<std::string> patterns;
    for (const auto& [total, set] : sets) {
      patterns.push_back(Cat("'", set.pattern, "'"));
    }
    std::string problem =
        sets.size() == 1
            ? IncompleteShards(sets.begin()->second, sets.begin()->first, listing.picks_shards)
            : Cat("the sets of shards ", ListNames(patterns, kMostNamed), " are all read, so rows ",
                  "may come twice; remove the stale set, or choose one by its pattern");
    if (!problem.empty() && problems.size() < kMostNamed) {
      problems.push_back(std::move(problem));
    }
  }
  return problems;
}

/// Spark, Hive and pandas's users write Parquet with no suffix, or with the codec's.
bool MayBeParquet(const FileInfo& file) {
  constexpr std::array<std::string_view, 10> kSuffixes = {"gz",  "gzip", "snappy", "zst", "zstd",
                                                          "lz4", "br",   "pqt",    "bin", "dat"};
  const std::string_view name = BaseName(file.path);
  const size_t dot = name.rfind('.');
  const std::string_view suffix = dot == name.npos ? "" : name.substr(dot + 1);
  return file.size >= 12 && suffix != "crc" &&
         (suffix.empty() || name.find(".parq") != name.npos ||
          std::ranges::count(kSuffixes, suffix) > 0 ||
          (suffix.back() >= '0' && suffix.back() <= '9' && suffix.size() > 3));
}

std::string OtherSuffixes(Store& store, const Listing& listing, Interface interface) {
  const std::vector<std::string> found = FindParquetByContent(store, listing.passed_over);
  const size_t looks = std::ranges::count_if(listing.passed_over, MayBeParquet);
  if (found.empty()) {
    return "";
  }
  return Cat("Parquet files without a Parquet suffix are passed over: ",
             ListNames(found, kMostNamed), looks > kMostLooks ? ", and perhaps others" : "",
             ". To take them, rename them to end in .parquet",
             interface == Interface::kCommandLine ? "" : ", or " + NameList(interface));
}

bool HoldsParquet(Store& store, const FileInfo& top, size_t& looks) {
  for (std::deque<FileInfo> queue = {top}; !queue.empty(); queue.pop_front()) {
    if (!queue.front().is_folder) {
      return HasParquetSuffix(top);
    }
    if (++looks > 4 * kMostLooks) {
      break;
    }
    for (FileInfo& child : store.Children(queue.front().path)) {
      if (IsBookkeeping(BaseName(child.path))) {
        continue;
      }
      if (!child.is_folder && HasParquetSuffix(child)) {
        return true;
      }
      if (child.is_folder && queue.size() < 3) {
        queue.push_back(std::move(child));
      }
    }
  }
  return false;
}

std::string BesideTrain(Store& store, const Listing& listing, Interface interface) {
  std::vector<FileInfo> others;
  FalseIfUnreadable([&] { return !(others = store.Children(listing.path)).empty(); });
  std::ranges::sort(others, {}, &FileInfo::path);
  std::vector<std::string> found;
  size_t looks = 0;
  for (const FileInfo& other : others) {
    const std::string_view name = BaseName(other.path);
    if (!IsBookkeeping(name) && !IsUsualSplit(name) &&
        FalseIfUnreadable([&] { return HoldsParquet(store, other, looks); })) {
      found.push_back(Cat(name, other.is_folder ? "/" : ""));
    }
  }
  if (found.empty()) {
    return "";
  }
  return Cat("only train/ is read, and not ", ListNames(found, kMostNamed),
             looks > 4 * kMostLooks ? ", and perhaps others" : "",
             "; to read everything use the pattern '", listing.root,
             "*', or to confirm the choice ", SpellOption(interface, "split", "train"));
}

}  // namespace

std::vector<std::string> FindParquetByContent(Store& store, const std::vector<FileInfo>& files) {
  std::vector<std::string> found;
  size_t looks = 0;
  for (const FileInfo& file : files) {
    const auto ends_like_parquet = [&] {
      std::array<char, 4> magic{};
      store.Open(file)->ReadAt(file.size - magic.size(), std::as_writable_bytes(std::span(magic)));
      return std::string_view(magic.data(), magic.size()) == "PAR1";
    };
    if (MayBeParquet(file) && ++looks <= kMostLooks && FalseIfUnreadable(ends_like_parquet)) {
      found.push_back(file.path);
    }
  }
  return found;
}

void Listing::NoteName(std::string_view name) {
  if (name == "_delta_log") {
    table_format = "a Delta Lake";
  } else if (name == ".hoodie") {
    table_format = "a Hudi";
  } else if (name.ends_with(".metadata.json") && !name.starts_with('.')) {
    table_format = "an Iceberg";
  }
}

void WarnAboutSplits(const Listing& listing, Interface interface,
                     std::vector<std::string>& warnings) {
  if (const std::string problem = MixedSplits(listing, interface); !problem.empty()) {
    warnings.push_back(Cat(listing.path, ": ", problem));
  }
}

void WarnAboutListing(Store& store, const Listing& listing, Interface interface,
                      std::vector<std::string>& warnings) {
  const auto warn = [&](const std::string& problem) {
    if (!problem.empty()) {
      warnings.push_back(Cat(listing.path, ": ", problem));
    }
  };
  std::ranges::for_each(BrokenShardSets(listing), warn);
  warn(OtherSuffixes(store, listing, interface));
  if (listing.only_train) {
    warn(BesideTrain(store, listing, interface));
  }
  if (!listing.table_format.empty()) {
    warn(Cat("this is ", listing.table_format,
             " table, and its log is not read, so rows that it has ",
             "deleted or replaced are delivered too. Get its live files from the table's own ",
             "library, and ", NameList(interface)));
  }
}

}  // namespace pqfeed
