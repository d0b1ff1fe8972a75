#include "decode/row_copy.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/checked.h"
#include "base/streaming_copy.h"
#include "base/units.h"
#include "batch/with_width.h"
#include "format/kernels.h"
#include "plan/field_places.h"

namespace pqfeed {
namespace {

/// Slots [begin, end) at some depth.
struct Slots {
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t size() const { return end - begin; }
};

Slots Inside(const PageRows::Lists& lists, Slots slots) {
  return {lists.starts[slots.begin], lists.starts[slots.end]};
}

std::span<const uint8_t> MaskOf(const std::vector<uint8_t>& valid, Slots slots) {
  return std::span(valid).subspan(slots.begin, slots.size());
}

Slots RowsOf(const PagePlace& place, const RowRun& run) {
  const auto in_page = [&](uint64_t row) {
    return static_cast<uint32_t>(std::clamp(row, place.first_row, place.end_row) - place.first_row);
  };
  return {in_page(run.first), in_page(run.end())};
}

Slots ValueSlots(const PageToCopy& from, const Field& field, Slots rows) {
  const PageRows& page = from.page.data.rows;
  for (const PageRows::Lists& lists : page.lists) {
    rows = Inside(lists, rows);
  }
  if (!page.lists.empty() || field.lengths.empty()) {
    return rows;
  }
  const auto start = [&, row_values = field.column.row_values(),
                      carry = from.place.carry](uint64_t row) {
    return static_cast<uint32_t>(
        std::min<uint64_t>(std::max(row * row_values, carry) - carry, page.value_slots));
  };
  return {start(rows.begin), start(rows.end)};
}

ByteRange InFile(const PageToCopy& from, ByteRange values) {
  const uint64_t offset = from.place.range.end - from.page.data.values.size();
  return {offset + values.begin, offset + values.end};
}

/// Puts runs of rows end to end. `source` has all rows from the first run's to the last one's.
void JoinRuns(std::span<const RowRun> runs, const std::byte* source, size_t width,
              std::span<std::byte> out) {
  // A move of fixed size has no branch on the run's length. The next one overwrites its excess,
  // which the source has too, since what is left of it is no shorter than what is left of `out`.
  constexpr size_t kMove = 64;
  const uint64_t first = runs[0].first;
  for (const RowRun& run : runs) {
    const std::byte* const from = source + (run.first - first) * width;
    const size_t size = run.rows * width;
    if (size <= kMove && out.size() >= kMove) {
      std::memcpy(out.data(), from, kMove);
    } else {
      std::memcpy(out.data(), from, size);
    }
    out = out.subspan(size);
  }
}

/// Writes one page's rows to one column.
class RowCopier {
 public:
  RowCopier(const PageToCopy& from, ColumnWriter& out)
      : from_(from),
        page_(from.page.data.rows),
        decoder_(from.page.data.decoder.get()),
        out_(out) {}

  uint64_t Copy(std::span<const RowRun> runs) {
    uint64_t bytes = 0;
    while (!runs.empty()) {
      if (const size_t picked = CopyPicks(runs, bytes); picked > 0) {
        runs = runs.subspan(picked);
        continue;
      }
      if (const size_t close = runs.size() > 1 ? CopyCloseRuns(runs, bytes) : 0; close > 0) {
        runs = runs.subspan(close);
        continue;
      }
      if (const Slots rows = RowsOf(from_.place, runs[0]); rows.size() > 0) {
        out_.SetRun(runs[0].number);
        bytes += CopyRows(rows, BatchRow(runs[0], rows));
      }
      runs = runs.subspan(1);
    }
    return bytes;
  }

 private:
  size_t BatchRow(const RowRun& run, Slots rows) const {
    return run.batch_row + (from_.place.first_row + rows.begin - run.first);
  }

  /// The values in some slots, with their bytes yet to be fetched.
  ValueRun ValuesIn(Slots slots) const {
    const uint32_t first = page_.ValuesBefore(slots.begin);
    return {first,
            page_.ValuesBefore(slots.end) - first,
            {},
            from_.dictionary == nullptr ? nullptr : from_.dictionary->dictionary.get(),
            from_.page.split_values()};
  }

  /// The bytes last until the next call.
  void FetchBytes(ValueRun& run) {
    if (run.split != nullptr) {
      return;
    }
    const ByteRange range = decoder_->RangeFor(run.first, run.count);
    if (from_.body != nullptr) {
      run.bytes =
          from_.body->bytes.subspan(from_.page.data.values.begin + range.begin, range.size());
    } else {
      fetched_ = {};
      fetched_ = from_.input.View(InFile(from_, range));
      run.bytes = fetched_.bytes;
    }
  }

  /// Writes a number for each slot, and returns whether any was null.
  bool CopyNumbers(Slots slots, std::byte* out) {
    ValueRun run = ValuesIn(slots);
    if (run.count > 0 && from_.stored_as_delivered && run.split != nullptr) {
      run.split->Copy(decoder_->RangeFor(run.first, run.count), out);
    } else if (run.count > 0 && from_.stored_as_delivered && from_.body == nullptr) {
      from_.input.Copy(InFile(from_, decoder_->RangeFor(run.first, run.count)), out);
    } else if (run.count > 0) {
      FetchBytes(run);
      from_.stored_as_delivered ? CopyToBatch(run.bytes, out) : decoder_->DecodeNumbers(run, out);
    }
    if (run.count < slots.size()) {
      ExpandNulls(out, ByteWidth(out_.column().dtype), MaskOf(page_.valid, slots), run.count,
                  out_.null_value());
    }
    return run.count < slots.size();
  }

  /// Scalars, or tensors of which none is null.
  uint64_t CopyFixed(Slots rows, size_t batch_row) {
    const Slots slots = ValueSlots(from_, out_.field(), rows);
    const size_t width = ByteWidth(out_.column().dtype);
    const uint64_t before = rows.begin == 0 ? from_.place.carry : 0;
    if (!CopyNumbers(slots, out_.Row(batch_row) + before * width)) {
      return uint64_t{slots.size()} * width;
    }
    const auto valid = MaskOf(page_.valid, slots);
    out_.MarkNullValues(batch_row * out_.column().row_values() + before, valid);
    const bool nulls_are_rows = out_.field().lengths.empty() && !out_.field().fill;
    return (nulls_are_rows ? CountOnes(valid) : valid.size()) * width;
  }

  uint64_t CopyTensors(Slots rows, size_t batch_row) {
    if (page_.lists.empty()) {
      return CopyFixed(rows, batch_row);
    }
    const std::vector<uint8_t>& valid = page_.lists[0].valid;
    uint64_t bytes = 0;
    for (uint32_t row = rows.begin; row < rows.end;) {
      const auto null = static_cast<uint32_t>(
          std::find(valid.begin() + row, valid.begin() + rows.end, 0) - valid.begin());
      bytes += null > row ? CopyFixed({row, null}, batch_row + row - rows.begin) : 0;
      if (null < rows.end) {
        out_.SetNull(batch_row + null - rows.begin);
      }
      row = null + 1;
    }
    return bytes;
  }

  /// A file that gives a column the null type may nest it less deeply than the others.
  void RequireNoValues(Slots slots) const {
    if (ValuesIn(slots).count > 0) {
      Corrupt("a column of the null type holds a value");
    }
  }

  uint64_t CopyNpyFiles(Slots rows, size_t batch_row) {
    uint64_t bytes = 0;
    SharedMemory room;
    const Scratch scratch = [&](size_t size) {
      room = {};
      return (room = from_.input.Allocate(size)).bytes;
    };
    for (uint32_t row = rows.begin; row < rows.end; ++row, ++batch_row) {
      ValueRun run = ValuesIn({row, row + 1});
      if (run.count == 0) {
        out_.SetNull(batch_row);
        continue;
      }
      FetchBytes(run);
      bytes += out_.PutNpy(batch_row, decoder_->ViewBytes(run, scratch),
                           from_.group_row + from_.place.first_row + row);
    }
    return bytes;
  }

  /// Writes the lists' lengths, and returns the value slots inside them.
  Slots CopyLists(Slots slots) {
    const uint32_t continued = slots.begin == 0 ? page_.continued : 0;
    for (size_t depth = 0; depth < page_.lists.size(); ++depth) {
      const PageRows::Lists& lists = page_.lists[depth];
      const Slots begun{slots.begin + (depth < continued ? 1 : 0), slots.end};
      if (depth < continued) {
        out_.Lengthen(depth, lists.starts[1]);
      }
      const uint32_t* start = &lists.starts[begun.begin];
      for (int64_t& length : out_.AddLengths(depth, begun.size())) {
        length = start[1] - start[0];
        ++start;
      }
      if (!lists.valid.empty()) {
        out_.MarkNulls(depth, MaskOf(lists.valid, begun));
      }
      slots = Inside(lists, slots);
    }
    return slots;
  }

  uint64_t CopyStrings(size_t depth, Slots slots) {
    const std::span<int64_t> lengths = out_.AddLengths(depth, slots.size());
    ValueRun run = ValuesIn(slots);
    uint64_t bytes = 0;
    if (run.count > 0 && NeedsValues(from_, out_)) {
      FetchBytes(run);
    }
    if (depth == 0 && out_.pass() == Pass::kValues) {
      const auto known = out_.LastRowLengths(slots.size());
      bytes = std::reduce(known.begin(), known.end());
    } else if (run.count > 0) {
      bytes = decoder_->DecodeLengths(run, lengths.data());
    }
    if (const std::span<std::byte> room = out_.AddValues(bytes); !room.empty()) {
      // The lengths may come from a page that has been loaded again since.
      if (run.count == 0 ||
          (from_.dictionary == nullptr && decoder_->DecodeLengths(run, nullptr) != bytes)) {
        Corrupt("the page changed while it was decoded");
      }
      decoder_->DecodeBytes(run, room);
    }
    if (run.count < lengths.size()) {
      constexpr std::array<std::byte, sizeof(int64_t)> kEmpty{};
      ExpandNulls(std::as_writable_bytes(lengths).data(), kEmpty.size(), MaskOf(page_.valid, slots),
                  run.count, kEmpty.data());
    }
    return bytes;
  }

  /// Copies strings to memory of their own, each behind its length.
  void PointAtCopies(const ValueRun& run, const std::byte** places) {
    constexpr size_t kLength = sizeof(uint32_t);
    lengths_.resize(run.count);
    const uint64_t bytes = decoder_->DecodeLengths(run, lengths_.data());
    const SharedMemory room = from_.input.Allocate(bytes + run.count * kLength);
    out_.KeepStrings(room.owner);
    std::byte* next = room.bytes.data();
    // Long strings are decoded one by one, and short ones together and then moved apart.
    const bool one_by_one = bytes / run.count >= kKiB;
    std::byte* decoded = next + run.count * kLength;
    if (!one_by_one) {
      decoder_->DecodeBytes(run, {decoded, bytes});
    }
    for (uint32_t index = 0; index < run.count; ++index) {
      const auto length = static_cast<uint32_t>(lengths_[index]);
      places[index] = next;
      StoreUnaligned(length, next);
      next += kLength;
      if (one_by_one) {
        ValueRun one{run.first + index, 1, {}, run.dictionary, run.split};
        FetchBytes(one);
        decoder_->DecodeBytes(one, {next, length});
      } else {
        std::memmove(next, std::exchange(decoded, decoded + length), length);
      }
      next += length;
    }
  }

  uint64_t PointAtStrings(Slots slots) {
    const std::span<std::byte> room = out_.AddValues(slots.size());
    if (room.empty()) {
      return 0;
    }
    uint64_t bytes = 0;
    ValueRun run = ValuesIn(slots);
    if (run.count > 0) {
      FetchBytes(run);
      auto** const places = reinterpret_cast<const std::byte**>(room.data());
      const LoadedPage& holder = from_.dictionary != nullptr ? *from_.dictionary : from_.page;
      if (from_.worth_keeping && holder.owns_body && decoder_->PointAtBytes(run, places)) {
        out_.KeepStrings(holder.body->owner);
      } else {
        PointAtCopies(run, places);
      }
      for (const std::byte* place : std::span(places, run.count)) {
        bytes += LoadUnaligned<uint32_t>(place);
      }
    }
    if (run.count < slots.size()) {
      ExpandNulls(room.data(), sizeof(uint64_t), MaskOf(page_.valid, slots), run.count,
                  out_.null_value());
    }
    return bytes;
  }

  uint64_t CopyVariable(Slots rows, size_t batch_row) {
    const Column& column = out_.column();
    const uint32_t begun_earlier = rows.begin == 0 && page_.continued > 0 ? 1 : 0;
    out_.BeginRows(batch_row + begun_earlier);
    const size_t depth = page_.lists.size();
    const Slots slots = depth == 0 ? Slots{rows.begin + begun_earlier, rows.end} : CopyLists(rows);
    uint64_t bytes = 0;
    if (column.masks_struct || std::cmp_less(depth, column.ragged_depth)) {
      if (!column.masks_struct) {
        RequireNoValues(slots);
      }
      std::ranges::fill(out_.AddLengths(depth, slots.size()), 0);
    } else if (column.is_bytes()) {
      bytes = out_.points_at_strings() ? PointAtStrings(slots) : CopyStrings(depth, slots);
    } else if (const std::span<std::byte> room = out_.AddValues(slots.size()); !room.empty()) {
      CopyNumbers(slots, room.data());
      bytes = room.size();
    }
    if (!page_.valid.empty()) {
      out_.MarkNulls(depth, MaskOf(page_.valid, slots));
    }
    return bytes;
  }

  uint64_t CopyRows(Slots rows, size_t batch_row) {
    if (out_.field().npy) {
      return CopyNpyFiles(rows, batch_row);
    }
    if (!out_.column().is_fixed()) {
      return CopyVariable(rows, batch_row);
    }
    if (from_.nested || out_.field().lengths.empty()) {
      return CopyTensors(rows, batch_row);
    }
    RequireNoValues(rows);
    for (size_t row = batch_row; row < batch_row + rows.size(); ++row) {
      out_.SetNull(row);
    }
    return 0;
  }

  /// Whether the page has LoadedPage::picked. So many more rows are about to be picked.
  bool IsDecodedWhole(size_t picks) {
    // Finding one value takes about as long as decoding so many in a row.
    constexpr uint32_t kValuesPerPick = 64;
    auto& picked = from_.page.picked;
    if (picked.values != nullptr) {
      return true;
    }
    if (from_.body == nullptr ||
        page_.rows / kValuesPerPick - picked.rows.fetch_add(picks) >= picks) {
      return false;
    }
    try {
      const auto [memory, stride] = from_.input.RoomForValues();
      if (memory.bytes.empty()) {
        picked.rows = 0;
        return false;
      }
      std::byte* const first = &memory.bytes[from_.place.first_row * stride];
      DecodeWhole(first, stride);
      picked.memory = memory.owner;
      picked.stride = stride;
      picked.values = first;
      return true;
    } catch (const Error&) {
      return false;  // it is for the rows that need a bad value to fail
    }
  }

  void DecodeWhole(std::byte* out, size_t stride) {
    constexpr uint32_t kRowsAtOnce = 2048;
    std::array<std::byte, kRowsAtOnce * sizeof(uint64_t)> decoded;
    const bool nullable = out_.column().nullable;
    for (uint32_t begin = 0; begin < page_.rows; begin += kRowsAtOnce) {
      const Slots rows{begin, std::min(page_.rows, begin + kRowsAtOnce)};
      CopyNumbers(rows, decoded.data());
      const uint8_t* valid = page_.valid.empty() ? nullptr : &page_.valid[begin];
      WithWidth(out_.row_bytes(), [=, source = decoded.data()](auto width) {
        std::byte* record = out + begin * stride;
        for (uint32_t row = 0; row < rows.size(); ++row, record += stride) {
          std::memcpy(record, source + row * width, width);
          if (nullable) {
            record[width] = valid == nullptr ? std::byte{1} : std::byte{valid[row]};
          }
        }
      });
    }
  }

  /// Copies the single scalars that the runs begin with, and returns how many those are.
  size_t CopyPicks(std::span<const RowRun> runs, uint64_t& bytes) {
    const Field& field = out_.field();
    const uint64_t first_row = from_.place.first_row;
    const bool marks_nulls = !page_.valid.empty() && !field.fill;
    if (!from_.may_decode_whole || !IsScalar(field) || (marks_nulls && !field.column.nullable)) {
      return 0;
    }
    runs = {runs.begin(), std::ranges::find_if(runs, [&](const RowRun& run) {
              return run.rows != 1 || run.first - first_row >= page_.rows;
            })};
    if (runs.empty() || !IsDecodedWhole(runs.size())) {
      return 0;
    }
    const std::byte* const values = from_.page.picked.values;
    const size_t stride = from_.page.picked.stride;
    // Captured by value, since the compiler must assume that a store of bytes changes anything
    // else.
    WithWidth(out_.row_bytes(), [=, column = out_.Row(0)](auto width) {
      for (const RowRun& run : runs) {
        __builtin_prefetch(values + (run.first - first_row) * stride);
      }
      for (const RowRun run : runs) {
        std::memcpy(column + run.batch_row * width, values + (run.first - first_row) * stride,
                    width);
      }
    });
    const size_t width = out_.row_bytes();
    bytes += runs.size() * width;
    for (const RowRun& run : runs.first(marks_nulls ? runs.size() : 0)) {
      if (values[(run.first - first_row) * stride + width] == std::byte{0}) {
        constexpr uint8_t kNull = 0;
        out_.MarkNullValues(run.batch_row, {&kNull, 1});
        bytes -= width;
      }
    }
    return runs.size();
  }

  /// For runs that follow one another in the batch, as those of a filtered view do.
  uint64_t JoinCloseRuns(std::span<const RowRun> runs, const std::byte* numbers,
                         const uint8_t* valid) {
    const size_t first = runs[0].batch_row;
    uint64_t rows = runs.back().batch_row + runs.back().rows - first;
    JoinRuns(runs, numbers, out_.row_bytes(), {out_.Row(first), rows * out_.row_bytes()});
    if (valid != nullptr && !out_.field().fill) {
      valid_.resize(rows);
      JoinRuns(runs, reinterpret_cast<const std::byte*>(valid), 1,
               std::as_writable_bytes(std::span(valid_)));
      if (rows = CountOnes(valid_); rows < valid_.size()) {
        out_.MarkNullValues(first, valid_);
      }
    }
    return rows * out_.row_bytes();
  }

  /// Short rows with small gaps between them are decoded together and then picked out, which costs
  /// less than starting again after each gap. Returns how many runs it has copied.
  size_t CopyCloseRuns(std::span<const RowRun> runs, uint64_t& bytes) {
    const uint64_t row_bytes = out_.row_bytes();
    const PagePlace& place = from_.place;
    const uint64_t begin = runs[0].first;
    const bool scalar = out_.field().lengths.empty();
    if (out_.field().npy || row_bytes == 0 || gaps_failed_ ||
        !(scalar || (from_.nested && page_.regular())) ||
        begin < place.first_row + (place.continues ? 1 : 0)) {
      return 0;
    }
    std::array<std::byte, 32 * kKiB> decoded;
    const bool viewed = from_.stored_as_delivered && !from_.page.split && page_.valid.empty();
    uint64_t limit = place.end_row - (page_.carry > 0 ? 1 : 0);
    uint64_t gap = UINT32_MAX;
    if (!viewed || from_.body == nullptr) {
      limit = std::min(limit, begin + (viewed ? kMiB / 2 : decoded.size()) / row_bytes);
      gap = from_.dictionary == nullptr ? kKiB / row_bytes : scalar ? 64 : 64 / row_bytes;
    }
    size_t count = 1;
    bool in_a_row = true;
    while (count < runs.size() && runs[count].end() <= limit &&
           runs[count].first - runs[count - 1].end() <= gap) {
      in_a_row &= runs[count].batch_row == runs[count - 1].batch_row + runs[count - 1].rows;
      ++count;
    }
    if (count == 1) {
      return 0;
    }
    runs = runs.first(count);
    const Slots slots =
        ValueSlots(from_, out_.field(), RowsOf(place, {0, begin, runs.back().end() - begin}));
    const std::byte* numbers = decoded.data();
    bool has_nulls = false;
    if (viewed) {
      ValueRun values = ValuesIn(slots);
      FetchBytes(values);
      numbers = values.bytes.data();
    } else {
      try {
        has_nulls = CopyNumbers(slots, decoded.data());
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnsupported) {
          throw;
        }
        gaps_failed_ = true;  // the value that does not fit may lie in a gap
        return 0;
      }
    }
    if (in_a_row) {
      bytes += JoinCloseRuns(runs, numbers, has_nulls ? &page_.valid[slots.begin] : nullptr);
      return count;
    }
    uint64_t rows = 0;
    // Captured by value, since the compiler must assume that a store of bytes changes anything
    // else.
    WithWidth(row_bytes, [runs, numbers, begin, &rows, column = out_.Row(0)](auto width) {
      for (const RowRun& run : runs) {
        __builtin_prefetch(numbers + (run.first - begin) * width);
      }
      uint64_t copied = 0;
      for (const RowRun run : runs) {
        std::byte* const out = column + run.batch_row * width;
        const std::byte* const source = numbers + (run.first - begin) * width;
        run.rows == 1 ? std::memcpy(out, source, width)
                      : std::memcpy(out, source, run.rows * width);
        copied += run.rows;
      }
      rows = copied;
    });
    for (const RowRun& run : runs.first(has_nulls && !out_.field().fill ? count : 0)) {
      const auto valid = std::span(page_.valid).subspan(slots.begin + run.first - begin, run.rows);
      if (const uint64_t present = run.rows == 1 ? valid[0] : CountOnes(valid);
          present < run.rows) {
        out_.MarkNullValues(run.batch_row, valid);
        rows -= run.rows - present;
      }
    }
    bytes += rows * row_bytes;
    return count;
  }

  const PageToCopy& from_;
  const PageRows& page_;
  const ValueDecoder* const decoder_;
  ColumnWriter& out_;
  SharedBytes fetched_;
  std::vector<int64_t> lengths_;
  std::vector<uint8_t> valid_;
  bool gaps_failed_ = false;
};

}  // namespace

ByteRange ValueRangeOf(const PageToCopy& from, const Field& field, const RowRun& run) {
  const DataPage& page = from.page.data;
  const Slots slots = ValueSlots(from, field, RowsOf(from.place, run));
  uint32_t first = page.rows.ValuesBefore(slots.begin);
  uint32_t count = page.rows.ValuesBefore(slots.end) - first;
  // CopyCloseRuns reads up to a null too, so the value beside it stands for its place.
  if (count == 0 && slots.size() > 0 && page.rows.values > 0 && field.column.is_fixed() &&
      field.lengths.empty() && !field.npy) {
    first = std::min(first, page.rows.values - 1);
    count = 1;
  }
  return count == 0 ? ByteRange{} : InFile(from, page.decoder->RangeFor(first, count));
}

bool NeedsValues(const PageToCopy& from, const ColumnWriter& out) {
  return out.pass() != Pass::kSizes || out.field().npy ||
         (out.column().is_bytes() && !out.points_at_strings() && from.page.uses_dictionary());
}

uint64_t CopyRuns(const PageToCopy& from, std::span<const RowRun> runs, ColumnWriter& out) {
  return RowCopier(from, out).Copy(runs);
}

}  // namespace pqfeed
