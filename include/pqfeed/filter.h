#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace pqfeed {

/// An exact number, such as "-12.50" or "1E+30".
struct Decimal {
  std::string text;
};

/// A value for a column that has a Column::temporal.
struct Temporal {
  enum class Kind {
    kDate,       // its midnight, counted from 1970
    kLocal,      // a timestamp without a time zone, counted from 1970
    kInstant,    // a timestamp with one, counted from 1970 in UTC
    kTimeOfDay,  // counted from midnight
    kDuration,
  };
  Kind kind = Kind::kInstant;
  int64_t seconds = 0;
  /// Added to those.
  int64_t nanoseconds = 0;
};

/// For a binary column. Strings could spell it in too many ways.
struct Uuid {
  std::string bytes;
};

/// The first stands for null. A string serves binary columns too.
using Literal = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, Decimal,
                             Uuid, Temporal>;

/// A test of a column's stored values, before any cast, fill or codes. As in pyarrow, a null passes
/// no comparison and NaN only kNotEqual, while kIn and kNotIn treat both as values like any other.
struct Condition {
  enum class Operator {
    kEqual,
    kNotEqual,
    kLess,
    kLessEqual,
    kGreater,
    kGreaterEqual,
    kIn,
    kNotIn
  };

  /// A column of single values, a struct's field by its dotted name, or a partition.
  std::string column;
  Operator op = Operator::kEqual;
  /// Any number of them for kIn and kNotIn, and one otherwise.
  std::vector<Literal> values;
};

/// A row passes if it meets all conditions of any of the lists.
using Filter = std::vector<std::vector<Condition>>;

}  // namespace pqfeed
