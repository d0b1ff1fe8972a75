#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/arrow_schema.h"
#include "pqfeed/schema.h"

/// What Arrow, Ray, Hugging Face and pandas note about columns, mostly as JSON. What is not in the
/// form that they write is passed over.
namespace pqfeed {

/// Parsed JSON takes up to this many times the bytes of its text.
constexpr uint64_t kJsonExpansion = 24;

/// The shape of every row of a column. All three are empty if a file does not fix one.
struct DeclaredShape {
  /// As in Field.
  std::vector<uint32_t> lengths;
  std::vector<uint32_t> permutation;
  /// As it is delivered.
  std::vector<int64_t> shape;

  bool operator==(const DeclaredShape&) const = default;
};

DeclaredShape FindDeclaredShape(std::span<const ArrowList> lists);

/// The columns that hold a pandas index, from the key `pandas`.
std::set<std::string> FindPandasIndex(std::string_view json);

/// The dotted names of the VARIANTs in Spark's schema, which Spark 4.0 marks nowhere else.
std::vector<std::string> FindSparkVariants(std::string_view json);

/// The key `huggingface`.
class HuggingFaceFeatures {
 public:
  explicit HuggingFaceFeatures(std::string_view json);
  ~HuggingFaceFeatures();

  /// Empty unless the column is a ClassLabel.
  std::vector<std::string> ClassNames(std::span<const PathStep> path) const;

 private:
  struct Document;
  std::unique_ptr<Document> document_;
};

}  // namespace pqfeed
