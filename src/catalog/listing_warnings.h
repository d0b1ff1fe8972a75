#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/store.h"
#include "pqfeed/reader.h"

namespace pqfeed {

/// What was found at one path.
struct Listing {
  /// As the user gave it.
  std::string path;
  /// The folder that it names or starts with, up to a last slash.
  std::string root;
  /// Both in path order. Those passed over have no Parquet suffix.
  std::vector<FileInfo> files;
  std::vector<FileInfo> passed_over;
  /// The path may be meant to leave out some numbered shards.
  bool picks_shards = false;
  /// The folder's train/ was taken in its place, without being asked for.
  bool only_train = false;
  /// The kind of table whose log was seen.
  std::string_view table_format;

  /// Takes the name of any file or folder met on the way.
  void NoteName(std::string_view name);
};

/// The paths of those files without a Parquet suffix that are Parquet. Only a few likely ones are
/// opened.
std::vector<std::string> FindParquetByContent(Store& store, const std::vector<FileInfo>& files);

/// Both add to `warnings` where the files are likely to hold more or fewer rows than the user
/// means.
void WarnAboutSplits(const Listing& listing, Interface interface,
                     std::vector<std::string>& warnings);
void WarnAboutListing(Store& store, const Listing& listing, Interface interface,
                      std::vector<std::string>& warnings);

}  // namespace pqfeed
