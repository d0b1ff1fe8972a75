#include "write/sample.h"

#include <parquet/metadata.h>

#include <algorithm>
#include <bit>
#include <map>

#include "base/checked.h"
#include "base/fail.h"
#include "catalog/error_place.h"
#include "catalog/partitions.h"
#include "write/copy_size.h"
#include "write/rewritten_schema.h"

namespace pqfeed {
namespace {

/// More files would stand for the dataset better, but leave each too few rows for large row groups.
constexpr uint64_t kLeastSampledFiles = 4;

struct GroupSize {
  uint64_t rows = 0;
  uint64_t bytes = 0;
};

std::vector<GroupSize> GroupSizes(Store& store, const FileInfo& file,
                                  const std::vector<std::string>& columns) {
  const SourceFooter footer(*store.Open(file));
  std::vector<GroupSize> groups;
  try {
    const std::vector<int> leaves = RewriteSchema(footer, columns, {}, "").source_leaves;
    footer.EachRowGroup(leaves, [&](uint32_t, int64_t rows, auto chunks) {
      uint64_t stored = 0;
      uint64_t uncompressed = 0;
      for (size_t leaf = 0; leaf < chunks.size(); ++leaf) {
        stored += chunks[leaf].stored_bytes;
        // A dictionary compresses too, and the footer's "uncompressed" size leaves that out.
        uncompressed += std::max<uint64_t>(
            chunks[leaf].uncompressed_bytes,
            PlainBytes(chunks[leaf], *footer.head().schema()->Column(leaves[leaf])));
      }
      groups.push_back({static_cast<uint64_t>(rows), std::max(stored, uncompressed)});
    });
  } catch (...) {
    RethrowAt(file.path);
  }
  return groups;
}

/// Numbers below `count` such that any first few are spread evenly: 0, 1/2, 1/4, 3/4 and so on.
std::vector<size_t> SpreadOrder(size_t count) {
  std::vector<size_t> order = {0};
  for (size_t parts = 2; parts <= std::bit_ceil(count); parts *= 2) {
    const size_t known = order.size();
    for (size_t i = 0; i < known; ++i) {
      order.push_back(order[i] + std::bit_ceil(count) / parts);
    }
  }
  std::ranges::transform(order, order.begin(),
                         [&](size_t at) { return Share(count, at, std::bit_ceil(count)); });
  std::vector<bool> seen(count);
  std::vector<size_t> distinct;
  for (const size_t number : order) {
    if (!seen[number]) {
      seen[number] = true;
      distinct.push_back(number);
    }
  }
  return distinct;
}

}  // namespace

std::string SampleName(std::string_view path, size_t number) {
  constexpr size_t kDigits = 8;
  std::string name;
  for (size_t slash = 0; (slash = path.find('/')) != path.npos; path.remove_prefix(slash + 1)) {
    if (const std::string_view folder = path.substr(0, slash + 1); !PartitionKeys(folder).empty()) {
      name += folder;
    }
  }
  const std::string digits = Cat(number);
  return Cat(name, "part-", std::string(kDigits - std::min(kDigits, digits.size()), '0'), digits,
             ".parquet");
}

std::vector<SourceFile> ChooseSample(Store& store, const std::vector<SourceFile>& files,
                                     const std::vector<std::string>& columns, uint64_t bytes) {
  struct Candidate {
    size_t file = 0;
    std::vector<GroupSize> groups;
  };
  std::vector<Candidate> candidates;
  uint64_t offered = 0;
  for (const size_t file : SpreadOrder(files.size())) {
    if (offered >= bytes) {
      break;
    }
    std::vector<GroupSize> groups = GroupSizes(store, files[file].info, columns);
    if (!groups.empty()) {
      uint64_t whole = 0;
      for (const GroupSize& group : groups) {
        whole += group.bytes;
      }
      offered += std::min(whole, std::max(CeilDiv(bytes, kLeastSampledFiles), groups[0].bytes));
      candidates.push_back({file, std::move(groups)});
    }
  }

  // The files give a row group each in turn, as long as that brings the total nearer to `bytes`.
  std::map<size_t, uint64_t> rows_by_file;
  uint64_t taken = 0;
  for (size_t turn = 0; !candidates.empty(); ++turn) {
    for (Candidate& candidate : candidates) {
      const GroupSize next = candidate.groups[turn];
      if (rows_by_file.empty() || taken + next.bytes / 2 <= bytes) {
        taken += next.bytes;
        rows_by_file[candidate.file] += next.rows;
      } else {
        candidate.groups.clear();
      }
    }
    std::erase_if(candidates,
                  [&](const Candidate& done) { return done.groups.size() <= turn + 1; });
  }
  std::vector<SourceFile> sample;
  sample.reserve(rows_by_file.size());
  for (const auto& [file, rows] : rows_by_file) {
    sample.push_back({files[file].info, files[file].name, rows});
  }
  return sample;
}

}  // namespace pqfeed
