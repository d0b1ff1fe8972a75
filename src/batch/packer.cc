#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "batch/composition.h"
#include "batch/with_width.h"

namespace pqfeed {

namespace {

using TokenBytes = std::array<std::byte, sizeof(uint64_t)>;

template <typename Number>
std::optional<TokenBytes> AsToken(double value) {
  if constexpr (std::is_integral_v<Number>) {
    using Limits = std::numeric_limits<Number>;
    if (value != std::floor(value) || value < static_cast<double>(Limits::min()) ||
        value >= std::ldexp(1, Limits::digits)) {
      return std::nullopt;
    }
  }
  const auto number = static_cast<Number>(value);
  TokenBytes bytes{};
  std::memcpy(bytes.data(), &number, sizeof(number));
  return bytes;
}

/// Throws kUsage if the column cannot hold it.
TokenBytes TokenOf(double value, const Column& column) {
  // In the order of DType.
  constexpr std::array kConversions{&AsToken<bool>,     &AsToken<int8_t>,   &AsToken<int16_t>,
                                    &AsToken<int32_t>,  &AsToken<int64_t>,  &AsToken<uint8_t>,
                                    &AsToken<uint16_t>, &AsToken<uint32_t>, &AsToken<uint64_t>,
                                    &AsToken<_Float16>, &AsToken<float>,    &AsToken<double>};
  const std::optional<TokenBytes> bytes = kConversions.at(static_cast<size_t>(column.dtype))(value);
  if (!bytes) {
    Fail(ErrorKind::kUsage, "column '", column.name, "' is ", Name(column.dtype),
         ", which cannot hold its separator or ",
         "its padding; cast it to a wider type, or give it values of its own");
  }
  return *bytes;
}

/// Writes `first`, `first + kStep` and so on, in blocks of a known size that become vector code.
template <int32_t kStep>
void WriteSeries(std::span<int32_t> out, int32_t first) {
  constexpr size_t kBlock = 16;
  size_t done = 0;
  for (; done + kBlock <= out.size(); done += kBlock, first += kStep * int32_t{kBlock}) {
    int32_t* const block = out.data() + done;
#pragma GCC unroll 16
    for (int32_t index = 0; index < int32_t{kBlock}; ++index) {
      block[index] = first + kStep * index;
    }
  }
  for (; done < out.size(); ++done, first += kStep) {
    out[done] = first;
  }
}

class Packer final : public Composition {
 public:
  Packer(const Mixture& mix, const LoaderOptions& options)
      : mix_(mix),
        pack_(options.pack.value()),
        sequences_(options.batch_size),
        indices_(mix.sources.size()),
        types_(pack_.columns.size()) {
    for (size_t source = 0; source < mix.sources.size() && !pack_.tokenize; ++source) {
      for (size_t index = 0; index < types_.size() && mix.sources[source].weight > 0; ++index) {
        const size_t found =
            indices_[source].emplace_back(ColumnOfSource(mix, source, pack_.columns[index].name));
        const Column& column = mix.sources[source].reader->dataset().columns[found];
        if (column.is_bytes() || column.shape.size() + column.ragged_depth != 1) {
          Fail(ErrorKind::kUsage, "column '", column.name, "' is ", column.TypeName(),
               ", and only lists of numbers can be packed; text needs a function to tokenize it");
        }
        SetType(index, column.dtype);
      }
    }
    MakeFormat();
  }

  std::shared_ptr<const BatchFormat> format() const override { return format_; }

  std::unique_ptr<SourceRows> Open(size_t source, std::shared_ptr<const Batch> batch) override {
    auto rows = std::make_unique<SourceRows>(SourceRows{.source = source, .ids = batch->ids()});
    for (const size_t index : indices_[source]) {
      rows->columns.emplace_back(*batch, index);
    }
    rows->batch = std::move(batch);
    if (pack_.tokenize) {
      Tokenize(*rows);
    }
    return rows;
  }

  uint64_t LengthOf(const SourceRows& rows, size_t row) const override {
    const uint64_t length = rows.columns[0].ItemsOf(row).size();
    for (size_t index = 0; index < rows.columns.size(); ++index) {
      const ColumnRows& column = rows.columns[index];
      const Range items = column.ItemsOf(row);
      if (items.size() != length) {
        Fail(ErrorKind::kUsage, NameOfRow(mix_, rows, row), " has ", length, " values in column '",
             pack_.columns[0].name, "' and ", items.size(), " in '", pack_.columns[index].name,
             "'; columns that are packed together need one length");
      }
      if (const auto& masks = column.view.item_valid;
          !masks.empty() && !masks[0].empty() &&
          std::ranges::count(masks[0].subspan(items.begin, items.size()), 0) > 0) {
        Fail(ErrorKind::kUsage, NameOfRow(mix_, rows, row),
             " has a null among the values of column '", pack_.columns[index].name,
             "', which cannot be packed; give the column a fill");
      }
    }
    return length + (pack_.columns[0].separator && !rows.columns[0].IsNull(row) ? 1 : 0);
  }

  void Write(std::span<const RowPick> picks, BatchBuilder& batch) const override {
    batch.Begin(sequences_);
    std::ranges::transform(picks, batch.RoomForIds(picks.size()).begin(),
                           [](const RowPick& pick) { return pick.rows->ids[pick.row]; });
    batch.BeginPart(sequences_);
    const size_t count = pack_.columns.size();
    for (size_t index = 0; index < count; ++index) {
      WriteTokens(picks, index, batch);
    }
    const auto write_indices = [&](size_t column, int32_t padding, const auto& write) {
      auto* const out = reinterpret_cast<int32_t*>(batch.OfColumn(column).values());
      for (const RowPick& pick : picks) {
        write(pick, std::span(out + pick.at, pick.tokens.size()));
      }
      ForEachGap(picks, [&](Range gap) { std::fill_n(out + gap.begin, gap.size(), padding); });
    };
    write_indices(count, 0, [](const RowPick&, std::span<int32_t> out) { WriteSeries<1>(out, 0); });
    int32_t segment = 0;
    write_indices(count + 1, 0, [&](const RowPick& pick, std::span<int32_t> out) {
      segment = pick.at % pack_.length == 0 ? 1 : segment + 1;
      WriteSeries<0>(out, segment);
    });
    if (!mix_.source_column.empty()) {
      write_indices(count + 2, -1, [](const RowPick& pick, std::span<int32_t> out) {
        WriteSeries<0>(out, static_cast<int32_t>(pick.rows->source));
      });
    }
    batch.EndPart();
    batch.Seal();
  }

 private:
  /// True if the type is new.
  bool SetType(size_t index, DType dtype) {
    if (const std::optional<DType> before = types_[index]; before && before != dtype) {
      Fail(ErrorKind::kUsage, "column '", pack_.columns[index].name, "' is ", Name(*before),
           " in some rows and ", Name(dtype), " in others; cast them to one type");
    }
    return !std::exchange(types_[index], dtype);
  }

  void MakeFormat() {
    BatchFormat format;
    const std::vector<int64_t> shape{static_cast<int64_t>(pack_.length)};
    for (size_t index = 0; index < types_.size(); ++index) {
      const PackedColumn& packed = pack_.columns[index];
      Column& column = format.columns[AddIndexColumn(format.columns, packed.name, shape)];
      column.dtype = types_[index].value_or(DType::kInt64);
      TokenOf(packed.pad, column);
      TokenOf(packed.separator.value_or(0), column);
    }
    AddIndexColumn(format.columns, "position_ids", shape);
    AddIndexColumn(format.columns, "segment_ids", shape);
    if (!mix_.source_column.empty()) {
      AddIndexColumn(format.columns, mix_.source_column, shape);
    }
    for (const Column& column : format.columns) {
      format.sample_bytes += column.row_bytes();
    }
    format_ = std::make_shared<BatchFormat>(format.Gathered());
  }

  void Tokenize(SourceRows& rows) {
    rows.tokens = pack_.tokenize(rows.batch, rows.source);
    if (rows.tokens.size() != types_.size()) {
      Fail(ErrorKind::kUsage, "tokenize gave ", rows.tokens.size(), " columns, not ",
           types_.size());
    }
    for (size_t index = 0; index < types_.size(); ++index) {
      const TokenLists& lists = rows.tokens[index];
      if (lists.offsets.size() != rows.ids.size() + 1 || lists.offsets[0] < 0 ||
          !std::ranges::is_sorted(lists.offsets) || lists.dtype >= DType::kString ||
          static_cast<uint64_t>(lists.offsets.back()) >
              lists.values.size() / ByteWidth(lists.dtype)) {
        Fail(ErrorKind::kUsage, "tokenize must give a list of numbers in '",
             pack_.columns[index].name, "' for each of the ", rows.ids.size(),
             " rows that it gets");
      }
      if (!lists.values.empty() && SetType(index, lists.dtype)) {
        MakeFormat();
      }
      rows.columns.emplace_back(lists);
    }
  }

  template <typename Visit>
  void ForEachGap(std::span<const RowPick> picks, const Visit& visit) const {
    uint64_t end = 0;
    for (const RowPick& pick : picks) {
      visit(Range{end, pick.at});
      end = pick.at + pick.tokens.size();
    }
    visit(Range{end, sequences_ * pack_.length});
  }

  void WriteTokens(std::span<const RowPick> picks, size_t index, BatchBuilder& batch) const {
    const Column& column = batch.columns()[index];
    const TokenBytes pad = TokenOf(pack_.columns[index].pad, column);
    const TokenBytes separator = TokenOf(pack_.columns[index].separator.value_or(0), column);
    std::byte* const out = batch.OfColumn(index).values();
    WithWidth(ByteWidth(column.dtype), [&](auto width) {
      for (const RowPick& pick : picks) {
        const ColumnRows& from = pick.rows->columns[index];
        const Range items = from.ItemsOf(pick.row);
        const uint64_t count = std::min(pick.tokens.end, items.size()) - pick.tokens.begin;
        std::ranges::copy(
            from.view.values.subspan((items.begin + pick.tokens.begin) * width, count * width),
            out + pick.at * width);
        if (count < pick.tokens.size()) {
          std::memcpy(out + (pick.at + count) * width, separator.data(), width);
        }
      }
      ForEachGap(picks, [&](Range gap) {
        for (uint64_t at = gap.begin; at < gap.end; ++at) {
          std::memcpy(out + at * width, pad.data(), width);
        }
      });
    });
  }

  const Mixture& mix_;
  const PackOptions pack_;
  const size_t sequences_;
  /// By source, where it has each packed column.
  std::vector<std::vector<size_t>> indices_;
  std::vector<std::optional<DType>> types_;
  std::shared_ptr<const BatchFormat> format_;
};

}  // namespace

std::unique_ptr<Composition> NewPacker(const Mixture& mix, const LoaderOptions& options) {
  return std::make_unique<Packer>(mix, options);
}

}  // namespace pqfeed
