#include "catalog/outputs.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "catalog/codes.h"
#include "catalog/null_in_stack.h"
#include "catalog/nulls.h"
#include "catalog/partitions.h"
#include "format/cast.h"

namespace pqfeed {
namespace {

/// A fraction may be rounded to a float, but a whole number must stay as it is.
bool Holds(DType dtype, double value) {
  if (dtype >= DType::kFloat16) {
    constexpr double kWholeNumbersEnd = 0x1p64;
    int exponent = 0;
    const double digits = std::ldexp(std::frexp(value, &exponent), SignificantBits(dtype));
    return value != std::trunc(value) || std::fabs(value) >= kWholeNumbersEnd ||
           digits == std::trunc(digits);
  }
  const int bits = dtype == DType::kBool ? 1 : 8 * static_cast<int>(ByteWidth(dtype));
  const bool is_signed = dtype >= DType::kInt8 && dtype <= DType::kInt64;
  const double end = std::ldexp(1, is_signed ? bits - 1 : bits);
  return value == std::trunc(value) && value >= (is_signed ? -end : 0) && value < end;
}

void AllowRoundedDecimals(const Tables& tables, FieldSource& source) {
  for (size_t schema = 0; schema < source.slots.size(); ++schema) {
    if (tables.stored(tables.schemas[schema].file, source).leaf.type.decimal) {
      tables.LeavesToChange(source)[schema].type.may_round = true;
    }
  }
}

void Convert(const Tables& tables, Candidate& candidate, std::optional<DType> dtype,
             std::optional<double> fill) {
  Field& field = candidate.field;
  Column& column = field.column;
  if (column.is_bytes() || Column{.dtype = dtype.value_or(column.dtype)}.is_bytes()) {
    Fail(ErrorKind::kUsage, "column '", column.name, "' is ", column.TypeName(),
         ", and only numbers can be cast to other numbers, filled or stacked",
         column.is_bytes() ? "; codes make numbers of strings" : "");
  }
  if (dtype >= DType::kFloat16) {
    AllowRoundedDecimals(tables, candidate.source);
  }
  if (dtype && *dtype != column.dtype) {
    if (field.npy) {
      Fail(ErrorKind::kUsage, "column '", column.name, "' holds .npy files, which cannot be cast");
    }
    column.dtype = *dtype;
    column.temporal.clear();
  }
  if (fill = fill ? fill : field.fill; fill) {
    if (!Holds(column.dtype, *fill)) {
      Fail(ErrorKind::kUsage, "column '", column.name, "' is delivered as ", Name(column.dtype),
           ", which cannot hold the value that is to fill its nulls");
    }
    field.SetFill(*fill);
  }
  ConvertConstants(column.dtype, candidate.source.constants);
}

using FieldsByName = std::map<std::string, size_t>;

/// The cast of each field that has one. A struct's name stands for all its leaves.
std::map<size_t, const Cast*> FindCasts(const DatasetOptions& options,
                                        const std::vector<Candidate>& fields,
                                        const FieldsByName& by_name) {
  std::map<size_t, const Cast*> casts;
  for (const Cast& cast : options.casts) {
    bool found = false;
    for (auto at = by_name.lower_bound(cast.column);
         at != by_name.end() && at->first.starts_with(cast.column); ++at) {
      if (NameCovers(cast.column, fields[at->second].field.column.path)) {
        found = true;
        if (!casts.emplace(at->second, &cast).second) {
          Fail(ErrorKind::kUsage, "column '", at->first, "' is cast twice");
        }
      }
    }
    if (!found) {
      Fail(ErrorKind::kUsage, "column '", cast.column,
           "' cannot be cast: it is not among those read");
    }
  }
  return casts;
}

bool Names(const std::vector<std::string>& names, const Column& column) {
  return std::ranges::any_of(
      names, [&](const std::string& name) { return NameCovers(name, column.path); });
}

Candidate StackMember(const Tables& tables, const Stack& stack, Candidate member,
                      const Cast* cast) {
  const Column& column = member.field.column;
  if (!column.is_fixed() || !column.shape.empty()) {
    Fail(ErrorKind::kUsage, "stack '", stack.name, "' takes single numbers, but column '",
         column.name, "' is ", column.TypeName(),
         column.is_bytes() && column.ragged_depth == 0 ? "; codes make numbers of strings" : "");
  }
  if (cast != nullptr && cast->dtype.value_or(stack.dtype) != stack.dtype) {
    Fail(ErrorKind::kUsage, "column '", column.name, "' is cast to another type than its stack '",
         stack.name, "' has");
  }
  const std::optional<double> fill = cast != nullptr && cast->fill ? cast->fill
                                     : member.field.fill           ? member.field.fill
                                                                   : stack.fill;
  if (!fill && member.source.has_null_values) {
    RefuseNullInStack(column.name, stack.name);
  }
  Convert(tables, member, stack.dtype, fill);
  return member;
}

Candidate OnItsOwn(const Tables& tables, const DatasetOptions& options, Candidate field,
                   const Cast* cast) {
  if (Column& column = field.field.column; Names(options.nullable, column)) {
    column.nullable = true;
    column.nullable_items.assign(column.nullable_items.size(), true);
  }
  // The command only measures, and has no casts.
  if (options.interface == Interface::kCommandLine) {
    AllowRoundedDecimals(tables, field.source);
  }
  if (cast != nullptr) {
    Convert(tables, field, cast->dtype, cast->fill);
  }
  return field;
}

}  // namespace

std::vector<Column> ArrangeOutputs(const Tables& tables, const DatasetOptions& options,
                                   std::vector<Candidate>& fields) {
  FieldsByName by_name;
  for (size_t i = 0; i < fields.size(); ++i) {
    by_name.emplace(fields[i].field.column.name, i);
  }
  for (const Codes& codes : options.codes) {
    const auto found = by_name.find(codes.column);
    if (found == by_name.end()) {
      Fail(ErrorKind::kUsage, "column '", codes.column,
           "' cannot have codes: it is not among those read, or is a struct");
    }
    if (fields[found->second].field.fill) {
      Fail(ErrorKind::kUsage, "column '", codes.column, "' has codes twice");
    }
    Encode(tables, codes, fields[found->second]);
  }
  std::map<size_t, const Cast*> casts = FindCasts(options, fields, by_name);
  std::set<std::string_view> stacked;
  for (const Stack& stack : options.stacks) {
    stacked.insert(stack.columns.begin(), stack.columns.end());
  }

  std::vector<Column> columns;
  std::vector<Candidate> arranged;
  const auto deliver = [&](Candidate alone) {
    alone.field.output = columns.size();
    columns.push_back(alone.field.column);
    arranged.push_back(std::move(alone));
  };
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!stacked.contains(fields[i].field.column.name)) {
      deliver(OnItsOwn(tables, options, std::move(fields[i]), casts[i]));
    } else if (Names(options.columns, fields[i].field.column)) {
      // Its cast and fill are then for the column on its own.
      deliver(OnItsOwn(tables, options, fields[i], std::exchange(casts[i], nullptr)));
    }
  }
  for (const Stack& stack : options.stacks) {
    if (stack.columns.empty()) {
      Fail(ErrorKind::kUsage, "stack '", stack.name, "' has no columns");
    }
    if (std::ranges::count(columns, stack.name, &Column::name) > 0) {
      Fail(ErrorKind::kUsage, "stack '", stack.name, "' has the name of another column");
    }
    for (size_t position = 0; position < stack.columns.size(); ++position) {
      const auto found = by_name.find(stack.columns[position]);
      if (found == by_name.end()) {
        Fail(ErrorKind::kUsage, "stack '", stack.name, "' takes single numbers, but '",
             stack.columns[position], "' is not a column of them");
      }
      Field& member =
          arranged
              .emplace_back(StackMember(tables, stack, fields[found->second], casts[found->second]))
              .field;
      member.output = columns.size();
      member.stack_position = position;
    }
    columns.push_back({.name = stack.name,
                       .dtype = stack.dtype,
                       .shape = {static_cast<int64_t>(stack.columns.size())},
                       .path = {{.name = stack.name}}});
  }
  for (const Codes& codes : options.codes) {
    for (const Candidate& candidate : arranged) {
      if (candidate.field.column.name == codes.column) {
        CheckCodesFit(codes, candidate.field.column.dtype);
      }
    }
  }
  if (options.struct_masks) {
    std::ranges::for_each(MakeStructMasks(tables, arranged), deliver);
  }
  fields = std::move(arranged);
  return columns;
}

}  // namespace pqfeed
