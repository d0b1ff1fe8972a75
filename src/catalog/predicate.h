#pragma once

#include <memory>
#include <span>
#include <vector>

#include "catalog/value_order.h"
#include "format/statistics.h"
#include "format/value_map.h"

namespace pqfeed {

/// A filter's lists of conditions are tested this many at a time, each in a bit.
constexpr size_t kTermsAtOnce = 8;
using Terms = std::span<const std::vector<Condition>>;

/// For some rows, the terms whose conditions on one column any of them may meet, and all must.
struct Outcomes {
  uint8_t may = 0xff;
  uint8_t must = 0;

  static Outcomes Of(uint8_t terms) { return {terms, terms}; }
  /// For the rows of both.
  Outcomes Or(Outcomes other) const {
    return {static_cast<uint8_t>(may | other.may), static_cast<uint8_t>(must & other.must)};
  }
};

/// Maps a column's value to the terms whose conditions on that column it meets.
class Predicate : public ValueMap {
 public:
  using ValueMap::ValueMap;

  /// Throws kUsage if a condition does not suit the column.
  static std::shared_ptr<const Predicate> Make(const Domain& domain, Terms terms);
  static uint8_t OfNull(const std::string& column, Terms terms);

  /// For the values within these bounds, which are stored in this type, and for NaNs, which
  /// bounds leave out.
  virtual Outcomes Within(const ValueType& type, const Bounds& bounds) const = 0;
};

}  // namespace pqfeed
