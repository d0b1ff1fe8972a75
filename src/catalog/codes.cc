#include "catalog/codes.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/fail.h"
#include "base/hash.h"
#include "catalog/value_order.h"
#include "format/cast.h"
#include "format/value_map.h"

namespace pqfeed {

namespace {

/// An integer is taken as its 8 bytes.
class Coder : public ValueMap {
 public:
  using ValueMap::ValueMap;

  void MapNumbers(std::span<uint64_t> numbers) const final {
    for (uint64_t& number : numbers) {
      number = MapBytes({reinterpret_cast<const char*>(&number), sizeof number});
    }
  }
};

class HashCoder final : public Coder {
 public:
  HashCoder(DType source, uint64_t buckets) : Coder(source), buckets_(buckets) {}

  uint64_t MapBytes(std::string_view value) const override { return Hash64(value) % buckets_; }

 private:
  uint64_t buckets_;
};

class ListCoder final : public Coder {
 public:
  ListCoder(DType source, const Column& column, const Codes& codes)
      : Coder(source), slots_(std::bit_ceil(2 * codes.values.size()), codes.values.size()) {
    values_.reserve(codes.values.size());
    for (const Literal& value : codes.values) {
      const size_t code = values_.size();
      const std::optional<std::string>& bytes = values_.emplace_back(BytesOf(value, column));
      if (!bytes) {
        continue;
      }
      uint64_t& slot = slots_[SlotOf(*bytes, codes.values.size())];
      if (slot < code) {
        Fail(ErrorKind::kUsage, "the codes of column '", codes.column,
             "' list one value twice, at places ", slot, " and ", code);
      }
      slot = code;
    }
  }

  uint64_t MapBytes(std::string_view value) const override {
    return slots_[SlotOf(value, values_.size())];
  }

 private:
  /// Empty for an integer that the column cannot hold.
  std::optional<std::string> BytesOf(const Literal& value, const Column& column) const {
    std::optional<std::string> text = AsStored(column, value);
    const auto* const small = std::get_if<int64_t>(&value);
    const auto* const large = std::get_if<uint64_t>(&value);
    if (source() == DType::kBinary ? !text : small == nullptr && large == nullptr) {
      const char* const kind = source() == DType::kBinary ? "strings" : "integers";
      Fail(ErrorKind::kUsage, "column '", column.name, "' holds ", kind,
           ", so its codes must list ", kind,
           " and nothing else; nulls get the code after the last");
    }
    if (text) {
      return text;
    }
    const uint64_t bits = small != nullptr ? static_cast<uint64_t>(*small) : *large;
    if (bits >> 63 != 0 && (large != nullptr) != (source() == DType::kUInt64)) {
      return std::nullopt;
    }
    return std::string(reinterpret_cast<const char*>(&bits), sizeof bits);
  }

  /// The value's slot, or else the free one where it belongs.
  size_t SlotOf(std::string_view value, uint64_t free) const {
    size_t slot = Hash64(value) & (slots_.size() - 1);
    while (slots_[slot] != free && values_[slots_[slot]] != value) {
      slot = (slot + 1) & (slots_.size() - 1);
    }
    return slot;
  }

  std::vector<std::optional<std::string>> values_;
  /// A hash table of codes, whose free slots hold the code for other values.
  std::vector<uint64_t> slots_;
};

/// Such a field's type is arbitrary.
bool HasOnlyNulls(const Tables& tables, FieldSource& source) {
  const auto is_null = [](const Leaf& leaf) {
    return leaf.null_type || (leaf.is_constant() && !leaf.constant);
  };
  return std::ranges::all_of(tables.LeavesToChange(source), is_null) &&
         std::ranges::all_of(source.constants, is_null);
}

}  // namespace

void Encode(const Tables& tables, const Codes& codes, Candidate& candidate) {
  Column& column = candidate.field.column;
  const bool integers = column.dtype >= DType::kInt8 && column.dtype <= DType::kUInt64;
  if (candidate.field.npy || !(integers || column.is_bytes())) {
    Fail(ErrorKind::kUsage, "column '", column.name, "' is ",
         candidate.field.npy ? "made of .npy files" : column.TypeName(),
         ", and only strings and integers can have codes");
  }
  if (codes.values.empty() == (codes.buckets == 0) || codes.buckets > INT64_MAX) {
    Fail(ErrorKind::kUsage, "the codes of column '", column.name,
         "' need either a list of values or a number of buckets, from 1 to ", INT64_MAX);
  }
  const DType source = !integers                        ? DType::kBinary
                       : column.dtype == DType::kUInt64 ? DType::kUInt64
                                                        : DType::kInt64;
  std::shared_ptr<const ValueMap> map;
  if (codes.buckets > 0 || HasOnlyNulls(tables, candidate.source)) {
    map = std::make_shared<HashCoder>(source, std::max<uint64_t>(codes.buckets, 1));
  } else {
    map = std::make_shared<ListCoder>(source, column, codes);
  }
  for (Leaf& leaf : tables.LeavesToChange(candidate.source)) {
    leaf.type.map = map;
  }
  for (Leaf& leaf : candidate.source.constants) {
    if (leaf.constant) {
      leaf.constant = map->MapConstant(leaf.type.dtype, *leaf.constant, DType::kInt64);
    }
    leaf.type.dtype = DType::kInt64;
  }
  column.dtype = DType::kInt64;
  column.temporal.clear();
  column.class_names.clear();
  column.uuid = false;
  candidate.field.SetFill(static_cast<double>(codes.values.size()));
}

void CheckCodesFit(const Codes& codes, DType dtype) {
  const uint64_t largest = codes.buckets > 0 ? codes.buckets - 1 : codes.values.size();
  const bool is_signed = dtype >= DType::kInt8 && dtype <= DType::kInt64;
  const uint64_t most = dtype >= DType::kFloat16 ? uint64_t{1} << SignificantBits(dtype)
                        : dtype == DType::kBool
                            ? 1
                            : UINT64_MAX >> (64 - 8 * ByteWidth(dtype) + (is_signed ? 1 : 0));
  if (largest > most) {
    Fail(ErrorKind::kUsage, "the codes of column '", codes.column, "' go up to ", largest,
         ", which is too many for ", Name(dtype), "; cast or stack them as a type such as int64");
  }
}

}  // namespace pqfeed
