#include "catalog/predicate.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.h"
#include "format/convert.h"

namespace pqfeed {

namespace {

using Operator = Condition::Operator;

bool TestsSet(const Condition& condition) { return condition.op >= Operator::kIn; }
bool IsNull(const Literal& value) { return std::holds_alternative<std::monostate>(value); }

/// All of a column's conditions as one function of its keys, which changes at a few of them.
template <typename Key>
class Steps {
 public:
  template <typename Find>
  Steps(const Domain& domain, Terms terms, const Find& find) {
    std::vector<Test> tests;
    std::vector<Edge> edges;
    for (size_t term = 0; term < terms.size(); ++term) {
      for (const Condition& condition : terms[term]) {
        if (condition.column == domain.column.name) {
          // A comparison with null is null, which does not pass either way.
          const bool negated =
              condition.op == Operator::kNotIn ||
              (condition.op == Operator::kNotEqual && !IsNull(condition.values[0]));
          AddEdges(domain, condition, find, tests.size(), edges);
          tests.push_back({term, negated});
        }
      }
    }
    std::ranges::sort(edges, {}, &Edge::key);
    const auto terms_met = [&] {
      unsigned met = (1U << terms.size()) - 1;
      for (const Test& test : tests) {
        met &= (test.open > 0) != test.negated ? ~0U : ~(1U << test.term);
      }
      return static_cast<uint8_t>(met);
    };
    terms_.push_back(terms_met());
    anywhere_ = Outcomes::Of(terms_[0]);
    for (size_t next = 0; next < edges.size(); ++next) {
      tests[edges[next].test].open += edges[next].change;
      if ((next + 1 == edges.size() || edges[next + 1].key != edges[next].key) &&
          terms_met() != terms_.back()) {
        starts_.push_back(std::move(edges[next].key));
        terms_.push_back(terms_met());
        anywhere_ = anywhere_.Or(Outcomes::Of(terms_.back()));
      }
    }
  }

  const std::vector<Key>& starts() const { return starts_; }
  uint8_t TermsOf(size_t step) const { return terms_[step]; }
  template <typename Probe>
  size_t StepOf(const Probe& key) const {
    return std::ranges::partition_point(starts_, [&](const Key& start) { return start <= key; }) -
           starts_.begin();
  }
  Outcomes Over(size_t first, size_t last) const {
    Outcomes outcomes = Outcomes::Of(terms_[first]);
    while (first < last && (outcomes.may != anywhere_.may || outcomes.must != anywhere_.must)) {
      outcomes = outcomes.Or(Outcomes::Of(terms_[++first]));
    }
    return outcomes;
  }

 private:
  struct Test {
    size_t term = 0;
    bool negated = false;
    /// How many of its intervals hold the present key.
    int64_t open = 0;
  };
  struct Edge {
    Key key;
    size_t test = 0;
    int change = 0;
  };

  template <typename Find>
  static void AddEdges(const Domain& domain, const Condition& condition, const Find& find,
                       size_t test, std::vector<Edge>& edges) {
    using Bound = std::optional<Key>;
    const auto add = [&](const Bound& begin, const Bound& end) {
      if (begin && (!end || *begin < *end)) {
        edges.push_back({*begin, test, 1});
        if (end) {
          edges.push_back({*end, test, -1});
        }
      }
    };
    Bound least = Key{};
    Bound past_all;
    if constexpr (std::is_same_v<Key, uint64_t>) {
      if (domain.source == DType::kFloat64) {
        least = KeyOfFloat(-HUGE_VAL);
        past_all = KeyOfFloat(HUGE_VAL) + 1;
      }
    }
    for (const Literal& value : condition.values) {
      if (IsNull(value)) {
        continue;
      }
      const std::optional<Position<Key>> found = find(domain, value, TestsSet(condition));
      if (!found) {
        if (TestsSet(condition)) {
          add(Key{}, least);
          add(past_all, std::nullopt);
        }
      } else if (condition.op == Operator::kLess || condition.op == Operator::kLessEqual) {
        add(least, condition.op == Operator::kLess ? found->at : found->after);
      } else if (condition.op == Operator::kGreater || condition.op == Operator::kGreaterEqual) {
        add(condition.op == Operator::kGreater ? found->after : found->at, past_all);
      } else {
        add(found->at, found->after);
      }
    }
  }

  /// Step i + 1 begins at starts_[i].
  std::vector<Key> starts_;
  std::vector<uint8_t> terms_;
  Outcomes anywhere_;
};

class NumberPredicate final : public Predicate {
 public:
  NumberPredicate(const Domain& domain, Terms terms)
      : Predicate(domain.source), steps_(domain, terms, FindNumber) {}

  void MapNumbers(std::span<uint64_t> numbers) const override {
    const DType type = source();
    const std::span<const uint64_t> starts = steps_.starts();
    for (uint64_t& number : numbers) {
      const uint64_t key = KeyOfNumber(type, number);
      // Without branches on the values, which would be mispredicted.
      size_t step = 0;
      for (size_t size = starts.size() + 1; size > 1; size -= size / 2) {
        step += size / 2 & (0 - size_t{starts[step + size / 2 - 1] <= key});
      }
      number = steps_.TermsOf(step);
    }
  }
  uint64_t MapBytes(std::string_view /*value*/) const override {
    Fail(ErrorKind::kUnsupported, "the column does not hold strings");
  }

  Outcomes Within(const ValueType& type, const Bounds& bounds) const override {
    const Converter converter(type, source());
    std::array<uint64_t, 2> keys{};
    for (size_t end = 0; end < 2; ++end) {
      const std::string& stored = end == 0 ? bounds.min : bounds.max;
      if (stored.size() != converter.stored_width()) {
        return {};
      }
      uint64_t bits = 0;
      converter.Convert(reinterpret_cast<const std::byte*>(stored.data()), 1,
                        reinterpret_cast<std::byte*>(&bits));
      keys[end] = KeyOfNumber(source(), bits);
      if (const auto real = std::bit_cast<double>(bits); source() == DType::kFloat64) {
        if (std::isnan(real)) {
          return {};
        }
        // Writers do not agree on the sign of a zero.
        keys[end] = real == 0 ? KeyOfFloat(end == 0 ? -0.0 : 0.0) : keys[end];
      }
    }
    if (keys[0] > keys[1]) {
      return {};
    }
    const Outcomes outcomes = steps_.Over(steps_.StepOf(keys[0]), steps_.StepOf(keys[1]));
    return source() == DType::kFloat64
               ? outcomes.Or(Outcomes::Of(steps_.TermsOf(steps_.starts().size())))
               : outcomes;
  }

 private:
  const Steps<uint64_t> steps_;
};

class BytesPredicate final : public Predicate {
 public:
  BytesPredicate(const Domain& domain, Terms terms)
      : Predicate(domain.source), steps_(domain, terms, FindBytes), decimal_(domain.scale) {}

  void MapNumbers(std::span<uint64_t> /*numbers*/) const override {
    Fail(ErrorKind::kUnsupported, "the column does not hold numbers");
  }
  uint64_t MapBytes(std::string_view value) const override { return steps_.TermsOf(StepOf(value)); }

  Outcomes Within(const ValueType& /*type*/, const Bounds& bounds) const override {
    const size_t first = StepOf(bounds.min);
    size_t last = StepOf(bounds.max);
    // A bound that was cut short should have been rounded up, but need not be believed to be.
    while (!decimal_ && !bounds.max_is_exact && last < steps_.starts().size() &&
           steps_.starts()[last].starts_with(bounds.max)) {
      ++last;
    }
    const bool in_order = decimal_ ? first <= last : bounds.min <= bounds.max;
    return in_order ? steps_.Over(first, last) : Outcomes();
  }

 private:
  size_t StepOf(std::string_view value) const {
    if (!decimal_) {
      return steps_.StepOf(value);
    }
    const DecimalKey key = KeyOfDecimal(value);
    return steps_.StepOf(std::string_view(key.data(), key.size()));
  }

  const Steps<std::string> steps_;
  const bool decimal_;
};

}  // namespace

std::shared_ptr<const Predicate> Predicate::Make(const Domain& domain, Terms terms) {
  if (domain.source == DType::kBinary) {
    return std::make_shared<BytesPredicate>(domain, terms);
  }
  return std::make_shared<NumberPredicate>(domain, terms);
}

uint8_t Predicate::OfNull(const std::string& column, Terms terms) {
  const auto is_met = [&](const Condition& condition) {
    return condition.column != column ||
           (TestsSet(condition) &&
            std::ranges::any_of(condition.values, IsNull) == (condition.op == Operator::kIn));
  };
  unsigned met = 0;
  for (size_t term = 0; term < terms.size(); ++term) {
    met |= std::ranges::all_of(terms[term], is_met) ? 1U << term : 0;
  }
  return static_cast<uint8_t>(met);
}

}  // namespace pqfeed
