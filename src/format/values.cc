#include "format/values.h"

#include "base/checked.h"
#include "format/decoders/decoders.h"

namespace pqfeed {
namespace {

bool IsBytes(DType dtype) { return dtype == DType::kString || dtype == DType::kBinary; }

using DecoderFactory = std::unique_ptr<ValueDecoder> (*)(const DecoderInput&);

/// Null if the encoding is not one for values of this type.
DecoderFactory FactoryFor(Encoding encoding, PhysicalType physical) {
  const bool boolean = physical == PhysicalType::kBoolean;
  const bool integer = physical == PhysicalType::kInt32 || physical == PhysicalType::kInt64;
  const bool variable = physical == PhysicalType::kByteArray;
  const bool fixed = physical == PhysicalType::kFixedLenByteArray;
  switch (encoding) {
    case Encoding::kPlain:
      if (boolean) {
        return MakePlainBooleanDecoder;
      }
      return variable ? MakePlainByteArrayDecoder : MakePlainDecoder;
    case Encoding::kPlainDictionary:
    case Encoding::kRleDictionary:
      return MakeDictionaryDecoder;
    case Encoding::kRle:
      return boolean ? MakeRleBooleanDecoder : nullptr;
    case Encoding::kDeltaBinaryPacked:
      return integer ? MakeDeltaDecoder : nullptr;
    case Encoding::kDeltaLengthByteArray:
      return variable ? MakeDeltaLengthDecoder : nullptr;
    case Encoding::kDeltaByteArray:
      return variable || fixed ? MakeDeltaByteArrayDecoder : nullptr;
    case Encoding::kByteStreamSplit:
      return boolean || variable ? nullptr : MakeStreamSplitDecoder;
    case Encoding::kBitPacked:
      return nullptr;
  }
  Fail(ErrorKind::kUnsupported, "its values have the unknown encoding ",
       static_cast<int32_t>(encoding));
}

void CheckDeliverable(const ValueType& type, DType delivered) {
  if (IsBytes(delivered) != (IsBytes(type.dtype) && !type.map) ||
      (IsBytes(delivered) && type.physical < PhysicalType::kByteArray)) {
    Fail(ErrorKind::kUnsupported, "these ", Name(type.dtype), " values cannot be delivered as ",
         Name(delivered));
  }
}

}  // namespace

bool IsStoredAsDelivered(const ValueType& type, DType delivered) {
  return !type.map && !IsBytes(delivered) && type.dtype == delivered &&
         type.physical != PhysicalType::kBoolean && StoredWidth(type) == ByteWidth(delivered) &&
         Converter(type, delivered).is_copy();
}

Dictionary::Dictionary(const ValueType& type, DType delivered, Bytes body, uint32_t count,
                       const Charge& charge)
    : body_(body), numbers_{body.data(), count, static_cast<uint32_t>(ByteWidth(delivered))} {
  if (count == 0) {
    return;
  }
  CheckDeliverable(type, delivered);
  if (type.physical != PhysicalType::kByteArray) {
    const uint64_t bytes = type.physical == PhysicalType::kBoolean
                               ? CeilDiv(count, 8)
                               : uint64_t{count} * StoredWidth(type);
    if (bytes > body.size()) {
      Corrupt("the dictionary holds ", body.size(), " bytes of values where ", count,
              " values take ", bytes);
    }
    body = body.first(bytes);
  }
  if (IsBytes(delivered)) {
    FindArrays(type, charge);
    return;
  }
  if (IsStoredAsDelivered(type, delivered)) {
    return;
  }
  const auto decoder =
      MakeValueDecoder(type, delivered, {Encoding::kPlain, count, body.size(), body, true}, charge);
  charge(uint64_t{count} * numbers_.width);
  converted_ = std::make_unique_for_overwrite<std::byte[]>(size_t{count} * numbers_.width);
  decoder->DecodeNumbers({0, count, body}, converted_.get());
  numbers_.values = converted_.get();
}

Dictionary::Dictionary(const SplitBytes& body, uint32_t count, const Charge& charge)
    : split_(&body),
      numbers_{.count = count},
      starts_(FindByteArrays(body, count, charge)),
      length_bytes_(4) {}

void Dictionary::FindArrays(const ValueType& type, const Charge& charge) {
  if (type.physical == PhysicalType::kByteArray) {
    starts_ = FindByteArrays(body_, size(), charge);
    length_bytes_ = 4;
  } else {
    charge((uint64_t{size()} + 1) * sizeof(uint32_t));
    starts_.resize(size_t{size()} + 1);
    for (size_t index = 0; index < starts_.size(); ++index) {
      starts_[index] = static_cast<uint32_t>(index * type.length);
    }
  }
  if (body_.size() <= 16 * kLongestMove) {
    charge(body_.size() + kLongestMove);
    padded_.resize(body_.size() + kLongestMove);
    CopyBytes(body_, padded_.data());
  }
}

void ValueDecoder::DecodeNumbers(const ValueRun& /*run*/, std::byte* /*out*/) const {
  Fail(ErrorKind::kUnsupported, "the page does not hold numbers");
}

uint64_t ValueDecoder::DecodeLengths(const ValueRun& /*run*/, int64_t* /*lengths*/) const {
  Fail(ErrorKind::kUnsupported, "the page does not hold strings or binary");
}

void ValueDecoder::DecodeBytes(const ValueRun& /*run*/, std::span<std::byte> /*out*/) const {
  Fail(ErrorKind::kUnsupported, "the page does not hold strings or binary");
}

Bytes ValueDecoder::ViewBytes(const ValueRun& run, const Scratch& scratch) const {
  int64_t length = 0;
  const std::span<std::byte> value = scratch(DecodeLengths(run, &length));
  DecodeBytes(run, value);
  return value;
}

std::unique_ptr<ValueDecoder> MakeValueDecoder(const ValueType& type, DType delivered,
                                               const ValueSection& section, const Charge& charge) {
  CheckDeliverable(type, delivered);
  const DecoderFactory make = FactoryFor(section.encoding, type.physical);
  if (make == nullptr) {
    Corrupt(Name(section.encoding), " is not an encoding for ", Name(type.dtype), " values");
  }
  const bool maps = type.map && make != MakeDictionaryDecoder;
  return (maps ? MakeMappingDecoder : make)({type, delivered, section, charge});
}

}  // namespace pqfeed
