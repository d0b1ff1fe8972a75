#include "io/http/remote_store.h"

#include "base/fail.h"
#include "io/path.h"

namespace pqfeed {
namespace {

class ObjectFile final : public File {
 public:
  ObjectFile(std::shared_ptr<HttpClient> client, const FileInfo& info, std::string shared_name)
      : client_(std::move(client)),
        version_(std::make_shared<ObjectVersion>(info)),
        shared_name_(std::move(shared_name)) {}

  const FileInfo& info() const override { return version_->info(); }

  std::string SharedName() const override { return shared_name_; }

  void ReadAt(uint64_t offset, std::span<std::byte> out) override {
    client_->Call(Get(offset, out));
  }

  std::unique_ptr<PendingRead> StartRead(uint64_t offset, std::span<std::byte> out) override {
    return client_->Start(Get(offset, out));
  }

  void CheckUnchanged() override {
    client_->RequireOurs(info().path);
    version_->RequireUnchanged();
  }

 private:
  HttpCall Get(uint64_t offset, std::span<std::byte> out) {
    CheckUnchanged();
    if (offset > info().size || out.size() > info().size - offset) {
      Corrupt(info().path, ": ", out.size(), " bytes at offset ", offset,
              " lie past the end of the file, which has ", info().size);
    }
    return {.address = info().path, .object = version_, .offset = offset, .out = out};
  }

  std::shared_ptr<HttpClient> client_;
  std::shared_ptr<ObjectVersion> version_;
  const std::string shared_name_;
};

bool AnyPartSkipped(std::string_view relative, const std::function<bool(std::string_view)>& skip) {
  for (; !relative.empty(); relative.remove_suffix(relative.empty() ? 0 : 1)) {
    if (skip(BaseName(relative))) {
      return true;
    }
    relative = FolderOf(relative);
  }
  return false;
}

}  // namespace

std::vector<FileInfo> RemoteStore::List(const std::string& folder,
                                        const std::function<bool(std::string_view)>& skip) {
  std::vector<FileInfo> files = Entries(folder, true);
  const size_t prefix = folder.find_last_not_of('/') + 2;
  std::erase_if(files, [&](const FileInfo& file) {
    return file.is_folder || AnyPartSkipped(std::string_view(file.path).substr(prefix), skip);
  });
  return files;
}

std::shared_ptr<File> RemoteStore::OpenObject(const FileInfo& info, std::string shared_name) {
  client_->session().meter().AddOpen();
  return std::make_shared<ObjectFile>(client_, info, std::move(shared_name));
}

void RemoteStore::MakeFolder(const std::string& path) { RefuseWriting(path); }
std::unique_ptr<NewFile> RemoteStore::Create(const std::string& path) { RefuseWriting(path); }
void RemoteStore::Remove(const std::string& path) { RefuseWriting(path); }

std::optional<HttpResponse> CallIfExists(HttpClient& client, HttpCall call) {
  try {
    return client.Call(std::move(call));
  } catch (const HttpRefusal& refusal) {
    if (refusal.status() != 404) {
      throw;
    }
    return std::nullopt;
  }
}

}  // namespace pqfeed
