// A table's floor: the bytes of its columns are read and decompressed into one small buffer, and
// nothing is parsed or decoded. The variant "pread" reads them; "mmap" takes them from files that
// stay mapped. suite/pages.py lists where they are.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "format/codec.h"
#include "protocol.h"

namespace pqfeed {
namespace {

class FloorContender {
 public:
  explicit FloorContender(const Job& job)
      : mapped_(job.Text("variant") == "mmap"), compressed_(job.Text("codec") == "snappy") {
    std::ifstream list(job.Text("ranges"));
    for (Range range; list >> range.file >> range.offset >> range.size >> range.uncompressed;) {
      ranges_.push_back(range);
    }
    std::vector<std::filesystem::path> paths(
        std::filesystem::directory_iterator(job.Text("folder")), {});
    std::erase_if(paths, [](const auto& path) { return path.extension() != ".parquet"; });
    std::ranges::sort(paths);
    for (const auto& path : paths) {
      files_.push_back(open(path.c_str(), O_RDONLY));
      const void* start = mmap(nullptr, file_size(path), PROT_READ, MAP_SHARED, files_.back(), 0);
      Require(start != MAP_FAILED, "a file could not be mapped");
      mappings_.push_back(static_cast<const char*>(start));
    }
    Require(!ranges_.empty(), "no pages are listed");
  }

  /// Always the whole table.
  uint64_t Pass(const std::string& /*verb*/, uint64_t rows) {
    for (const Range& range : ranges_) {
      const char* stored = mappings_.at(range.file) + range.offset;
      if (!mapped_) {
        char* read = Room(read_, range.size);
        Require(
            std::cmp_equal(pread(files_[range.file], read, range.size, range.offset), range.size),
            "a read failed or was short");
        stored = read;
      }
      if (compressed_) {
        Decompress(Codec::kSnappy, std::as_bytes(std::span(stored, range.size)),
                   std::as_writable_bytes(
                       std::span(Room(decompressed_, range.uncompressed), range.uncompressed)));
      } else if (mapped_) {
        std::memcpy(Room(read_, range.size), stored, range.size);
      }
    }
    return rows;
  }

 private:
  struct Range {
    size_t file = 0;
    uint64_t offset = 0;
    size_t size = 0;
    size_t uncompressed = 0;
  };

  static void Require(bool condition, const char* failure) {
    if (!condition) {
      throw std::runtime_error(failure);
    }
  }

  static char* Room(Buffer& buffer, size_t size) {
    if (buffer.size() < size) {
      buffer = Buffer(std::max<size_t>(size, kHugePage));
    }
    return reinterpret_cast<char*>(buffer.data());
  }

  bool mapped_;
  bool compressed_;
  std::vector<Range> ranges_;
  std::vector<int> files_;
  std::vector<const char*> mappings_;
  Buffer read_;
  Buffer decompressed_;
};

}  // namespace
}  // namespace pqfeed

int main(int argc, char** argv) { return pqfeed::Serve<pqfeed::FloorContender>(argc, argv); }
