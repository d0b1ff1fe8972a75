#include "scan/row_copy.h"

#include <algorithm>
#include <array>

#include "base/checked.h"
#include "base/units.h"
#include "format/kernels.h"
#include "format/shape_mismatch.h"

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

Slots ValueSlots(const PageRows& page, const Field& field, uint64_t carry, Slots rows) {
  for (const PageRows::Lists& lists : page.lists) {
    rows = Inside(lists, rows);
  }
  if (!page.lists.empty() || field.lengths.empty()) {
    return rows;
  }
  const auto start = [&, row_values = field.column.row_values()](uint64_t row) {
    return static_cast<uint32_t>(
        std::min<uint64_t>(std::max(row * row_values, carry) - carry, page.value_slots));
  };
  return {start(rows.begin), start(rows.end)};
}

/// The values in some slots, with their bytes yet to be fetched.
ValueRun ValuesIn(const PageToCopy& from, Slots slots) {
  const uint32_t first = from.page.rows.ValuesBefore(slots.begin);
  return {first, from.page.rows.ValuesBefore(slots.end) - first, {}, from.dictionary, from.split};
}

void FetchBytes(const PageToCopy& from, ValueRun& run) {
  if (run.split == nullptr) {
    run.bytes = from.bytes.View(from.page.decoder->RangeFor(run.first, run.count));
  }
}

/// Writes a number for each slot, and returns whether any was null.
bool CopyNumbers(const PageToCopy& from, Slots slots, const std::byte* null_value, size_t width,
                 std::byte* out) {
  ValueRun run = ValuesIn(from, slots);
  if (run.count > 0 && from.stored_as_delivered) {
    from.bytes.Copy(from.page.decoder->RangeFor(run.first, run.count), out);
  } else if (run.count > 0) {
    FetchBytes(from, run);
    from.page.decoder->DecodeNumbers(run, out);
  }
  if (run.count < slots.size()) {
    ExpandNulls(out, width, MaskOf(from.page.rows.valid, slots), run.count, null_value);
  }
  return run.count < slots.size();
}

/// Scalars, or tensors of which none is null.
uint64_t CopyFixed(const PageToCopy& from, Slots rows, size_t batch_row, ColumnWriter& out) {
  const Slots slots = ValueSlots(from.page.rows, out.field(), from.carry, rows);
  const size_t width = ByteWidth(out.column().dtype);
  const uint64_t before = rows.begin == 0 ? from.carry : 0;
  if (!CopyNumbers(from, slots, out.null_value(), width, out.Row(batch_row) + before * width)) {
    return uint64_t{slots.size()} * width;
  }
  const auto valid = MaskOf(from.page.rows.valid, slots);
  out.MarkNullValues(batch_row * out.column().row_values() + before, valid);
  const bool nulls_are_rows = out.field().lengths.empty() && !out.field().fill;
  return (nulls_are_rows ? CountOnes(valid) : valid.size()) * width;
}

uint64_t CopyTensors(const PageToCopy& from, Slots rows, size_t batch_row, ColumnWriter& out) {
  if (from.page.rows.lists.empty()) {
    return CopyFixed(from, rows, batch_row, out);
  }
  const std::vector<uint8_t>& valid = from.page.rows.lists[0].valid;
  uint64_t bytes = 0;
  for (uint32_t row = rows.begin; row < rows.end;) {
    const auto null = static_cast<uint32_t>(
        std::find(valid.begin() + row, valid.begin() + rows.end, 0) - valid.begin());
    bytes += null > row ? CopyFixed(from, {row, null}, batch_row + row - rows.begin, out) : 0;
    if (null < rows.end) {
      out.SetNull(batch_row + null - rows.begin);
    }
    row = null + 1;
  }
  return bytes;
}

/// A file that gives a column the null type may nest it less deeply than the others.
void RequireNoValues(const PageToCopy& from, Slots slots) {
  if (ValuesIn(from, slots).count > 0) {
    Corrupt("a column of the null type holds a value");
  }
}

uint64_t CopyNpyFiles(const PageToCopy& from, Slots rows, size_t batch_row, ColumnWriter& out) {
  uint64_t bytes = 0;
  const Scratch scratch = [&](size_t size) { return from.bytes.Scratch(size); };
  for (uint32_t row = rows.begin; row < rows.end; ++row, ++batch_row) {
    ValueRun run = ValuesIn(from, {row, row + 1});
    if (run.count == 0) {
      out.SetNull(batch_row);
      continue;
    }
    FetchBytes(from, run);
    bytes +=
        out.PutNpy(batch_row, from.page.decoder->ViewBytes(run, scratch), from.first_row + row);
  }
  return bytes;
}

/// Writes the lists' lengths, and returns the value slots inside them.
Slots CopyLists(const PageRows& page, Slots slots, ColumnWriter& out) {
  const uint32_t continued = slots.begin == 0 ? page.continued : 0;
  for (size_t level = 0; level < page.lists.size(); ++level) {
    const PageRows::Lists& lists = page.lists[level];
    const Slots begun{slots.begin + (level < continued ? 1 : 0), slots.end};
    if (level < continued) {
      out.Lengthen(level, lists.starts[1]);
    }
    const uint32_t* start = &lists.starts[begun.begin];
    for (int64_t& length : out.AddLengths(level, begun.size())) {
      length = start[1] - start[0];
      ++start;
    }
    if (!lists.valid.empty()) {
      out.MarkNulls(level, MaskOf(lists.valid, begun));
    }
    slots = Inside(lists, slots);
  }
  return slots;
}

uint64_t CopyVariable(const PageToCopy& from, Slots rows, size_t batch_row, ColumnWriter& out) {
  const PageRows& page = from.page.rows;
  const uint32_t begun_earlier = rows.begin == 0 && page.continued > 0 ? 1 : 0;
  out.BeginRows(batch_row + begun_earlier, rows.size() - begun_earlier);
  const size_t depth = page.lists.size();
  const Slots slots =
      depth == 0 ? Slots{rows.begin + begun_earlier, rows.end} : CopyLists(page, rows, out);
  uint64_t bytes = 0;
  if (out.column().masks_struct) {
    std::ranges::fill(out.AddLengths(depth, slots.size()), 0);
  } else if (std::cmp_equal(depth, out.column().offset_levels())) {
    const size_t width = ByteWidth(out.column().dtype);
    bytes = uint64_t{slots.size()} * width;
    CopyNumbers(from, slots, out.null_value(), width, out.AddValues(bytes).data());
  } else {
    if (!out.column().is_bytes() || std::cmp_less(depth, out.column().ragged_depth)) {
      RequireNoValues(from, slots);
    }
    const std::span<int64_t> lengths = out.AddLengths(depth, slots.size());
    ValueRun run = ValuesIn(from, slots);
    if (run.count > 0) {
      FetchBytes(from, run);
      bytes = from.page.decoder->DecodeLengths(run, lengths.data());
      from.page.decoder->DecodeBytes(run, out.AddValues(bytes));
    }
    if (run.count < slots.size()) {
      constexpr std::array<std::byte, sizeof(int64_t)> kEmpty{};
      ExpandNulls(std::as_writable_bytes(lengths).data(), kEmpty.size(), MaskOf(page.valid, slots),
                  run.count, kEmpty.data());
    }
  }
  if (!page.valid.empty()) {
    out.MarkNulls(depth, MaskOf(page.valid, slots));
  }
  return bytes;
}

/// How many of the runs ascend from the first with gaps of at most `gap` rows, and begin before
/// `limit`.
size_t CountCloseRuns(std::span<const RowRun> runs, uint64_t limit, uint64_t gap) {
  size_t count = 1;
  while (count < runs.size() && runs[count].first < limit &&
         runs[count].first >= runs[count - 1].end() &&
         runs[count].first - runs[count - 1].end() <= gap) {
    ++count;
  }
  return count;
}

CopiedRuns CopyCloseLists(const PageToCopy& from, std::span<const RowRun> runs, uint64_t begin,
                          uint64_t page_row, ColumnWriter& out) {
  constexpr uint64_t kLongestGap = 8;
  const uint64_t limit = page_row + from.page.rows.rows;
  runs = runs.first(CountCloseRuns(runs, limit, kLongestGap));
  if (runs.size() == 1) {
    return {};
  }
  const auto in_page = [&](uint64_t first, uint64_t end) {
    return Slots{static_cast<uint32_t>(std::max(first, begin) - page_row),
                 static_cast<uint32_t>(std::min(end, limit) - page_row)};
  };
  CopiedRuns copied{runs.size() - 1, std::min(runs.back().end(), limit)};
  for (const RowRun& run : runs) {
    copied.rows += in_page(run.first, run.end()).size();
  }
  const Slots all = in_page(begin, copied.next_row);
  const uint64_t bytes =
      out.column().is_bytes()
          ? ValueRangeOfRows(from.page, out.field(), 0, all.begin, all.end).size()
          : uint64_t{ValueSlots(from.page.rows, out.field(), 0, all).size()} *
                ByteWidth(out.column().dtype);
  out.ReserveValues(Share(bytes, copied.rows, all.size()));
  for (const RowRun& run : runs) {
    const Slots rows = in_page(run.first, run.end());
    copied.bytes +=
        CopyVariable(from, rows, run.batch_row + (page_row + rows.begin - run.first), out);
  }
  return copied;
}

}  // namespace

ByteRange ValueRangeOfRows(const DataPage& page, const Field& field, uint64_t carry, uint32_t begin,
                           uint32_t end) {
  const Slots slots = ValueSlots(page.rows, field, carry, {begin, end});
  const uint32_t first = page.rows.ValuesBefore(slots.begin);
  const uint32_t count = page.rows.ValuesBefore(slots.end) - first;
  return count == 0 ? ByteRange{} : page.decoder->RangeFor(first, count);
}

uint64_t CopyRows(const PageToCopy& from, uint32_t begin, uint32_t end, size_t batch_row,
                  ColumnWriter& out) {
  const Slots rows{begin, end};
  if (out.field().npy) {
    return CopyNpyFiles(from, rows, batch_row, out);
  }
  if (!out.column().is_fixed()) {
    return CopyVariable(from, rows, batch_row, out);
  }
  if (from.nested || out.field().lengths.empty()) {
    return CopyTensors(from, rows, batch_row, out);
  }
  RequireNoValues(from, rows);
  for (size_t row = batch_row; row < batch_row + rows.size(); ++row) {
    out.SetNull(row);
  }
  return 0;
}

CopiedRuns CopyCloseRuns(const PageToCopy& from, std::span<const RowRun> runs, uint64_t begin,
                         uint64_t page_row, ColumnWriter& out) {
  const PageRows& page = from.page.rows;
  const bool scalar = out.field().lengths.empty();
  if (out.field().npy || begin >= page_row + page.rows) {
    return {};
  }
  if (!out.column().is_fixed()) {
    return CopyCloseLists(from, runs, begin, page_row, out);
  }
  if (out.row_bytes() == 0 || !(scalar || (from.nested && page.regular())) ||
      begin < page_row + (from.carry > 0 ? 1 : 0)) {
    return {};
  }
  std::array<std::byte, 32 * kKiB> decoded;
  const bool viewed = from.stored_as_delivered && from.split == nullptr && page.valid.empty();
  const uint64_t row_bytes = out.row_bytes();
  const uint64_t limit = std::min(page_row + page.rows - (page.carry > 0 ? 1 : 0),
                                  begin + (viewed ? kMiB / 2 : decoded.size()) / row_bytes);
  const size_t count = CountCloseRuns(runs, limit, kKiB / row_bytes);
  if (count == 1) {
    return {};
  }
  const uint64_t end = std::min(limit, runs[count - 1].end());
  const Slots slots =
      ValueSlots(page, out.field(), from.carry,
                 {static_cast<uint32_t>(begin - page_row), static_cast<uint32_t>(end - page_row)});
  const std::byte* numbers = decoded.data();
  bool has_nulls = false;
  if (viewed) {
    numbers = from.bytes.View(from.page.decoder->RangeFor(slots.begin, slots.size())).data();
  } else {
    try {
      has_nulls =
          CopyNumbers(from, slots, out.null_value(), ByteWidth(out.column().dtype), decoded.data());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) {
        throw;
      }
      return {};  // the value that does not fit may lie in a gap
    }
  }
  CopiedRuns copied{count - 1, end};
  for (const RowRun& run : runs.first(count)) {
    const uint64_t first = std::max(run.first, begin);
    const uint64_t rows = std::min(run.end(), end) - first;
    const size_t batch_row = run.batch_row + (first - run.first);
    std::memcpy(out.Row(batch_row), numbers + (first - begin) * row_bytes, rows * row_bytes);
    const auto valid =
        std::span(page.valid)
            .subspan(has_nulls ? slots.begin + first - begin : 0, has_nulls ? rows : 0);
    const uint64_t nulls = has_nulls ? rows - CountOnes(valid) : 0;
    if (nulls > 0) {
      out.MarkNullValues(batch_row, valid);
    }
    copied.rows += rows;
    copied.bytes += (rows - (out.field().fill ? 0 : nulls)) * row_bytes;
  }
  return copied;
}

void DecodeScalars(const PageToCopy& from, uint32_t begin, uint32_t end, const ColumnWriter& column,
                   std::byte* out) {
  CopyNumbers(from, {begin, end}, column.null_value(), column.row_bytes(), out);
}

}  // namespace pqfeed
