#include "probe/backend.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "base/fail.h"
#include "io/local/posix.h"
#include "io/path.h"
#include "io/store.h"

namespace pqfeed {
namespace {

/// The mount table writes spaces and the like as a backslash and three octal digits.
std::string Unescape(const std::string& field) {
  std::string text;
  for (size_t i = 0; i < field.size(); ++i) {
    if (field[i] == '\\' && i + 3 < field.size()) {
      text += static_cast<char>(std::strtol(field.substr(i + 1, 3).c_str(), nullptr, 8));
      i += 3;
    } else {
      text += field[i];
    }
  }
  return text;
}

/// FUSE and WebDAV mounts can carry keys in their source.
std::string WithoutSecrets(std::string source) {
  source.erase(0, source.rfind('@') + 1);
  return source.find('=') == std::string::npos ? source : "";
}

/// The last mount that covers the path wins, since it hides those made before it.
Backend FindMount(const std::string& real_path) {
  Backend backend;
  std::ifstream table("/proc/self/mounts");
  for (std::string line; std::getline(table, line);) {
    std::string source;
    std::string point;
    std::string type;
    std::istringstream(line) >> source >> point >> type;
    point = Unescape(point);
    const bool root_listed_late = point == "/" && backend.mount_point.size() > 1;
    if (!root_listed_late && JoinPath(real_path, "").starts_with(JoinPath(point, ""))) {
      backend = {
          .file_system = type, .mount_point = point, .device = WithoutSecrets(Unescape(source))};
    }
  }
  return backend;
}

std::string DeviceStatPath(dev_t device) {
  const std::string path = Cat("/sys/dev/block/", major(device), ":", minor(device), "/stat");
  return access(path.c_str(), R_OK) == 0 ? path : "";
}

std::string FindDeviceStatPath(const std::string& path, const std::string& source) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && major(status.st_dev) != 0) {
    return DeviceStatPath(status.st_dev);
  }
  // Btrfs gives its files a device number that belongs to no disk.
  if (stat(source.c_str(), &status) == 0 && S_ISBLK(status.st_mode)) {
    return DeviceStatPath(status.st_rdev);
  }
  return "";
}

std::optional<DeviceCounters> ReadNfsCounters(const std::string& mount_point,
                                              const std::string& path) {
  std::optional<DeviceCounters> counters;
  bool ours = false;
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name;
    std::string skipped;
    words >> name;
    if (name == "device") {  // device SOURCE mounted on POINT with fstype TYPE
      words >> skipped >> skipped >> skipped >> name;
      ours = Unescape(name) == mount_point;
    } else if (ours && name == "bytes:") {  // the fifth is what the server sent
      words >> skipped >> skipped >> skipped >> skipped >> counters.emplace().bytes;
    } else if (ours && counters && (name == "READ:" || name == "READ_PLUS:")) {
      std::array<uint64_t, 8> fields{};  // the calls come first, and their whole time last
      for (uint64_t& field : fields) {
        words >> field;
      }
      counters->reads += fields.front();
      counters->milliseconds += fields.back();
    }
  }
  return counters;
}

}  // namespace

Backend DescribeBackend(const std::string& path, const StorageOptions& options) {
  if (IsRemoteAddress(path)) {
    const std::string name(StoreNameOf(path));
    const std::string endpoint(OpenStore(path, {.s3 = options.s3})->traits().endpoint);
    const std::string shown = PublicAddress(path);
    return {.file_system = name,
            .io_mode = name,
            .endpoint =
                endpoint.empty() ? shown.substr(0, shown.find('/', name.size() + 3)) : endpoint};
  }
  std::error_code ignored;
  const std::string real_path = std::filesystem::canonical(NearestExisting(path), ignored);
  Backend backend = FindMount(real_path);
  const std::string& type = backend.file_system;
  backend.io_mode = options.direct_io ? "direct" : "buffered";
  // Opening a data file would show in a trace as an open that the results do not count.
  const bool in_folder =
      real_path != backend.mount_point && std::filesystem::is_regular_file(real_path, ignored);
  const std::string place =
      in_folder ? std::filesystem::path(real_path).parent_path().string() : real_path;
  backend.in_memory = LivesInMemory(Descriptor(open(place.c_str(), O_PATH | O_CLOEXEC)).get());
  backend.device_stat_path = FindDeviceStatPath(real_path, backend.device);
  const bool on_disk = backend.device.starts_with("/dev/") || !backend.device_stat_path.empty();
  backend.counts_fetched_bytes =
      !backend.in_memory && !type.starts_with("fuse") && (on_disk || type == "overlay");
  return backend;
}

Backend DescribeBackendOfFiles(const std::vector<std::string>& paths,
                               const StorageOptions& options) {
  if (IsRemoteAddress(paths.at(0))) {
    return DescribeBackend(paths.front(), options);
  }
  struct Holding {
    uint64_t bytes = 0;
    std::string example;
  };
  std::map<dev_t, Holding> devices;
  for (const std::string& path : paths) {
    if (struct stat status{}; stat(path.c_str(), &status) == 0) {
      Holding& holding = devices.try_emplace(status.st_dev, Holding{0, path}).first->second;
      holding.bytes += status.st_size;
    }
  }
  const auto most =
      std::ranges::max_element(devices, {}, [](const auto& each) { return each.second.bytes; });
  Backend backend =
      DescribeBackend(devices.empty() ? paths.front() : most->second.example, options);
  for (const auto& [device, holding] : devices) {
    if (std::string point = DescribeBackend(holding.example, options).mount_point;
        point != backend.mount_point) {
      backend.other_mount_points.push_back(std::move(point));
    }
  }
  return backend;
}

std::optional<DeviceCounters> ReadDeviceCounters(const Backend& backend,
                                                 const std::string& mount_statistics) {
  if (backend.is_nfs()) {
    return ReadNfsCounters(backend.mount_point, mount_statistics);
  }
  constexpr uint64_t kSector = 512;  // whatever the device's own sector size
  uint64_t reads = 0;
  uint64_t merged = 0;
  uint64_t sectors = 0;
  uint64_t milliseconds = 0;
  if (!(std::ifstream(backend.device_stat_path) >> reads >> merged >> sectors >> milliseconds)) {
    return std::nullopt;
  }
  return DeviceCounters{reads, sectors * kSector, milliseconds};
}

std::optional<uint64_t> ProcessFetchedBytes(const Backend& backend) {
  if (!backend.counts_fetched_bytes) {
    return std::nullopt;
  }
  std::ifstream counts("/proc/self/io");
  std::string name;
  for (uint64_t value = 0; counts >> name >> value;) {
    if (name == "read_bytes:") {
      return value;
    }
  }
  return std::nullopt;
}

}  // namespace pqfeed
