#include "filter_bindings.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "convert.h"

namespace pqfeed::python {
namespace {

/// A column, the number of a Condition::Operator, and values.
using GivenCondition = std::tuple<nb::bytes, int, nb::list>;

Literal FromPython(nb::handle value) {
  if (value.is_none()) {
    return {};
  }
  if (nb::isinstance<nb::bytes>(value)) {
    return ToString(nb::borrow<nb::bytes>(value));
  }
  if (nb::isinstance<nb::bytearray>(value)) {
    const auto bytes = nb::borrow<nb::bytearray>(value);
    return Uuid{{bytes.c_str(), bytes.size()}};
  }
  if (nb::isinstance<nb::bool_>(value)) {
    return nb::cast<bool>(value);
  }
  if (nb::isinstance<nb::int_>(value)) {
    int64_t small = 0;
    return nb::try_cast(value, small) ? Literal(small) : Literal(nb::cast<uint64_t>(value));
  }
  if (nb::isinstance<nb::float_>(value)) {
    return nb::cast<double>(value);
  }
  if (nb::isinstance<nb::str>(value)) {
    return Decimal{nb::cast<std::string>(value)};
  }
  const auto [kind, seconds, nanoseconds] = nb::cast<std::tuple<int, int64_t, int64_t>>(value);
  return Temporal{static_cast<Temporal::Kind>(kind), seconds, nanoseconds};
}

std::vector<Literal> AllFromPython(const nb::list& given) {
  std::vector<Literal> values;
  values.reserve(given.size());
  for (const nb::handle value : given) {
    values.push_back(FromPython(value));
  }
  return values;
}

std::shared_ptr<RowSelection> SelectPassing(const ReaderHandle& self,
                                            const std::vector<std::vector<GivenCondition>>& given) {
  Filter filter;
  for (const std::vector<GivenCondition>& term : given) {
    filter.emplace_back();
    for (const auto& [column, op, values] : term) {
      filter.back().push_back(
          {ToString(column), static_cast<Condition::Operator>(op), AllFromPython(values)});
    }
  }
  std::shared_ptr<const RowSelection> selection;
  Interruptibly([&] { selection = self.reader()->Select(filter); });
  return std::const_pointer_cast<RowSelection>(selection);
}

}  // namespace

void BindFilters(nb::module_& module, nb::class_<ReaderHandle>& reader) {
  nb::class_<Codes>(module, "Codes")
      .def(
          "__init__",
          [](Codes* self, std::string column, const nb::list& values, uint64_t buckets) {
            new (self) Codes{std::move(column), AllFromPython(values), buckets};
          },
          nb::arg("column"), nb::arg("values"), nb::arg("buckets"));
  reader.def("select", &SelectPassing, nb::arg("filter"));
}

}  // namespace pqfeed::python
