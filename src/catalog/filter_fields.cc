#include "catalog/filter_fields.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "catalog/predicate.h"
#include "catalog/wording.h"

namespace pqfeed {

namespace {

DType SourceOf(const Column& column) {
  if (column.dtype >= DType::kFloat16) {
    return column.is_bytes() ? DType::kBinary : DType::kFloat64;
  }
  return column.dtype == DType::kUInt64 ? DType::kUInt64 : DType::kInt64;
}

const Candidate& FindTested(const std::vector<Candidate>& fields, const std::string& name) {
  std::vector<std::string> inside;
  for (const Candidate& candidate : fields) {
    const Column& column = candidate.field.column;
    if (column.name == name && column.ragged_depth == 0) {
      return candidate;
    }
    if (column.name == name) {
      Fail(ErrorKind::kUsage, "the filter's column '", name, "' is ", column.TypeName(),
           ", and only single values can be compared");
    }
    if (NameCovers(name, column.path)) {
      inside.push_back(column.name);
    }
  }
  Fail(ErrorKind::kUsage, "the filter's column '", name, "' has no values of its own",
       inside.empty() ? "" : "; name one of its fields: " + ListNames(inside, 5));
}

/// Decimals are compared as they are stored, since float64 cannot tell all of them apart.
Domain Unscale(const Column& column, ValueType& type) {
  const bool in_bytes = type.physical >= PhysicalType::kByteArray;
  const Domain domain{column, in_bytes ? DType::kBinary : DType::kInt64, type.scale};
  type = {.physical = type.physical,
          .length = type.length,
          .dtype = type.physical == PhysicalType::kInt32 ? DType::kInt32 : domain.source};
  return domain;
}

Candidate Tested(const Tables& tables, Candidate candidate, Terms terms) {
  const Column column = candidate.field.column;
  FieldSource& source = candidate.source;
  std::map<std::pair<DType, std::optional<int32_t>>, std::shared_ptr<const Predicate>> made;
  const auto predicate_for = [&](const Domain& domain) {
    auto& predicate = made[{domain.source, domain.scale}];
    return predicate = predicate ? predicate : Predicate::Make(domain, terms);
  };
  const Domain own{column, SourceOf(column), std::nullopt, source.slots.empty()};
  for (Leaf& leaf : tables.LeavesToChange(source)) {
    if (!leaf.null_type) {
      // A file that holds nothing but nulls may give them any type.
      const bool decimal = leaf.type.decimal && !column.is_bytes() && column.temporal.empty();
      const Domain domain = decimal ? Unscale(column, leaf.type) : own;
      leaf.type.map = predicate_for(domain);
    }
  }
  for (Leaf& leaf : source.constants) {
    if (leaf.constant) {
      leaf.constant =
          predicate_for(own)->MapConstant(leaf.type.dtype, *leaf.constant, DType::kUInt8);
    }
    leaf.type.dtype = DType::kUInt8;
  }
  candidate.field.column = {.name = column.name, .dtype = DType::kUInt8, .path = column.path};
  candidate.field.SetFill(Predicate::OfNull(column.name, terms));
  return candidate;
}

}  // namespace

std::vector<std::string> ColumnsOf(const Filter& filter) {
  if (filter.empty() || std::ranges::any_of(filter, &std::vector<Condition>::empty)) {
    Fail(ErrorKind::kUsage, "the filter has an empty list of conditions");
  }
  std::vector<std::string> columns;
  for (const std::vector<Condition>& term : filter) {
    for (const Condition& condition : term) {
      if (condition.op < Condition::Operator::kIn && condition.values.size() != 1) {
        Fail(ErrorKind::kUsage, "the filter compares column '", condition.column, "' with ",
             condition.values.size(), " values, not one");
      }
      if (std::ranges::count(columns, condition.column) == 0) {
        columns.push_back(condition.column);
      }
    }
  }
  return columns;
}

std::vector<Column> ArrangeFilter(const Tables& tables, const Filter& filter,
                                  std::vector<Candidate>& fields) {
  const std::vector<std::string> names = ColumnsOf(filter);
  std::vector<Candidate> tested;
  std::vector<Column> columns;
  for (size_t first = 0; first < filter.size(); first += kTermsAtOnce) {
    const Terms terms = Terms(filter).subspan(first, std::min(kTermsAtOnce, filter.size() - first));
    for (const std::string& name : names) {
      Field& field = tested.emplace_back(Tested(tables, FindTested(fields, name), terms)).field;
      field.output = columns.size();
      columns.push_back(field.column);
    }
  }
  fields = std::move(tested);
  return columns;
}

}  // namespace pqfeed
