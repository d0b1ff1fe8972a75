#include "format/values.h"

#include <arrow/buffer.h>
#include <parquet/encoding.h>
#include <parquet/schema.h>

#include <random>

#include "support/fenced_bytes.h"
#include "support/files.h"
#include "support/instruction_sets.h"

/// Pages that Arrow's encoders write, decoded whole and in parts.
namespace pqfeed::values_test {

using Strings = std::vector<std::string>;
using Values = WithInstructionSet;
WITH_EVERY_INSTRUCTION_SET(Values);

struct EncodedPage {
  std::string section;
  std::string dictionary;
  uint32_t dictionary_size = 0;
};

template <typename ArrowType>
EncodedPage EncodeAs(const ValueType& type, Encoding encoding, const Strings& values) {
  using Value = ArrowType::c_type;
  const auto typed = std::make_unique<Value[]>(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if constexpr (std::is_same_v<Value, parquet::ByteArray>) {
      typed[i] = Value(values[i]);
    } else if constexpr (std::is_same_v<Value, parquet::FLBA>) {
      typed[i] = Value(reinterpret_cast<const uint8_t*>(values[i].data()));
    } else {
      std::memcpy(&typed[i], values[i].data(), sizeof(Value));
    }
  }
  const parquet::ColumnDescriptor column(
      parquet::schema::PrimitiveNode::Make("x", parquet::Repetition::REQUIRED, ArrowType::type_num,
                                           parquet::ConvertedType::NONE,
                                           static_cast<int>(type.length)),
      0, 0);
  const bool dictionary = encoding == Encoding::kRleDictionary;
  const auto encoder = parquet::MakeTypedEncoder<ArrowType>(
      static_cast<parquet::Encoding::type>(encoding), dictionary, &column);
  encoder->Put(typed.get(), static_cast<int>(values.size()));
  EncodedPage page{encoder->FlushValues()->ToString()};
  if (auto* indexer = dynamic_cast<parquet::DictEncoder<ArrowType>*>(encoder.get())) {
    page.dictionary.resize(indexer->dict_encoded_size());
    indexer->WriteDict(reinterpret_cast<uint8_t*>(page.dictionary.data()));
    page.dictionary_size = indexer->num_entries();
  }
  return page;
}

EncodedPage EncodeWithArrow(const ValueType& type, Encoding encoding, const Strings& values) {
  constexpr std::array kEncoders = {EncodeAs<parquet::BooleanType>,   EncodeAs<parquet::Int32Type>,
                                    EncodeAs<parquet::Int64Type>,     EncodeAs<parquet::Int96Type>,
                                    EncodeAs<parquet::FloatType>,     EncodeAs<parquet::DoubleType>,
                                    EncodeAs<parquet::ByteArrayType>, EncodeAs<parquet::FLBAType>};
  return kEncoders[static_cast<size_t>(type.physical)](type, encoding, values);
}

class TestPage {
 public:
  TestPage(const ValueType& type, DType delivered, Encoding encoding, const EncodedPage& page,
           size_t count, bool read_whole = false)
      : delivered_(delivered),
        section_(page.section),
        body_(page.dictionary),
        dictionary_(type, delivered, body_.span(), page.dictionary_size, [](uint64_t) {}),
        decoder_(MakeValueDecoder(type, delivered,
                                  {encoding, static_cast<uint32_t>(count), section_.size(),
                                   FencedBytes(section_).span(), read_whole},
                                  [&](uint64_t bytes) { charged_ += bytes; })) {}

  uint64_t charged() const { return charged_; }
  uint64_t BytesFor(uint32_t first, uint32_t count) const {
    return decoder_->RangeFor(first, count).size();
  }

  /// From a copy of only the bytes that the decoder asks for.
  Strings Decode(uint32_t first, uint32_t count) const {
    const ByteRange range = decoder_->RangeFor(first, count);
    EXPECT_LE(range.end, section_.size());
    const FencedBytes part(std::string_view(section_).substr(range.begin, range.size()));
    const ValueRun run{first, count, part.span(), &dictionary_};
    const bool bytes = delivered_ >= DType::kString;
    std::vector<int64_t> lengths(count, static_cast<int64_t>(ByteWidth(delivered_)));
    const FencedBytes out(bytes ? decoder_->DecodeLengths(run, lengths.data())
                                : count * ByteWidth(delivered_));
    bytes ? decoder_->DecodeBytes(run, out.span()) : decoder_->DecodeNumbers(run, out.data());
    Strings values;
    const char* next = reinterpret_cast<const char*>(out.data());
    for (const int64_t length : lengths) {
      values.emplace_back(next, length);
      next += length;
    }
    return values;
  }

 private:
  DType delivered_;
  std::string section_;
  FencedBytes body_;
  Dictionary dictionary_;
  uint64_t charged_ = 0;
  std::unique_ptr<ValueDecoder> decoder_;
};

template <typename Number>
std::string Raw(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string BigEndian(int64_t value, size_t bytes) {
  std::string text;
  for (size_t i = bytes; i-- > 0;) {
    text += static_cast<char>(value >> std::min<size_t>(i * 8, 63));
  }
  return text;
}

std::vector<Encoding> EncodingsOf(PhysicalType physical) {
  using enum Encoding;
  switch (physical) {
    case PhysicalType::kBoolean:
      return {kPlain, kRle};
    case PhysicalType::kInt32:
    case PhysicalType::kInt64:
      return {kPlain, kRleDictionary, kDeltaBinaryPacked, kByteStreamSplit};
    case PhysicalType::kInt96:
      return {kPlain, kRleDictionary};
    case PhysicalType::kByteArray:
      return {kPlain, kRleDictionary, kDeltaLengthByteArray, kDeltaByteArray};
    case PhysicalType::kFixedLenByteArray:
      return {kPlain, kRleDictionary, kDeltaByteArray, kByteStreamSplit};
    default:
      return {kPlain, kRleDictionary, kByteStreamSplit};
  }
}

/// Stretches of equal, rising and unrelated integers of up to `bits` bits.
std::vector<int64_t> RandomIntegers(unsigned bits, std::mt19937_64& random) {
  std::vector<int64_t> values(std::array<size_t, 4>{1, 129, 1 + random() % 40, 900}[random() % 4]);
  for (size_t i = 0, kind = 2; i < values.size(); ++i) {
    values[i] = static_cast<int64_t>(kind == 2 ? random() : values[i - 1] + kind);
    values[i] = values[i] << (64 - bits) >> (64 - bits);
    kind = random() % 30 == 0 ? random() % 3 : kind;
  }
  return values;
}

using Render = std::function<std::string(int64_t)>;

/// Checks every encoding of the type, with values that are made from random integers.
void CheckType(const ValueType& type, DType delivered, const Render& stored, const Render& wanted) {
  for (const Encoding encoding : EncodingsOf(type.physical)) {
    for (const unsigned bits : {1, 3, 8, 13, 31, 47, 64}) {
      SCOPED_TRACE(
          Cat(Name(type.dtype), " as ", Name(delivered), ", ", Name(encoding), ", ", bits));
      std::mt19937_64 random(bits * 1000 + static_cast<int>(encoding) * 50 + type.length +
                             static_cast<int>(delivered));
      Strings input;
      Strings expected;
      for (const int64_t value : RandomIntegers(bits, random)) {
        input.push_back(stored(value));
        expected.push_back(wanted(value));
      }
      const EncodedPage encoded = EncodeWithArrow(type, encoding, input);
      const auto size = static_cast<uint32_t>(input.size());
      ASSERT_EQ(TestPage(type, delivered, encoding, encoded, size, true).Decode(0, size), expected);
      const TestPage page(type, delivered, encoding, encoded, size);
      for (int round = 0; round < 6; ++round) {
        const uint32_t first = round == 0 ? size - 1 : random() % size;
        const uint32_t count = round % 2 == 0 ? 1 : 1 + random() % (size - first);
        ASSERT_EQ(page.Decode(first, count),
                  Strings(expected.begin() + first, expected.begin() + first + count))
            << first << " + " << count;
      }
    }
  }
}

template <typename Stored, typename Meant = Stored, typename Delivered = Meant>
void CheckNumbers(const ValueType& type, DType delivered) {
  CheckType(
      type, delivered, [](int64_t n) { return Raw(static_cast<Stored>(static_cast<Meant>(n))); },
      [](int64_t n) { return Raw(static_cast<Delivered>(static_cast<Meant>(n))); });
}

TEST_P(Values, Numbers) {
  using enum DType;
  CheckNumbers<int32_t>({PhysicalType::kInt32, 0, kInt32}, kInt32);
  CheckNumbers<int64_t>({PhysicalType::kInt64, 0, kInt64}, kInt64);
  CheckNumbers<float>({PhysicalType::kFloat, 0, kFloat32}, kFloat32);
  CheckNumbers<double>({PhysicalType::kDouble, 0, kFloat64}, kFloat64);
  CheckNumbers<uint16_t>({PhysicalType::kFixedLenByteArray, 2, kFloat16}, kFloat16);
  CheckNumbers<int32_t, int8_t>({PhysicalType::kInt32, 0, kInt8}, kInt8);
  CheckNumbers<int32_t, uint16_t>({PhysicalType::kInt32, 0, kUInt16}, kUInt16);
  CheckNumbers<int32_t, int8_t, float>({PhysicalType::kInt32, 0, kInt8}, kFloat32);
  CheckNumbers<uint32_t, uint32_t, int64_t>({PhysicalType::kInt32, 0, kUInt32}, kInt64);
  CheckNumbers<uint64_t, uint32_t, double>({PhysicalType::kInt64, 0, kUInt64}, kFloat64);
}

TEST_P(Values, Booleans) {
  const ValueType type{PhysicalType::kBoolean, 0, DType::kBool};
  const Render flag = [](int64_t n) { return Raw(n % 3 == 0); };
  CheckType(type, DType::kBool, flag, flag);
  CheckType(type, DType::kFloat64, flag, [](int64_t n) { return Raw(n % 3 == 0 ? 1.0 : 0.0); });
}

TEST_P(Values, StringsAndBinary) {
  const Render text = [](int64_t n) {
    const auto seed = static_cast<uint64_t>(n);
    return seed % 7 == 0 ? "" : std::string(seed / 16 % 50, 'a') + std::to_string(n);
  };
  CheckType({PhysicalType::kByteArray, 0, DType::kString}, DType::kString, text, text);
  const Render fixed = [](int64_t n) { return BigEndian(n, 5); };
  CheckType({PhysicalType::kFixedLenByteArray, 5, DType::kBinary}, DType::kBinary, fixed, fixed);
}

TEST_P(Values, DecimalsAndTimestamps) {
  using enum DType;
  const Render scaled = [](int64_t n) { return Raw(std::strtod(Cat(n, "e-3").c_str(), nullptr)); };
  const Render wide = [](int64_t n) { return BigEndian(n, 16); };
  CheckType({PhysicalType::kInt64, 0, kFloat64, true, 3, true}, kFloat64, Raw<int64_t>, scaled);
  CheckType({PhysicalType::kInt32, 0, kFloat64, true, 3, true}, kFloat64, Raw<int32_t>,
            [&](int64_t n) { return scaled(static_cast<int32_t>(n)); });
  CheckNumbers<int32_t, int32_t, int64_t>({PhysicalType::kInt32, 0, kInt64, true}, kInt64);
  CheckType({PhysicalType::kFixedLenByteArray, 16, kFloat64, true, 3, true}, kFloat64, wide,
            scaled);
  CheckType(
      {PhysicalType::kFixedLenByteArray, 8, kInt64, true}, kInt64,
      [](int64_t n) { return BigEndian(n, 8); }, Raw<int64_t>);
  CheckType(
      {PhysicalType::kByteArray, 0, kInt64, true}, kInt64,
      [](int64_t n) { return BigEndian(n, std::abs(n / 2) < 50 ? 1 : 9); }, Raw<int64_t>);
  constexpr int64_t kDay = 86'400'000'000'000;
  CheckType(
      {PhysicalType::kInt96, 0, kInt64}, kInt64,
      [](int64_t n) {
        const int64_t time = (n % kDay + kDay) % kDay;
        return Raw(time) + Raw(static_cast<int32_t>(2'440'588 + (n - time) / kDay));
      },
      Raw<int64_t>);
}

const ValueType kIntegers{PhysicalType::kInt32, 0, DType::kInt32};
const ValueType kText{PhysicalType::kByteArray, 0, DType::kString};

TEST(ValuePages, AFewValuesNeedFewBytes) {
  Strings values;
  for (int32_t i = 0; i < 20'000; ++i) {
    values.push_back(Raw(i / 16 % 3 == 0 ? 7 : i * 7919 % 1000));
  }
  for (const Encoding encoding : {Encoding::kRleDictionary, Encoding::kDeltaBinaryPacked}) {
    const EncodedPage encoded = EncodeWithArrow(kIntegers, encoding, values);
    const TestPage page(kIntegers, DType::kInt32, encoding, encoded, values.size());
    EXPECT_LT(page.charged(), encoded.section.size() / 3);
    for (uint32_t first = 0; first < values.size(); first += 97) {
      ASSERT_LT(page.BytesFor(first, 1), 300U);
      ASSERT_EQ(page.Decode(first, 1)[0], values[first]);
    }
  }
}

TEST(ValuePages, RepeatedStringsAreNotExpandedUntilWanted) {
  const Strings values(500, RandomBytes(20'000));
  const TestPage page(kText, DType::kString, Encoding::kDeltaByteArray,
                      EncodeWithArrow(kText, Encoding::kDeltaByteArray, values), values.size());
  EXPECT_LT(page.charged(), 16 * values.size());
  EXPECT_EQ(page.Decode(498, 2), Strings(2, values[0]));
}

TEST(ValuePages, ALastRunMayLackItsPaddingAndNoMore) {
  for (const bool whole : {false, true}) {
    const auto decode = [&](const std::string& section) {
      const EncodedPage page{section, Raw(5) + Raw(6), 2};
      return TestPage(kIntegers, DType::kInt32, Encoding::kRleDictionary, page, 3, whole)
          .Decode(0, 3);
    };
    EXPECT_EQ(decode({8, 3, 1, 0, 1}), (Strings{Raw(6), Raw(5), Raw(6)}));
    EXPECT_ERROR(decode({8, 3, 1, 0}), kCorrupt, "cut short");
    EXPECT_ERROR(decode({8, 5, 1, 0, 1}), kCorrupt, "cut short");
    EXPECT_ERROR(decode({8, 4, 1}), kCorrupt, "end before");
    EXPECT_ERROR(decode(""), kCorrupt, "no indices");
  }
}

TEST(ValuePages, APageThatIsCutShortIsRefused) {
  for (const ValueType& type : {kIntegers, kText}) {
    Strings values;
    for (int32_t i = 0; i < 257; ++i) {
      values.push_back(Raw(i * i));
    }
    for (const Encoding encoding : EncodingsOf(type.physical)) {
      EncodedPage page = EncodeWithArrow(type, encoding, values);
      for (page.section.resize(page.section.size() - 9); !page.section.empty();
           page.section.resize(page.section.size() * 3 / 4)) {
        EXPECT_THROW(TestPage(type, type.dtype, encoding, page, 257, true).Decode(0, 257), Error);
      }
    }
  }
}

TEST(ValuePages, EncodingsAreCheckedAgainstTheType) {
  const auto open = [](const ValueType& type, Encoding encoding, const std::string& section) {
    TestPage(type, type.dtype, encoding, {section}, 1);
  };
  EXPECT_ERROR(open(kText, Encoding::kByteStreamSplit, "abcd"), kCorrupt, "not an encoding for");
  EXPECT_ERROR(open(kIntegers, Encoding{77}, "abcd"), kUnsupported, "unknown encoding 77");
  EXPECT_NO_THROW(open(kIntegers, Encoding::kPlain, "abcd" + std::string(8, '\0')));
  EXPECT_ERROR(open(kIntegers, Encoding::kPlain, "abcdefghijkl"), kCorrupt, "holds 12 bytes");
}

}  // namespace pqfeed::values_test
