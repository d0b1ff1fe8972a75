#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/walk.h"
#include "io/store.h"
#include "pqfeed/reader.h"

namespace pqfeed {

struct Listing {
  /// Never empty.
  std::vector<FileInfo> files;
  /// As DatasetInfo::layout.
  std::string layout;
  /// Of the last path. In the Hub's cache, it is the revision's folder.
  Location location;
  /// The dataset card there, if it has configs.
  std::optional<FileInfo> card;
};

/// The files of several paths, by the options' `config`, `split`, `table` and `max_files`. Throws
/// where it is not clear which are meant, and kNotFound, saying why, if there are none.
Listing ListDataset(Store& store, const std::vector<std::string>& paths,
                    const DatasetOptions& options = {});

/// The same with every config and split, for the command that copies them.
Listing ListEverySplit(Store& store, const std::string& path);

}  // namespace pqfeed
