#include "engine/window_feed.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "base/checked.h"
#include "engine/gather_fill.h"

namespace pqfeed {
namespace {

/// How a window is cut for reading.
struct Pieces {
  Pieces(const RowSource& source, const Windows& windows)
      : format(source.window_format()), row_bytes(WindowBytesPerRow(source)) {
    // One that is packed into records should still be in the processor's cache by then. One that is
    // kept should lie in huge pages.
    const uint64_t bytes = Block::LayoutOf(*format).unpacked.empty() ? 2 * kMiB : 16 * kMiB;
    const uint64_t most = windows.most_rows();
    const auto spanning = static_cast<uint64_t>(static_cast<double>(bytes) *
                                                std::clamp(windows.density(), 1.0 / 32, 1.0));
    const bool is_sparse = windows.rows_together() == UINT64_MAX;
    // Pieces of a small window are still large enough to be worth a task.
    const uint64_t small = std::max(most / 64, std::min(most / 4, 256 * kKiB / row_bytes));
    rows = std::bit_floor(
        std::max<uint64_t>(std::min((is_sparse ? spanning : bytes) / row_bytes, small), 1));
    per_window = std::max<uint64_t>(CeilDiv(most, rows), 1);
    window_bytes = CheckedMul(most, row_bytes + windows.bytes_per_row());
  }

  uint64_t BytesWith(size_t windows) const {
    return CheckedAdd(CheckedMul(windows, window_bytes), format->BytesFor(rows));
  }

  std::shared_ptr<const BatchFormat> format;
  uint64_t row_bytes;
  uint64_t rows;
  /// The last ones may be short or empty.
  uint64_t per_window;
  uint64_t window_bytes;
};

/// With two, the next window is read while this one is delivered.
size_t WantedWindows(const Order& order, const Windows& windows) {
  return windows.may_have_several() && order.options().prefetch > 0 ? 2 : 1;
}

class WindowFeed final : public Feed {
 public:
  WindowFeed(RowSource& source, const Order& order, JobQueue& queue,
             std::unique_ptr<Windows> windows, bool may_hold_two)
      : Feed(source, order, queue, std::make_shared<BatchFormat>(source.format()->Gathered())),
        windows_(std::move(windows)),
        cut_(source, *windows_),
        forwards_(!is_part_of_order() || order.reads_forwards()),
        held_(Admit(may_hold_two)),
        charge_(source.budget()),
        reading_(*this),
        pieces_(reading_, queue,
                std::make_shared<BatchPool>(cut_.format, cut_.rows, source.budget())) {}

  void Start(uint64_t first_step, uint64_t batches) override {
    windows_->Start(first_step, batches);
    batches_ = batches;
    count_ = batches == 0 ? 0 : windows_->WindowOf(batches - 1) + 1;
    Series::Shape shape =
        ShapeOfSteps(source_.dataset().sample_bytes + 64 * source_.dataset().columns.size());
    shape.first_priority = 0;
    steps_.Start(batches, shape, nullptr);
    is_kept_ = is_kept_ && drops_ == source_.drops();
    if (is_kept_ || count_ == 0) {
      progress_.begun = count_;
      return steps_.Allow(batches);
    }
    drops_ = source_.drops();
    const size_t workers = source_.WorkersAtOnce(order_.options().workers);
    const uint64_t piece_bytes = cut_.format->BytesFor(cut_.rows);
    // A piece is one task as a rule, however large, since tasks are cut by the bytes that they
    // copy.
    shape = Series::ShapeFor(workers, 1, piece_bytes, std::min(piece_bytes, kTaskBytes),
                             2 * source_.FreeBytes());
    shape.consumer = Series::Consumer::kNone;
    shape.batches_per_job = 1;
    pieces_.Start(count_ * cut_.per_window, shape,
                  forwards_ ? source_.NewReadAhead(
                                  queue_, workers,
                                  [this](std::vector<IdRange>& ids) { return Announce(ids); })
                            : nullptr);
    Lock lock(mutex_);
    BeginNextWindow(lock);
  }

  void Stop() override {
    Feed::Stop();
    pieces_.Stop();
    progress_ = {};
    for (Held& held : held_) {
      if (held.block && !is_kept_) {
        held.block->DropStrings();
      }
    }
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Held {
    std::unique_ptr<Block> block;
    std::vector<uint64_t> piece_bytes;
  };

  class Reading final : public Series::Source {
   public:
    explicit Reading(WindowFeed& feed) : feed_(feed) {}

   private:
    std::unique_ptr<Fill> NewFill() override { return feed_.source_.NewFill(feed_.queue_); }
    uint64_t RowsOf(uint64_t piece) const override { return feed_.RowsOfPiece(piece).size(); }
    void Describe(Fill::Request& request) override {
      const Windows& windows = *feed_.windows_;
      if (request.rows > 0) {
        windows.AppendIds(request.index / feed_.cut_.per_window, feed_.RowsOfPiece(request.index),
                          request.batch->id_ranges());
      }
      request.ids = request.batch->id_ranges();
      request.forwards = feed_.forwards_;
      request.rows_together = windows.rows_together();
      request.density = windows.density();
    }
    void OnSamples(size_t samples, uint64_t nanoseconds) override {
      if (feed_.is_part_of_order()) {
        feed_.CountRead(samples, nanoseconds);
      }
    }
    void OnFilled(const Fill::Request& request, Fill& fill, uint64_t /*nanoseconds*/) override {
      feed_.Store(request, fill);
    }
    void OnAdvance(uint64_t complete, const std::exception_ptr& error) override {
      feed_.OnStored(complete, error);
    }

    WindowFeed& feed_;
  };

  bool is_part_of_order() const { return order_.options().shuffle == Shuffle::kBlocks; }

  /// Returns how many windows it got room for.
  size_t Admit(bool may_hold_two) {
    const auto demand = [&](size_t held) {
      Demand all = is_part_of_order() ? DemandOfSteps(order_)
                                      : Demand{.streams = 0, .batches = 0, .can_do_without = true};
      all.window_bytes = cut_.BytesWith(held);
      return all;
    };
    size_t held = may_hold_two ? WantedWindows(order_, *windows_) : 1;
    // A second window is not worth leaving the reader no room to read ahead.
    if (source_.MemoryNeeded(demand(held)) + cut_.window_bytes / 8 > source_.budget()->limit()) {
      held = 1;
    }
    try {
      admission_ = source_.Admit(demand(held));
    } catch (...) {
      std::rethrow_exception(NamingTheWindow(std::current_exception()));
    }
    return held;
  }

  std::exception_ptr NamingTheWindow(const std::exception_ptr& error) const {
    try {
      std::rethrow_exception(error);
    } catch (const Error& cause) {
      if (cause.kind() == ErrorKind::kMemory && is_part_of_order()) {
        return std::make_exception_ptr(
            Error(ErrorKind::kMemory,
                  Cat(cause.what(), "; the batches include the shuffle buffer of ",
                      FormatBytes(cut_.window_bytes), ", which `window` can make smaller")));
      }
    } catch (...) {  // NOLINT(bugprone-empty-catch): returned as it is
    }
    return error;
  }

  Held& HeldFor(uint64_t window) { return held_[window % held_.size()]; }

  /// Within its window.
  Places RowsOfPiece(uint64_t piece) const {
    const uint64_t rows = windows_->RowsOfWindow(piece / cut_.per_window);
    const uint64_t begin = std::min(piece % cut_.per_window * cut_.rows, rows);
    return {begin, std::min(begin + cut_.rows, rows)};
  }

  bool Announce(std::vector<IdRange>& ids) {
    const Lock lock(mutex_);
    const uint64_t window = progress_.announced / cut_.per_window;
    if (window >= (windows_->knows_ids() ? count_ : progress_.prepared)) {
      return false;
    }
    const Places rows = RowsOfPiece(progress_.announced++);
    if (windows_->knows_ids() || window + 2 >= progress_.begun) {
      windows_->AppendIds(window, rows, ids);
    } else {
      ids.insert(ids.end(), rows.size(),
                 {0, 1});  // they have been read, and only their number matters
    }
    return true;
  }

  void BeginNextWindow(Lock& lock) {
    const uint64_t window = progress_.begun;
    // Preparing it sooner would only delay the one before.
    if (window < count_ && window == progress_.prepared &&
        window < progress_.delivered + held_.size() &&
        progress_.stored_pieces + cut_.per_window / 2 >= window * cut_.per_window &&
        !queue_.cancelled()) {
      ++progress_.begun;
      lock.unlock();
      queue_.Post(0, [this, window] { Prepare(window); });
    }
  }

  void Prepare(uint64_t window) {
    try {
      if (Held& held = HeldFor(window); held.block) {
        held.block->DropStrings();
      } else {
        AddCharge(Block::BytesFor(*cut_.format, windows_->most_rows()) +
                  windows_->most_rows() * windows_->bytes_per_row());
        held.piece_bytes.resize(cut_.per_window);
        held.block = std::make_unique<Block>(*cut_.format, windows_->most_rows(), cut_.rows);
      }
      windows_->Prepare(window);
    } catch (...) {
      Lock lock(mutex_);
      progress_.unprepared = std::current_exception();
      const uint64_t stored = progress_.stored_pieces;
      lock.unlock();
      return OnStored(stored, nullptr);
    }
    Lock lock(mutex_);
    ++progress_.prepared;
    lock.unlock();
    pieces_.Allow((window + 1) * cut_.per_window);
  }

  /// Less is charged if the sum wraps round.
  void AddCharge(uint64_t bytes) {
    const std::lock_guard lock(charge_mutex_);
    charge_.Resize(charge_.bytes() + bytes);
  }

  void Store(const Fill::Request& request, Fill& fill) {
    if (request.rows > 0) {
      Held& held = HeldFor(request.index / cut_.per_window);
      const size_t piece = request.index % cut_.per_window;
      const uint64_t bytes = held.block->Store(piece, *request.batch, fill.TakeStrings());
      request.batch->on_resize(0);
      AddCharge(bytes - held.piece_bytes[piece]);
      held.piece_bytes[piece] = bytes;
    }
  }

  void OnStored(uint64_t pieces, std::exception_ptr error) {
    const uint64_t stored = pieces / cut_.per_window;
    Lock lock(mutex_);
    progress_.stored_pieces = std::max(progress_.stored_pieces, pieces);
    is_kept_ = is_kept_ || (stored > 0 && windows_->is_resident());
    error = !error && stored == progress_.prepared ? progress_.unprepared : error;
    BeginNextWindow(lock);
    lock = {};
    if (stored > 0) {
      const auto all = std::views::iota(uint64_t{0}, batches_);
      steps_.Allow(std::ranges::partition_point(
                       all, [&](uint64_t batch) { return windows_->WindowOf(batch) < stored; }) -
                   all.begin());
    }
    if (error) {
      steps_.Abort(NamingTheWindow(error));
    }
  }

  std::unique_ptr<Fill> NewFill() override {
    return NewGatherFill(
        queue_, source_.grants(), *windows_,
        [this](uint64_t window) -> const Block& { return *HeldFor(window).block; });
  }
  uint64_t RowsOf(uint64_t batch) const override { return windows_->RowsOfBatch(batch); }
  void Describe(Fill::Request& /*request*/) override {}
  /// Other windows may hold other ranks' rows, and serve many epochs.
  void OnSamples(size_t samples, uint64_t nanoseconds) override {
    if (!is_part_of_order()) {
      CountRead(samples, nanoseconds);
    }
  }
  void OnAdvance(uint64_t complete, const std::exception_ptr& /*error*/) override {
    Lock lock(mutex_);
    progress_.delivered =
        std::max(progress_.delivered, complete == batches_ ? count_ : windows_->WindowOf(complete));
    BeginNextWindow(lock);
  }

  const std::unique_ptr<Windows> windows_;
  const Pieces cut_;
  const bool forwards_;
  std::shared_ptr<void> admission_;
  std::vector<Held> held_;
  std::mutex charge_mutex_;
  Reservation charge_;
  Reading reading_;
  Series pieces_;
  uint64_t batches_ = 0;
  uint64_t count_ = 0;
  uint64_t drops_ = 0;

  std::mutex mutex_;
  /// A resident window has been read, and serves later epochs.
  bool is_kept_ = false;
  struct {
    /// In windows.
    uint64_t delivered = 0;
    uint64_t prepared = 0;
    uint64_t begun = 0;
    uint64_t stored_pieces = 0;
    /// The pieces whose ids the read-ahead has been given.
    uint64_t announced = 0;
    std::exception_ptr unprepared;
  } progress_;
};

}  // namespace

uint64_t WindowBytesPerRow(const RowSource& source) {
  const auto format = source.window_format();
  const RowLayout layout = Block::LayoutOf(*format);
  uint64_t beside = format->delivers_samples ? format->sample_bytes : 0;
  for (const RowLayout::Field& field : layout.fields) {
    beside -=
        field.kind == RowLayout::Field::Kind::kValues ? std::min<uint64_t>(beside, field.bytes) : 0;
  }
  for (const size_t column : layout.unpacked) {
    beside += format->columns[column].is_fixed() ? 0 : sizeof(int64_t);
  }
  return layout.record_bytes + beside + beside / 16;
}

uint64_t BytesOfWindows(const RowSource& source, const Order& order, const Windows& windows) {
  return Pieces(source, windows).BytesWith(WantedWindows(order, windows));
}

std::unique_ptr<Feed> NewWindowFeed(RowSource& source, const Order& order, JobQueue& queue,
                                    std::unique_ptr<Windows> windows, bool may_hold_two) {
  return std::make_unique<WindowFeed>(source, order, queue, std::move(windows), may_hold_two);
}

}  // namespace pqfeed
