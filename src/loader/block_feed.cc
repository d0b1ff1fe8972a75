#include <algorithm>
#include <bit>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "base/checked.h"
#include "base/units.h"
#include "loader/feed.h"
#include "loader/line_reader.h"
#include "loader/mixed_batch.h"
#include "loader/window.h"

namespace pqfeed {
namespace {

/// A piece that is packed into records should still be in the processor's cache by then.
constexpr uint64_t kPackedPieceBytes = 2 * kMiB;
constexpr uint64_t kKeptPieceBytes = 16 * kMiB;
/// Pieces being read are memory beside the window, and are held to this part of it.
constexpr uint64_t kWindowPerPiecesInFlight = 4;
constexpr uint64_t kFewestPiecesPerWindow = 32;

/// A rank's steps, cut into windows whose lengths differ by a step at most. Processes that share
/// the rank first get a stretch of the steps each, so that no window is read twice. Of all this
/// only the windows bear on the order, and they do not depend on `max_steps` or on the threads.
class Windows {
 public:
  Windows(const DatasetInfo& dataset, const Order& order, const LoaderOptions& options)
      : order_(order),
        parts_(order.block_sizes().parts),
        window_steps_(order.block_sizes().window_rows / options.batch_size) {
    for (uint64_t part = 0; part < parts_.processes; ++part) {
      const uint64_t steps = std::max<uint64_t>(StepsOf(part), 1);
      const uint64_t count = CeilDiv(steps, window_steps_);
      most_windows_ = std::max(most_windows_, count);
      most_rows_ = std::max(most_rows_, CeilDiv(steps, count) * order.batch_rows());
    }
    const uint64_t piece_bytes =
        RowLayout(dataset.columns).unpacked.empty() ? kPackedPieceBytes : kKeptPieceBytes;
    const uint64_t row_bytes = WindowRowBytes(dataset);
    // Pieces of a small window are still large enough to be worth a task.
    const uint64_t small =
        std::max(most_rows_ / kFewestPiecesPerWindow,
                 std::min(most_rows_ / kWindowPerPiecesInFlight, 256 * kKiB / row_bytes));
    piece_rows_ = std::bit_floor(std::max<uint64_t>(std::min(piece_bytes / row_bytes, small), 1));
    pieces_in_flight_ =
        std::clamp<uint64_t>(pieces() / kWindowPerPiecesInFlight, 1, options.workers);
  }

  /// Turns to the stretch of the process that takes this step.
  void Start(uint64_t step) {
    const uint64_t own = parts_.ProcessOf(step);
    // The last stretch goes to the process of the last step, since its batch may be short.
    const uint64_t last = parts_.ProcessOf(std::max<uint64_t>(order_.uncapped_steps(), 1) - 1);
    begin_ = 0;
    for (uint64_t part = (last + 1) % parts_.processes; part != own;
         part = (part + 1) % parts_.processes) {
      begin_ += StepsOf(part);
    }
    steps_ = std::max<uint64_t>(StepsOf(own), 1);
    count_ = CeilDiv(steps_, window_steps_);
    first_ = parts_.Count(own * parts_.steps, step);
  }

  uint64_t most_windows() const { return most_windows_; }
  uint64_t most_rows() const { return most_rows_; }
  uint64_t piece_rows() const { return piece_rows_; }
  /// In each window. The last ones may be short or empty.
  uint64_t pieces() const { return CeilDiv(most_rows_, piece_rows_); }
  size_t pieces_in_flight() const { return pieces_in_flight_; }

  /// Batches count from the step given to Start.
  uint64_t WindowOf(uint64_t batch) const {
    return static_cast<uint64_t>((static_cast<__uint128_t>(StepOf(batch) + 1) * count_ - 1) /
                                 steps_);
  }
  Places PlacesOfBatch(uint64_t batch) const { return order_.PlacesAt(begin_ + StepOf(batch)); }
  Places PlacesOf(uint64_t window) const {
    return {order_.PlacesAt(begin_ + Share(steps_, window, count_)).begin,
            order_.PlacesAt(begin_ + Share(steps_, window + 1, count_) - 1).end};
  }
  Places PlacesOf(uint64_t window, uint64_t piece) const {
    const Places whole = PlacesOf(window);
    const uint64_t begin = std::min(whole.begin + piece * piece_rows_, whole.end);
    return {begin, std::min(begin + piece_rows_, whole.end)};
  }

 private:
  uint64_t StepsOf(uint64_t part) const {
    return parts_.Count(part * parts_.steps, order_.uncapped_steps());
  }
  /// Within the stretch.
  uint64_t StepOf(uint64_t batch) const {
    return parts_.processes > 1 ? first_ + batch : order_.turns().After(first_, batch);
  }

  const Order& order_;
  const Turns parts_;
  const uint64_t window_steps_;
  uint64_t most_windows_ = 1;
  uint64_t most_rows_ = 0;
  /// This process's stretch: where it begins, its steps and windows, and the first step to deliver.
  uint64_t begin_ = 0;
  uint64_t steps_ = 1;
  uint64_t count_ = 1;
  uint64_t first_ = 0;
  uint64_t piece_rows_ = 1;
  size_t pieces_in_flight_ = 1;
};

/// The `raw` and `null` readers' batches have only ids to mix.
std::vector<Column> MixedColumns(const Reader& reader) {
  return DeliversSamples(reader.kind()) ? reader.dataset().columns : std::vector<Column>();
}

/// A reader's budget counts batches of one size, so everything is stated in pieces.
Demand DemandFor(size_t held_windows, const Reader& reader, const Windows& windows,
                 const Order& order, const LoaderOptions& options) {
  const auto needed = [&](size_t batches, size_t rows) {
    return reader.MemoryNeeded({.batches = batches, .batch_rows = rows});
  };
  const auto batch_bytes = [&](size_t rows) { return needed(2, rows) - needed(1, rows); };
  const RowLayout layout(MixedColumns(reader));
  const uint64_t own_bytes =
      CheckedAdd(CheckedMul(held_windows * windows.most_rows(), layout.record_bytes),
                 CheckedMul(options.prefetch + 1, batch_bytes(order.batch_rows())));
  const uint64_t kept_pieces = layout.unpacked.empty() ? 0 : held_windows * windows.pieces();
  return {.batches = windows.pieces_in_flight() + kept_pieces +
                     CeilDiv(own_bytes, std::max<uint64_t>(batch_bytes(windows.piece_rows()), 1)),
          .batch_rows = windows.piece_rows(),
          .workers = options.workers};
}

/// With two, the next window is read while this one is delivered.
size_t WantedWindows(const Windows& windows, const LoaderOptions& options) {
  return windows.most_windows() > 1 && options.prefetch > 0 ? 2 : 1;
}

class BlockFeed final : public Feed, private BatchSource {
 public:
  BlockFeed(Reader& reader, const Order& order, const LoaderOptions& options)
      : reader_(reader),
        order_(order),
        options_(options),
        windows_(reader.dataset(), order, options),
        format_(std::make_shared<MixedFormat>(
            MixedFormat{reader.dataset().columns, RowLayout(MixedColumns(reader)),
                        DeliversSamples(reader.kind()), reader.dataset().sample_bytes})),
        pieces_(*this, reader) {
    const size_t held = Admit(reader);
    held_.reserve(held);
    while (held_.size() < held) {
      held_.emplace_back(*format_, windows_.most_rows(), windows_.piece_rows());
    }
  }

  BatchSource& batches() override { return *this; }

  Supply supply() override {
    return {.pieces = &pieces_,
            .depth = windows_.pieces_in_flight(),
            .needed_for = [this](uint64_t batch) { return PiecesUpTo(batch, 1); },
            .allowed_at = [this](uint64_t batch) { return PiecesUpTo(batch, held_.size()); }};
  }

  void Start(uint64_t first_step, uint64_t batches) override {
    windows_.Start(first_step);
    first_window_ = windows_.WindowOf(0);
    permuted_window_.reset();
    pieces_.Start(batches == 0 ? 0 : PiecesUpTo(batches - 1, 1), [this](uint64_t index) {
      return windows_.PlacesOf(first_window_ + index / windows_.pieces(),
                               index % windows_.pieces());
    });
  }

  void Stop() override { pieces_.Stop(); }

 private:
  class PieceReader final : public LineReader {
   public:
    PieceReader(BlockFeed& feed, Reader& reader)
        : LineReader(reader, feed.order_, feed.windows_.piece_rows(),
                     feed.options_.workers / feed.windows_.pieces_in_flight()),
          feed_(feed) {}

    void Fetch(Batch& batch, size_t slice) override {
      feed_.NamingTheWindow([&] { LineReader::Fetch(batch, slice); });
    }

    void Finish(uint64_t index, std::unique_ptr<Batch>& batch) override {
      feed_.NamingTheWindow([&] { LineReader::Finish(index, batch); });
      const uint64_t pieces = feed_.windows_.pieces();
      feed_.Held(feed_.first_window_ + index / pieces).Store(index % pieces, batch);
    }

   private:
    BlockFeed& feed_;
  };

  /// Returns how many windows it got room for.
  size_t Admit(Reader& reader) {
    const auto demand = [&](size_t held) {
      return DemandFor(held, reader, windows_, order_, options_);
    };
    // A second window is not worth leaving the reader no room to read ahead.
    const uint64_t room_to_read = windows_.most_rows() * WindowRowBytes(reader.dataset()) / 4;
    size_t held = WantedWindows(windows_, options_);
    if (reader.MemoryNeeded(demand(held)) + room_to_read > reader.stats().memory_limit_bytes) {
      held = 1;
    }
    NamingTheWindow([&] { admission_ = reader.Admit(demand(held)); });
    return held;
  }

  /// If `work` lacks memory, says how much of it the window really takes.
  void NamingTheWindow(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kMemory) {
        throw;
      }
      std::call_once(measured_, [&] {
        hidden_row_bytes_ = reader_.MeasureSampleBytes() - reader_.dataset().sample_bytes;
      });
      const uint64_t stated = WindowRowBytes(reader_.dataset());
      const uint64_t real = stated + hidden_row_bytes_;
      Fail(ErrorKind::kMemory, error.what(), "; the batches include the shuffle window of ",
           FormatBytes(windows_.most_rows() * real), ", which can be made smaller",
           real < 2 * stated ? ""
                             : Cat(" (rows are ", real / stated,
                                   " times as large as the footers show, so a window takes that "
                                   "many times the size that is asked for)"));
    }
  }

  Window& Held(uint64_t window) { return held_[window % held_.size()]; }
  /// The pieces of the windows before this batch's, and of `more` windows from there.
  uint64_t PiecesUpTo(uint64_t batch, uint64_t more) const {
    return (windows_.WindowOf(batch) - first_window_ + more) * windows_.pieces();
  }

  std::unique_ptr<Batch> NewBatch() override {
    return std::make_unique<MixedBatch>(format_, order_.batch_rows());
  }

  std::span<const Slice> Plan(uint64_t index, Batch& batch) override {
    const uint64_t window = windows_.WindowOf(index);
    const Places whole = windows_.PlacesOf(window);
    if (permuted_window_ != window) {
      permutation_ = TablePermutation(static_cast<uint32_t>(whole.size()),
                                      MixBits(order_.key() ^ MixBits(whole.begin)));
      permuted_window_ = window;
    }
    const Places own = windows_.PlacesOfBatch(index);
    auto& mixed = static_cast<MixedBatch&>(batch);
    permutation_.Fill(static_cast<uint32_t>(own.begin - whole.begin), mixed.Begin(own.size()));
    return mixed.Plan(Held(window), options_.workers);
  }

  void Fetch(Batch& batch, size_t slice) override { static_cast<MixedBatch&>(batch).Fetch(slice); }

  void Finish(uint64_t /*index*/, std::unique_ptr<Batch>& batch) override {
    static_cast<MixedBatch&>(*batch).Finish();
  }

  const Reader& reader_;
  const Order& order_;
  const LoaderOptions& options_;
  Windows windows_;
  const std::shared_ptr<const MixedFormat> format_;
  std::shared_ptr<void> admission_;
  std::once_flag measured_;
  uint64_t hidden_row_bytes_ = 0;
  std::vector<Window> held_;
  PieceReader pieces_;

  uint64_t first_window_ = 0;
  std::optional<uint64_t> permuted_window_;
  TablePermutation permutation_;
};

}  // namespace

std::unique_ptr<Feed> MakeBlockFeed(Reader& reader, const Order& order,
                                    const LoaderOptions& options) {
  return std::make_unique<BlockFeed>(reader, order, options);
}

Demand BlockFeedDemand(const Reader& reader, const Order& order, const LoaderOptions& options) {
  const Windows windows(reader.dataset(), order, options);
  return DemandFor(WantedWindows(windows, options), reader, windows, order, options);
}

}  // namespace pqfeed
