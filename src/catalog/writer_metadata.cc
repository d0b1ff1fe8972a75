#include "catalog/writer_metadata.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "format/npy.h"

namespace pqfeed {
namespace {

using Json = nlohmann::json;
using Dimensions = std::vector<int64_t>;

constexpr size_t kLongestTensorMetadata = 4096;

Json ParseJson(std::string_view text) {
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

/// Null if there is no such member.
const Json& MemberOf(const Json& object, std::string_view key) {
  static const Json kNothing;
  const auto found = object.find(key);
  return found == object.end() ? kNothing : *found;
}

Dimensions JsonIntegers(const Json& array) {
  Dimensions numbers;
  if (array.is_array() && std::ranges::all_of(array, &Json::is_number_integer)) {
    for (const Json& number : array) {
      numbers.push_back(number.get<int64_t>());
    }
  }
  return numbers;
}

/// A pickled tuple or list of small integers. Nothing in it is run.
Dimensions PickledIntegers(std::string_view pickle) {
  Dimensions numbers;
  for (size_t at = 0; at < pickle.size();) {
    const char opcode = pickle[at++];
    const size_t width = opcode == 'K' ? 1 : opcode == 'M' ? 2 : opcode == 'J' ? 4 : 0;
    if (opcode == '.') {
      return numbers;
    }
    if (width > 0) {
      uint32_t number = 0;
      pickle.copy(reinterpret_cast<char*>(&number), width, at);
      numbers.push_back(number);
      at += width;
    } else if (opcode == '\x80' || opcode == 'q') {  // the protocol, or a number in the memo
      at += 1;
    } else if (opcode == '\x95') {  // a frame's size
      at += 8;
    } else if (std::string_view("(t]ea\x85\x86\x87\x94").find(opcode) == std::string_view::npos) {
      break;
    }
  }
  return {};
}

/// 0 unless the dimensions are those of a list that could be stored.
uint32_t ListLengthOf(const Dimensions& shape) {
  int64_t product = shape.empty() || shape.size() > kMaxNpyDimensions ? 0 : 1;
  for (const int64_t length : shape) {
    if (length <= 0 || length > INT32_MAX || product * length > INT32_MAX) {
      return 0;
    }
    product *= length;
  }
  return static_cast<uint32_t>(product);
}

struct TensorType {
  /// As stored.
  Dimensions shape;
  Dimensions permutation;
};

TensorType FindTensorType(const ArrowList& list) {
  const std::string_view metadata = list.extension_metadata;
  if (metadata.size() > kLongestTensorMetadata) {
    return {};
  }
  if (list.extension_name == "arrow.fixed_shape_tensor") {
    const Json json = ParseJson(metadata);
    return {JsonIntegers(MemberOf(json, "shape")), JsonIntegers(MemberOf(json, "permutation"))};
  }
  if (list.extension_name == "ray.data.arrow_tensor" ||
      list.extension_name == "ray.data.arrow_tensor_v2") {
    // Ray writes either, by its release and its settings.
    return {metadata.starts_with('\x80') ? PickledIntegers(metadata)
                                         : JsonIntegers(ParseJson(metadata))};
  }
  return {};
}

/// A feature inside any lists, which are written as `[feature]` or as a Sequence, List or
/// LargeList.
const Json& InsideLists(const Json& outer) {
  const Json* feature = &outer;
  while (true) {
    if (feature->is_array() && feature->size() == 1) {
      feature = &feature->front();
    } else if (MemberOf(*feature, "_type").is_string() && feature->contains("feature")) {
      feature = &MemberOf(*feature, "feature");
    } else {
      return *feature;
    }
  }
}

std::vector<std::string> JsonStrings(const Json& array) {
  std::vector<std::string> strings;
  for (size_t i = 0; array.is_array() && i < array.size(); ++i) {
    if (array[i].is_string()) {
      strings.push_back(array[i].get<std::string>());
    }
  }
  return strings;
}

}  // namespace

DeclaredShape FindDeclaredShape(std::span<const ArrowList> lists) {
  DeclaredShape declared;
  for (const ArrowList& list : lists) {
    TensorType tensor = FindTensorType(list);
    uint32_t length = ListLengthOf(tensor.shape);
    if (length == 0 || (list.fixed_length != 0 && list.fixed_length != length)) {
      length = list.fixed_length;
      tensor = {.shape = {length}};
    }
    if (length == 0) {
      return {};
    }
    Dimensions order(tensor.shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (std::ranges::is_permutation(tensor.permutation, order)) {
      order = tensor.permutation;
    }
    const size_t outer = declared.shape.size();
    for (const int64_t dimension : order) {
      declared.shape.push_back(tensor.shape[dimension]);
      declared.permutation.push_back(static_cast<uint32_t>(outer + dimension));
    }
    declared.lengths.push_back(length);
  }
  if (std::ranges::is_sorted(declared.permutation)) {
    declared.permutation = {};
  }
  return declared;
}

std::set<std::string> FindPandasIndex(std::string_view json) {
  const std::vector<std::string> names = JsonStrings(MemberOf(ParseJson(json), "index_columns"));
  return {names.begin(), names.end()};
}

std::vector<std::string> FindSparkVariants(std::string_view json) {
  const Json schema = ParseJson(json);
  std::vector<std::string> variants;
  for (std::vector<std::pair<const Json*, std::string>> types = {{&schema, ""}}; !types.empty();) {
    const auto [type, name] = types.back();
    types.pop_back();
    if (*type == "variant") {
      variants.push_back(name);
    }
    for (const Json& field : MemberOf(*type, "fields")) {
      if (const Json& own = MemberOf(field, "name");
          own.is_string() && name.size() < kLongestTensorMetadata) {
        types.emplace_back(&MemberOf(field, "type"),
                           (name.empty() ? "" : name + ".") + own.get<std::string>());
      }
    }
    for (const auto& [key, suffix] :
         {std::pair("elementType", ""), std::pair("valueType", ".value")}) {
      if (const Json& inner = MemberOf(*type, key); !inner.is_null()) {
        types.emplace_back(&inner, name + suffix);
      }
    }
  }
  return variants;
}

struct HuggingFaceFeatures::Document {
  Json json;
};

HuggingFaceFeatures::HuggingFaceFeatures(std::string_view json)
    : document_(std::make_unique<Document>(Document{ParseJson(json)})) {}

HuggingFaceFeatures::~HuggingFaceFeatures() = default;

std::vector<std::string> HuggingFaceFeatures::ClassNames(std::span<const PathStep> path) const {
  const Json* feature = &MemberOf(MemberOf(document_->json, "info"), "features");
  for (const PathStep& step : path) {
    if (step.kind == PathStep::Kind::kField) {
      feature = &InsideLists(MemberOf(*feature, step.name));
    }
  }
  return MemberOf(*feature, "_type") == "ClassLabel" ? JsonStrings(MemberOf(*feature, "names"))
                                                     : std::vector<std::string>();
}

}  // namespace pqfeed
