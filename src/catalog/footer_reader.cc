#include "catalog/footer_reader.h"

#include <algorithm>
#include <future>
#include <string_view>
#include <utility>

#include "base/cancel.h"
#include "base/fail.h"
#include "catalog/error_place.h"
#include "io/host_cache.h"

namespace pqfeed {
namespace {

/// The footer's length and the magic number.
constexpr uint64_t kTrailerBytes = 8;
constexpr uint64_t kMagicBytes = 4;
/// Enough for most footers to arrive in one request.
constexpr uint64_t kFirstRead = 32 * kKiB;
constexpr uint64_t kLargestFirstGuess = 256 * kKiB;

uint64_t FooterLength(Bytes tail, uint64_t size) {
  const std::string_view text(reinterpret_cast<const char*>(tail.data()), tail.size());
  if (size < kMagicBytes + kTrailerBytes) {
    Corrupt("not a Parquet file: it has only ", size, " bytes");
  }
  if (text.ends_with("PARE")) {
    Fail(ErrorKind::kUnsupported, "the file is encrypted");
  }
  if (!text.ends_with("PAR1")) {
    if (tail.size() == size && text.starts_with("version https://git-lfs.")) {
      Corrupt("this is a Git LFS pointer, and not the file itself; fetch that with `git lfs pull`");
    }
    Corrupt("not a Parquet file, or a truncated one: it does not end in PAR1");
  }
  const uint64_t length = LoadUnaligned<uint32_t>(&tail[tail.size() - kTrailerBytes]);
  if (length == 0 || length > size - kMagicBytes - kTrailerBytes) {
    Corrupt("damaged footer: it claims ", length, " bytes in a file of ", size);
  }
  if (length > kMaxFooterBytes) {
    Fail(ErrorKind::kUnsupported, "the footer's ", length, " bytes are past the limit of ",
         FormatBudget(kMaxFooterBytes));
  }
  return length;
}

/// A read that the first of a host's processes makes for all. It takes a thread, since it may wait
/// for another process.
class SharedRead final : public PendingRead {
 public:
  SharedRead(File& file, uint64_t offset, std::span<std::byte> out)
      : done_(std::async(std::launch::async, [this, &file, offset, out] {
          const CancelScope scope(&dropped_);
          Read(file, offset, out);
        })) {}
  ~SharedRead() override {
    dropped_ = true;
    done_.wait();
  }

  void Wait() override {
    while (done_.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      ThrowIfCancelled();
    }
    done_.get();
  }
  void OnDone(std::function<void()> done) override {
    done_.wait();
    done();
  }

 private:
  /// Of a file's end, only the footer is stored and filled in.
  static void Read(File& file, uint64_t offset, std::span<std::byte> out) {
    const uint64_t size = file.info().size;
    const auto fetch = [&] {
      file.ReadAt(offset, out);
      const uint64_t used =
          offset + out.size() == size ? FooterLength(out, size) + kTrailerBytes : out.size();
      const Bytes kept = out.last(std::min<uint64_t>(used, out.size()));
      return std::string(reinterpret_cast<const char*>(kept.data()), kept.size());
    };
    // Processes guess the length of a footer differently, so any end that holds enough will do.
    const auto is_enough = [&](std::string_view kept) {
      return kept.size() >= out.size() ||
             (offset + out.size() == size &&
              kept.size() == FooterLength(std::as_bytes(std::span(kept)), size) + kTrailerBytes);
    };
    const std::string kept =
        HostCache::Default().Get(Cat("footer 1 ", offset + out.size(), " ", file.SharedName()),
                                 fetch, {.accept = is_enough});
    const size_t count = std::min(kept.size(), out.size());
    CopyBytes(std::as_bytes(std::span(kept).last(count)), out.last(count).data());
  }

  std::atomic<bool> dropped_ = false;
  std::shared_future<void> done_;
};

std::unique_ptr<PendingRead> StartFooterRead(File& file, uint64_t offset,
                                             std::span<std::byte> out) {
  return file.SharedName().empty() ? file.StartRead(offset, out)
                                   : std::make_unique<SharedRead>(file, offset, out);
}

}  // namespace

FooterBytes ReadFooterBytes(File& file) {
  try {
    const uint64_t size = file.info().size;
    FooterBytes footer{.buffer = Buffer(std::min(size, kFirstRead))};
    file.ReadAt(size - footer.buffer.size(), footer.buffer.span());
    const uint64_t bytes = FooterLength(footer.buffer.span(), size) + kTrailerBytes;
    if (bytes > footer.buffer.size()) {
      const Buffer tail = std::exchange(footer.buffer, Buffer(bytes));
      CopyBytes(tail.span(), footer.buffer.data() + (bytes - tail.size()));
      file.ReadAt(size - bytes, footer.buffer.span().first(bytes - tail.size()));
    }
    footer.bytes = footer.buffer.span().last(bytes).first(bytes - kTrailerBytes);
    return footer;
  } catch (...) {
    RethrowAt(file, file.info().path);
  }
}

FooterReader::FooterReader(HandlePool& handles, size_t begin, size_t end, const StorageCosts& costs,
                           std::shared_ptr<MemoryBudget> budget)
    : handles_(handles),
      next_(begin),
      end_(end),
      costs_(costs),
      budget_(std::move(budget)),
      first_read_(costs.cached ? kFirstRead
                               : std::clamp(costs.gap_bytes, kFirstRead, kLargestFirstGuess)) {}

uint64_t FooterReader::MostBytesAhead() const {
  return std::min(256 * kMiB, (budget_->limit() - budget_->used()) / 6);
}

void FooterReader::Allocate(FooterBytes& footer, uint64_t bytes) {
  footer.reservation = Reservation(budget_, bytes);
  footer.buffer = Buffer(bytes);
  queued_bytes_ += bytes;
}

void FooterReader::StartMore() {
  for (; next_ < end_ && queue_.size() < std::max<size_t>(costs_.depth, 1); ++next_) {
    const uint64_t size = handles_.files()[next_].size;
    const uint64_t bytes = std::min({size, first_read_, std::max(kFirstRead, MostBytesAhead())});
    if (!queue_.empty() &&
        queued_bytes_ + queue_.size() * costs_.bounce_bytes + bytes > MostBytesAhead()) {
      return;
    }
    std::shared_ptr<File> file = queue_.empty() ? handles_.Get(next_) : handles_.TryGet(next_);
    // A shared read holds a lock file too.
    if (!file || (!file->SharedName().empty() && 2 * queue_.size() > costs_.depth)) {
      return;
    }
    Fetch& fetch = queue_.emplace_back(Fetch{.footer = {.file = next_}, .file = std::move(file)});
    Allocate(fetch.footer, bytes);
    if (bytes > 0) {
      fetch.read = StartFooterRead(*fetch.file, size - bytes, fetch.footer.buffer.span());
    }
  }
}

void FooterReader::Measure(Fetch& fetch) {
  try {
    if (fetch.read) {
      fetch.read->Wait();
      fetch.read.reset();
    }
    fetch.length = FooterLength(fetch.footer.buffer.span(), fetch.file->info().size);
  } catch (...) {
    RethrowAt(*fetch.file, fetch.file->info().path);
  }
  if (!costs_.cached) {  // the files of a dataset have footers of much the same size
    first_read_ = std::max(first_read_, fetch.length + fetch.length / 8 + kTrailerBytes);
  }
}

void FooterReader::StartRest(Fetch& fetch) {
  const uint64_t bytes = fetch.length + kTrailerBytes;
  if (bytes > fetch.footer.buffer.size()) {
    if (bytes > budget_->limit() - budget_->used()) {
      throw FooterTooLarge(Cat(fetch.file->info().path, ": the memory budget has no room for its ",
                               "footer of ", FormatBytes(bytes)),
                           bytes);
    }
    const FooterBytes tail = std::exchange(fetch.footer, {.file = fetch.footer.file});
    queued_bytes_ -= tail.buffer.size();
    Allocate(fetch.footer, bytes);
    const std::span<std::byte> rest = fetch.footer.buffer.span().first(bytes - tail.buffer.size());
    CopyBytes(tail.buffer.span(), rest.data() + rest.size());
    fetch.read = StartFooterRead(*fetch.file, fetch.file->info().size - bytes, rest);
  }
  fetch.footer.bytes = fetch.footer.buffer.span().last(bytes).first(fetch.length);
}

FooterBytes FooterReader::Next() {
  ThrowIfCancelled();
  StartMore();
  // While the first file waits for a second read, those behind it can start theirs.
  for (; started_ < queue_.size() && (started_ == 0 || queue_.front().read); ++started_) {
    Fetch& fetch = queue_[started_];
    Measure(fetch);
    if (started_ > 0 && queued_bytes_ + fetch.length > MostBytesAhead()) {
      break;
    }
    StartRest(fetch);
  }
  if (queue_.front().read) {
    queue_.front().read->Wait();
    queue_.front().read.reset();
  }
  FooterBytes footer = std::move(queue_.front().footer);
  queue_.pop_front();
  --started_;
  queued_bytes_ -= footer.buffer.size();
  return footer;
}

}  // namespace pqfeed
