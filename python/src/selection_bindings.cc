#include "selection_bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "handles.h"
#include "plan/samples.h"

namespace pqfeed::python {
namespace {

using Selection = std::shared_ptr<RowSelection>;
using PackedBits = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using IdsToFill = nb::ndarray<uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Selection SelectBits(const PackedBits& bits, uint64_t rows) {
  return std::make_shared<RowSelection>(rows, [&](uint64_t first, std::span<uint64_t> words) {
    const size_t begin = std::min<size_t>(first / 8, bits.size());
    std::memcpy(words.data(), bits.data() + begin,
                std::min(words.size_bytes(), bits.size() - begin));
  });
}

Selection SelectRange(uint64_t begin, uint64_t end, uint64_t step, uint64_t rows) {
  return std::make_shared<RowSelection>(rows, [&](uint64_t first, std::span<uint64_t> words) {
    const uint64_t limit = std::min(end, first + 64 * words.size());
    while (begin < limit) {
      const bool whole = step == 1 && begin % 64 == 0 && limit - begin >= 64;
      words[(begin - first) / 64] |= whole ? ~uint64_t{0} : uint64_t{1} << begin % 64;
      begin += whole ? 64 : step;
    }
  });
}

/// Those of `outer`'s selected rows whose numbers among them `inner` selects.
Selection SelectAmong(const RowSelection& outer, const RowSelection& inner) {
  if (inner.rows() != outer.size()) {
    Fail(ErrorKind::kUsage, "the selection is among ", inner.rows(), " rows, not ", outer.size());
  }
  uint64_t number = 0;
  return std::make_shared<RowSelection>(
      outer.rows(), [&](uint64_t first, std::span<uint64_t> words) {
        for (size_t index = 0; index < words.size(); ++index) {
          for (uint64_t rest = outer.Word(first / 64 + index); rest != 0; rest &= rest - 1) {
            words[index] |= rest & -rest & -(inner.Word(number / 64) >> number % 64 & 1);
            ++number;
          }
        }
      });
}

Selection SelectInBoth(const RowSelection& a, const RowSelection& b) {
  return std::make_shared<RowSelection>(
      std::min(a.rows(), b.rows()), [&](uint64_t first, std::span<uint64_t> words) {
        for (size_t index = 0; index < words.size(); ++index) {
          words[index] = a.Word(first / 64 + index) & b.Word(first / 64 + index);
        }
      });
}

/// Replaces numbers among the selected rows by those rows.
void FindRows(const RowSelection& self, const IdsToFill& numbers) {
  uint64_t next = UINT64_MAX;
  uint64_t row = 0;
  for (uint64_t& number : std::span(numbers.data(), numbers.size())) {
    if (number >= self.size()) {
      Fail(ErrorKind::kUsage, "there is no sample ", number, ": the view has ", self.size());
    }
    row = number == next ? self.NextSelected(row + 1) : self.Find(number);
    next = std::exchange(number, row) + 1;
  }
}

/// Replaces rows by 1 where they are selected, and by 0 elsewhere.
void MarkRows(const RowSelection& self, const IdsToFill& rows) {
  for (uint64_t& row : std::span(rows.data(), rows.size())) {
    row = row < self.rows() ? self.Word(row / 64) >> row % 64 & 1 : 0;
  }
}

uint64_t HashOfView(uint64_t rows, const std::optional<Ids>& subset, const Selection& selection) {
  const auto ids = subset ? std::make_shared<std::vector<uint64_t>>(subset->data(),
                                                                    subset->data() + subset->size())
                          : nullptr;
  return Samples({.rows = rows}, ids, /*ascending=*/false, selection).Hash();
}

}  // namespace

void BindSelection(nb::module_& module) {
  module.def("hash_of_view", &HashOfView, nb::arg("rows"), nb::arg("subset").none(),
             nb::arg("selection").none());
  nb::class_<RowSelection>(module, "RowSelection")
      .def_static("of_bits", &SelectBits, nb::arg("bits"), nb::arg("rows"))
      .def_static("of_range", &SelectRange, nb::arg("begin"), nb::arg("end"), nb::arg("step"),
                  nb::arg("rows"))
      .def("select", &SelectAmong, nb::arg("inner"))
      .def("__and__", &SelectInBoth)
      .def("__len__", &RowSelection::size)
      .def("find", &FindRows, nb::arg("numbers").noconvert())
      .def("mark", &MarkRows, nb::arg("rows").noconvert())
      .def("__getstate__",
           [](const RowSelection& self) {
             const std::string bytes = self.Serialize();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("__setstate__", [](RowSelection& self, const nb::bytes& bytes) {
        new (&self) RowSelection(std::string_view(bytes.c_str(), bytes.size()));
      });
}

}  // namespace pqfeed::python
