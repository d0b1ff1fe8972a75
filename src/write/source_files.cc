#include "write/source_files.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "catalog/listing.h"
#include "catalog/partitions.h"
#include "io/address.h"
#include "io/path.h"
#include "write/rewritten_schema.h"
#include "write/sample.h"

namespace pqfeed {
namespace {

/// A reader's `columns` may name partitions, and a rewrite takes the same list.
std::vector<std::string> StoredColumns(Store& store, const std::vector<SourceFile>& files,
                                       std::vector<std::string> columns) {
  std::set<std::string> keys;
  for (const SourceFile& file : files) {
    std::ranges::move(PartitionKeys(file.name), std::inserter(keys, keys.end()));
  }
  const auto is_key = [&](const std::string& name) { return keys.contains(name); };
  if (std::ranges::none_of(columns, is_key)) {
    return columns;
  }
  const SourceFooter footer(*store.Open(files.front().info));
  std::erase_if(columns,
                [&](const std::string& name) { return is_key(name) && !HasColumn(footer, name); });
  if (columns.empty()) {
    Fail(ErrorKind::kUsage, "--columns names only partitions; add a column that the files store");
  }
  return columns;
}

}  // namespace

SourceFiles ListSourceFiles(Store& store, const std::string& source,
                            const RewriteOptions& options) {
  const bool whole = options.split.empty() && options.config.empty() && options.max_files == 0 &&
                     options.sample_bytes == 0;
  const Listing listing = whole ? ListEverySplit(store, source)
                                : ListDataset(store, {source},
                                              {.max_files = options.max_files,
                                               .split = options.split,
                                               .interface = Interface::kCommandLine,
                                               .config = options.config});
  SourceFiles result{.kind = listing.location.kind,
                     .root = listing.location.root,
                     .card = whole ? listing.card : std::nullopt};
  for (const FileInfo& file : listing.files) {
    result.files.push_back({file, options.sample_bytes > 0
                                      ? SampleName(file.path, result.files.size())
                                      : file.path.substr(result.root.size())});
  }
  result.columns = StoredColumns(store, result.files, options.columns);
  if (options.sample_bytes > 0) {
    result.files = ChooseSample(store, result.files, result.columns, options.sample_bytes);
    if (result.files.empty()) {
      Fail(ErrorKind::kUsage, PublicAddress(source), " has no rows to take a sample of");
    }
  }
  return result;
}

}  // namespace pqfeed
