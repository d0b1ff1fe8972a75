// Reads the bytes of a dataset's columns and decompresses them into a small buffer. It parses and
// decodes nothing, since suite/pages.py has listed the requests and the pages within them.
//
// The variant is a way to read (pread, mmap, direct or s3) and a number of threads.
// suite/epoch.py describes the protocol.

#include <curl/curl.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <format>
#include <fstream>
#include <future>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "format/codec.h"

namespace pqfeed {
namespace {

using Job = std::map<std::string, std::string>;

struct Page {
  size_t offset = 0;  // within its request
  size_t size = 0;
  size_t uncompressed = 0;
};

struct Request {
  std::string file;
  uint64_t offset = 0;
  size_t size = 0;
  std::vector<Page> pages;
};

struct OpenFile {
  int descriptor = -1;
  const std::byte* mapping = nullptr;
};

void Require(bool condition, const char* failure) {
  if (!condition) {
    throw std::runtime_error(failure);
  }
}

std::span<std::byte> Room(Buffer& buffer, size_t size) {
  if (buffer.size() < size) {
    buffer = Buffer(std::max<size_t>(size, kHugePage));
  }
  return {buffer.data(), size};
}

std::vector<Request> ReadPlan(const std::string& path) {
  std::vector<Request> requests;
  std::ifstream plan(path);
  for (std::string line; std::getline(plan, line);) {
    std::istringstream words(line);
    Request& request = requests.emplace_back();
    words >> request.file >> request.offset >> request.size;
    for (Page page; words >> page.offset >> page.size >> page.uncompressed;) {
      request.pages.push_back(page);
    }
  }
  Require(!requests.empty(), "no requests are listed");
  return requests;
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any
  Require(value != nullptr, "a variable for S3 is not set");
  return value;
}

size_t Receive(char* data, size_t /*one*/, size_t size, void* rest) {
  auto& out = *static_cast<std::span<std::byte>*>(rest);
  if (size > out.size()) {
    return 0;
  }
  std::memcpy(out.data(), data, size);
  out = out.subspan(size);
  return size;
}

class S3Connection {
 public:
  void Get(const std::string& folder, const Request& request, std::span<std::byte> out) {
    const std::string url = std::format("{}/{}/{}", Variable("AWS_ENDPOINT_URL"),
                                        folder.substr(std::strlen("s3://")), request.file);
    const std::string range =
        std::format("{}-{}", request.offset, request.offset + request.size - 1);
    const std::string keys =
        Variable("AWS_ACCESS_KEY_ID") + ":" + Variable("AWS_SECRET_ACCESS_KEY");
    const std::string signing = "aws:amz:" + Variable("AWS_REGION") + ":s3";
    CURL* curl = curl_.get();
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
    curl_easy_setopt(curl, CURLOPT_USERPWD, keys.c_str());
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signing.c_str());
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &out);
    Require(curl_easy_perform(curl) == CURLE_OK && out.empty(), "a request failed or was short");
  }

 private:
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

class Epoch {
 public:
  explicit Epoch(const Job& job) : folder_(job.at("folder")), requests_(ReadPlan(job.at("plan"))) {
    std::istringstream(job.at("variant")) >> way_ >> threads_;
  }

  void Read() {
    if (way_ != "s3") {
      OpenFiles();
    }
    std::vector<std::future<void>> workers(threads_);
    for (auto& worker : workers) {
      worker = std::async(std::launch::async, [this] { Work(); });
    }
    for (auto& worker : workers) {
      worker.get();
    }
  }

 private:
  void OpenFiles() {
    for (const Request& request : requests_) {
      OpenFile& file = files_[request.file];
      if (file.descriptor >= 0) {
        continue;
      }
      const auto path = std::filesystem::path(folder_) / request.file;
      file.descriptor = open(path.c_str(), O_RDONLY | (way_ == "direct" ? O_DIRECT : 0));
      Require(file.descriptor >= 0, "a file could not be opened");
      if (way_ == "mmap") {
        void* start = mmap(nullptr, file_size(path), PROT_READ, MAP_SHARED, file.descriptor, 0);
        Require(start != MAP_FAILED, "a file could not be mapped");
        file.mapping = static_cast<const std::byte*>(start);
      }
    }
  }

  void Work() {
    S3Connection connection;
    Buffer stored;
    Buffer decompressed;
    for (size_t index = next_++; index < requests_.size(); index = next_++) {
      const Request& request = requests_[index];
      const Bytes bytes = Fetch(request, stored, connection);
      for (const Page& page : request.pages) {
        Decompress(Codec::kSnappy, bytes.subspan(page.offset, page.size),
                   Room(decompressed, page.uncompressed));
      }
    }
  }

  Bytes Fetch(const Request& request, Buffer& buffer, S3Connection& connection) const {
    if (way_ == "s3") {
      const auto out = Room(buffer, request.size);
      connection.Get(folder_, request, out);
      return out;
    }
    const OpenFile& file = files_.at(request.file);
    if (way_ == "mmap") {
      const Bytes mapped(file.mapping + request.offset, request.size);
      if (request.pages.empty()) {
        std::ranges::copy(mapped, Room(buffer, request.size).begin());
      }
      return mapped;
    }
    const size_t block = way_ == "direct" ? 4096 : 1;
    const size_t before = request.offset % block;
    const auto out = Room(buffer, (before + request.size + block - 1) / block * block);
    const ssize_t got = pread(file.descriptor, out.data(), out.size(), request.offset - before);
    Require(std::cmp_greater_equal(got, before + request.size), "a read failed or was short");
    return out.subspan(before, request.size);
  }

  std::string folder_;
  std::vector<Request> requests_;
  std::string way_;
  size_t threads_ = 0;
  std::map<std::string, OpenFile> files_;
  std::atomic<size_t> next_ = 0;
};

}  // namespace
}  // namespace pqfeed

int main(int argc, char** argv) {
  try {
    pqfeed::Job job;
    for (const std::string word : std::span(argv + 1, argv + argc)) {
      const size_t equals = word.find('=');
      job[word.substr(0, equals)] = word.substr(equals + 1);
    }
    curl_global_init(CURL_GLOBAL_DEFAULT);
    pqfeed::Epoch epoch(job);
    std::cout << "ready\n" << std::flush;
    std::cin.get();
    epoch.Read();
    std::cout << "done " << job.at("rows") << "\n" << std::flush;
    std::cin.ignore(std::numeric_limits<std::streamsize>::max());
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
