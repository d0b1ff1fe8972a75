#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "catalog/walk.h"
#include "pqfeed/reader.h"

namespace pqfeed {

/// The `configs` of a Hugging Face dataset card.
struct Card {
  struct Split {
    std::string name;
    std::vector<std::string> patterns;
  };
  struct Config {
    std::string name;
    /// Empty, or with a last slash.
    std::string data_dir;
    /// Empty where the names of the files tell.
    std::vector<Split> splits;
    bool is_default = false;
    bool has_filters = false;
    bool has_columns = false;
  };

  FileInfo file;
  std::vector<Config> configs;
};

/// From the README.md or .huggingface.yaml in `root`. Empty unless one declares configs.
std::optional<Card> FindCard(Store& store, const std::string& root, const Walk& walk);

/// As KeepSplit, for the options' config. `files` come in path order and of any kind, and are left
/// as the card's Parquet files in the card's order.
std::string KeepCardFiles(Store& store, const Card& card, const DatasetOptions& options,
                          std::vector<FileInfo>& files, std::set<std::string>& split_names);

}  // namespace pqfeed
