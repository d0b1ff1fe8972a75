#include "format/schema.h"

#include <array>
#include <bit>

#include "base/fail.h"
#include "format/thrift.h"

namespace pqfeed {
namespace {

/// Carries the numbers of the members of parquet.thrift's LogicalType.
enum class Annotation : uint8_t {
  kNone = 0,
  kString = 1,
  kMap = 2,
  kList = 3,
  kDecimal = 5,
  kDate = 6,
  kTime = 7,
  kTimestamp = 8,
  kInteger = 10,
  kNull = 11,
  kJson = 12,
  kUuid = 14,
  kFloat16 = 15,
  kVariant = 16,
  kOther = 255,
};

struct LogicalType {
  Annotation annotation = Annotation::kNone;
  /// An integer's bits, or a unit: 1 for ms, 2 for us and 3 for ns.
  uint8_t size = 0;
  /// An integer is signed, or a timestamp is in UTC.
  bool flag = false;
  int32_t scale = 0;
};

struct SchemaElement {
  enum Repetition : uint8_t { kRequired, kOptional, kRepeated };

  std::string_view name;
  LogicalType logical;
  int32_t physical = -1;
  int32_t length = 0;
  int32_t children = 0;
  std::optional<int32_t> field_id;
  Repetition repetition = kRequired;

  bool is_group() const { return children > 0 || physical < 0; }
  bool is_repeated() const { return repetition == kRepeated; }
};

LogicalType FromConvertedType(int32_t converted, int32_t scale) {
  if (converted >= 11 && converted <= 18) {  // UINT_8 to UINT_64, then INT_8 to INT_64
    return {Annotation::kInteger, static_cast<uint8_t>(8 << (converted - 11) % 4), converted >= 15};
  }
  switch (converted) {
    case -1:
      return {};
    case 0:
      return {Annotation::kString};
    case 1:
    case 2:  // MAP_KEY_VALUE, which some writers put in the place of MAP
      return {Annotation::kMap};
    case 3:
      return {Annotation::kList};
    case 5:
      return {.annotation = Annotation::kDecimal, .scale = scale};
    case 6:
      return {Annotation::kDate};
    case 7:
    case 8:
      return {Annotation::kTime, static_cast<uint8_t>(converted - 6)};
    case 9:
    case 10:
      return {Annotation::kTimestamp, static_cast<uint8_t>(converted - 8), true};
    case 19:
      return {Annotation::kJson};
    default:
      return {Annotation::kOther};
  }
}

class SchemaParser : ThriftReader {
 public:
  using ThriftReader::ThriftReader;

  std::vector<SchemaElement> Parse(const Charge& charge) {
    const uint64_t count = ReadStructList({2, kList});
    charge(count * sizeof(SchemaElement));
    std::vector<SchemaElement> elements(count);
    for (SchemaElement& element : elements) {
      ReadElement(element);
    }
    if (truncated() || elements.empty()) {
      Corrupt("the schema is empty or cut short");
    }
    return elements;
  }

 private:
  void ReadElement(SchemaElement& element) {
    int32_t converted = -1;
    int32_t scale = 0;
    for (Field field; NextField(field);) {
      switch (field.key()) {
        case Key(1, kI32):
          element.physical = ReadBelow(field, 8, "type");
          break;
        case Key(2, kI32):
          element.length = ReadI32(field);
          break;
        case Key(3, kI32):
          element.repetition =
              static_cast<SchemaElement::Repetition>(ReadBelow(field, 3, "repetition"));
          break;
        case Key(4, kBinary):
          element.name = ReadBinary();
          break;
        case Key(5, kI32):
          element.children = ReadBelow(field, INT32_MAX, "count of children");
          break;
        case Key(6, kI32):
          converted = ReadI32(field);
          break;
        case Key(7, kI32):
          scale = ReadI32(field);
          break;
        case Key(9, kI32):
          element.field_id = ReadI32(field);
          break;
        case Key(10, kStruct):
          element.logical = ReadLogicalType();
          break;
        default:
          Skip(field.type);
      }
    }
    if (element.logical.annotation == Annotation::kNone) {
      element.logical = FromConvertedType(converted, scale);
    }
  }

  int32_t ReadBelow(const Field& field, int32_t end, std::string_view what) {
    const int32_t value = ReadI32(field);
    if (value < 0 || value >= end) {
      Corrupt("the schema has ", value, " as a ", what);
    }
    return value;
  }

  LogicalType ReadLogicalType() {
    LogicalType type;
    ReadStruct([&](const Field& member) {
      if (member.type != kStruct) {
        return false;
      }
      type.annotation = member.id > 0 && member.id < 255 ? static_cast<Annotation>(member.id)
                                                         : Annotation::kOther;
      ReadParameters(type);
      return true;
    });
    return type;
  }

  /// No two annotations that we use have a field of the same number and type with another meaning.
  void ReadParameters(LogicalType& type) {
    for (Field field; NextField(field);) {
      switch (field.key()) {
        case Key(1, kI32):
          type.scale = ReadI32(field);
          break;
        case Key(1, kByte):
          type.size = ReadByte();
          break;
        case Key(1, kTrue):
        case Key(2, kTrue):
          type.flag = ReadBool(field);
          break;
        case Key(2, kStruct):
          ReadStruct([&](const Field& unit) {
            type.size = unit.id >= 1 && unit.id <= 3 ? static_cast<uint8_t>(unit.id) : 0;
            return false;
          });
          break;
        default:
          Skip(field.type);
      }
    }
  }
};

DType PlainDType(PhysicalType physical) {
  constexpr std::array kTypes = {DType::kBool,    DType::kInt32,   DType::kInt64,  DType::kInt64,
                                 DType::kFloat32, DType::kFloat64, DType::kBinary, DType::kBinary};
  return kTypes[static_cast<size_t>(physical)];
}

void DescribeInteger(const LogicalType& logical, ValueType& type) {
  const bool suits = type.physical == PhysicalType::kInt64
                         ? logical.size == 64
                         : type.physical == PhysicalType::kInt32 &&
                               (logical.size == 8 || logical.size == 16 || logical.size == 32);
  if (suits) {
    const DType smallest = logical.flag ? DType::kInt8 : DType::kUInt8;
    type.dtype =
        static_cast<DType>(static_cast<int>(smallest) + std::countr_zero(logical.size) - 3);
  }
}

std::string DescribeTemporal(const LogicalType& logical, PhysicalType physical) {
  constexpr std::array<std::string_view, 4> kUnits = {"", "ms", "us", "ns"};
  if (physical == PhysicalType::kInt96) {
    return "timestamp[ns]";
  }
  if (logical.annotation == Annotation::kDate) {
    return physical == PhysicalType::kInt32 ? "date32[day]" : "";
  }
  if (logical.size == 0 || logical.size >= kUnits.size()) {
    return "";
  }
  const std::string_view unit = kUnits[logical.size];
  if (logical.annotation == Annotation::kTimestamp && physical == PhysicalType::kInt64) {
    return Cat("timestamp[", unit, logical.flag ? ", tz=UTC]" : "]");
  }
  if (logical.annotation == Annotation::kTime &&
      physical == (unit == "ms" ? PhysicalType::kInt32 : PhysicalType::kInt64)) {
    return Cat(unit == "ms" ? "time32[" : "time64[", unit, "]");
  }
  return "";
}

void DescribeValues(const SchemaElement& element, SchemaLeaf& leaf) {
  const LogicalType& logical = element.logical;
  const auto physical = static_cast<PhysicalType>(element.physical);
  ValueType& type = leaf.type = {.physical = physical, .dtype = PlainDType(physical)};
  if (physical == PhysicalType::kFixedLenByteArray) {
    if (element.length <= 0) {
      Corrupt("column '", leaf.name, "' has values of ", element.length, " bytes");
    }
    type.length = static_cast<uint32_t>(element.length);
  }
  leaf.temporal = DescribeTemporal(logical, physical);
  leaf.null_type = logical.annotation == Annotation::kNull;
  leaf.uuid = logical.annotation == Annotation::kUuid && type.length == 16;
  switch (logical.annotation) {
    case Annotation::kString:
    case Annotation::kJson:
      type.dtype = physical == PhysicalType::kByteArray ? DType::kString : type.dtype;
      break;
    case Annotation::kFloat16:
      type.dtype = type.length == 2 ? DType::kFloat16 : type.dtype;
      break;
    case Annotation::kInteger:
      DescribeInteger(logical, type);
      break;
    case Annotation::kDecimal:
      if (physical == PhysicalType::kInt32 || physical == PhysicalType::kInt64 ||
          type.dtype == DType::kBinary) {
        if (logical.scale < 0) {
          Corrupt("column '", leaf.name, "' holds decimals of scale ", logical.scale);
        }
        type.decimal = true;
        type.scale = logical.scale;
        type.dtype = logical.scale == 0 ? DType::kInt64 : DType::kFloat64;
      }
      break;
    default:
      break;
  }
}

/// Follows the rules of LogicalTypes.md in parquet-format, with those for old files.
class SchemaWalk {
 public:
  SchemaWalk(std::span<const SchemaElement> elements,
             const std::function<void(const SchemaLeaf&)>& visit)
      : elements_(elements), visit_(visit) {}

  size_t Run() {
    Members(Take(), 1);
    return static_cast<size_t>(leaf_.ordinal);
  }

 private:
  using Kind = PathStep::Kind;

  const SchemaElement& Peek() const {
    if (next_ == elements_.size()) {
      Corrupt("the schema ends before a group's last member");
    }
    return elements_[next_];
  }

  const SchemaElement& Take() {
    Peek();
    return elements_[next_++];
  }

  void Members(const SchemaElement& group, size_t depth) {
    for (int32_t member = 0; member < group.children; ++member) {
      Member(Peek().name, depth, Peek().field_id);
    }
  }

  void Member(std::string_view name, size_t depth, std::optional<int32_t> id = {}) {
    const size_t length = leaf_.name.size();
    leaf_.name.append(leaf_.path.empty() ? "" : ".").append(name);
    leaf_.path.push_back({Kind::kField, std::string(name)});
    leaf_.parent_definition.push_back(leaf_.nesting.max_definition);
    leaf_.field_ids.push_back(id);
    Value(depth);
    leaf_.field_ids.pop_back();
    leaf_.parent_definition.pop_back();
    leaf_.path.pop_back();
    leaf_.name.resize(length);
  }

  /// Takes the next element, and calls `inside` with the levels that its repetition adds.
  template <typename Inside>
  void Enter(Kind repeats, size_t depth, const Inside& inside) {
    if (depth > kMaxSchemaDepth) {
      Fail(ErrorKind::kUnsupported, "the schema nests deeper than the limit of ", kMaxSchemaDepth,
           " levels");
    }
    const SchemaElement& element = Take();
    Nesting& nesting = leaf_.nesting;
    const uint8_t outer = nesting.max_definition;
    nesting.max_definition += element.repetition == SchemaElement::kRequired ? 0 : 1;
    if (element.is_repeated()) {
      nesting.item_definition.push_back(nesting.max_definition);
      leaf_.path.push_back({repeats});
      leaf_.parent_definition.push_back(outer);
    }
    inside(element);
    if (element.is_repeated()) {
      nesting.item_definition.pop_back();
      leaf_.parent_definition.pop_back();
      leaf_.path.pop_back();
    }
    nesting.max_definition = outer;
  }

  void Value(size_t depth) {
    Enter(Kind::kList, depth, [&](const SchemaElement& element) { Content(element, depth + 1); });
  }

  void Content(const SchemaElement& element, size_t depth) {
    if (!element.is_group()) {
      DescribeValues(element, leaf_);
      visit_(leaf_);
      ++leaf_.ordinal;
      return;
    }
    const Annotation annotation = element.logical.annotation;
    if (annotation == Annotation::kVariant && leaf_.variant.empty()) {
      leaf_.variant = leaf_.name;
      Members(element, depth);
      leaf_.variant.clear();
    } else if ((annotation != Annotation::kList && annotation != Annotation::kMap) ||
               element.children != 1 || !Peek().is_repeated()) {
      Members(element, depth);
    } else if (annotation == Annotation::kMap && Peek().children == 2) {
      Enter(Kind::kMap, depth, [&](const SchemaElement&) {
        Member("key", depth + 1);
        Member("value", depth + 1);
      });
    } else {  // a map without values is a list of its keys
      Enter(Kind::kList, depth, [&](const SchemaElement& repeated) {
        if (repeated.children == 1 &&
            (annotation == Annotation::kMap || OnlyWraps(repeated, element))) {
          Value(depth + 1);
        } else {
          Content(repeated, depth + 1);
        }
      });
    }
  }

  /// Whether a list's repeated group with one member stands around the item, or is the item.
  bool OnlyWraps(const SchemaElement& repeated, const SchemaElement& list) const {
    const std::string_view name = repeated.name;
    const bool names_the_item = name == "array" || (name.starts_with(list.name) &&
                                                    name.substr(list.name.size()) == "_tuple");
    return !names_the_item && !Peek().is_repeated();
  }

  std::span<const SchemaElement> elements_;
  const std::function<void(const SchemaLeaf&)>& visit_;
  size_t next_ = 0;
  SchemaLeaf leaf_;
};

}  // namespace

size_t VisitSchema(Bytes schema, const Charge& charge,
                   const std::function<void(const SchemaLeaf&)>& visit) {
  const std::vector<SchemaElement> elements = SchemaParser(schema).Parse(charge);
  charge(3 * schema.size());  // the names on the way to a leaf
  return SchemaWalk(elements, visit).Run();
}

}  // namespace pqfeed
