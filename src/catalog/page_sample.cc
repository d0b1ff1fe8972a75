#include "catalog/page_sample.h"

#include <algorithm>
#include <vector>

#include "base/buffer.h"
#include "base/checked.h"
#include "base/parallel.h"
#include "base/units.h"
#include "format/footer.h"

namespace pqfeed {
namespace {

constexpr uint64_t kRangeBytes = 4 * kKiB;
constexpr uint64_t kMostSampledFiles = 1024;
constexpr uint64_t kMostRangesPerFile = 16;
constexpr uint64_t kWantedRanges = 256;

}  // namespace

uint64_t HashPageSample(HandlePool& handles, const StorageCosts& costs, bool waits_out_outages) {
  const uint64_t files = std::min<uint64_t>(handles.files().size(), kMostSampledFiles);
  const uint64_t ranges = std::clamp<uint64_t>(kWantedRanges / files, 1, kMostRangesPerFile);
  std::vector<uint64_t> hashes(files * ranges);
  ParallelFor(hashes.size(), std::max<size_t>(costs.depth, 1), [&](size_t index) {
    const WithoutWaitingForOutages scope(!waits_out_outages);
    const std::shared_ptr<File> file =
        handles.Get(Share(handles.files().size(), index / ranges, files));
    const uint64_t size = file->info().size;
    // From the middle of each part: a file's first bytes are often a dictionary, which has no
    // order.
    const uint64_t begin = Share(size, index % ranges, ranges);
    const uint64_t part = Share(size, index % ranges + 1, ranges) - begin;
    const Buffer bytes(std::min(part, kRangeBytes));
    file->ReadAt(begin + (part - bytes.size()) / 2, bytes.span());
    file->CheckUnchanged();
    hashes[index] = HashBytes(bytes.span());
  });
  return std::max<uint64_t>(HashBytes(std::as_bytes(std::span(hashes))), 1);
}

}  // namespace pqfeed
