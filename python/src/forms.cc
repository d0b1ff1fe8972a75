#include "forms.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <utility>
#include <vector>

#include "arrays.h"

namespace pqfeed::python {
namespace {

nb::handle Interned(const char* text) { return PyUnicode_InternFromString(text); }

nb::object Checked(PyObject* made) {
  return made != nullptr ? nb::steal(made) : throw nb::python_error();
}

/// Past the class's own `__setattr__`.
void Set(nb::handle object, nb::handle name, nb::handle value) {
  if (PyObject_GenericSetAttr(object.ptr(), name.ptr(), value.ptr()) != 0) {
    throw nb::python_error();
  }
}

nb::handle Imported(const char* module, const char* name) {
  return nb::object(nb::module_::import_(module).attr(name)).release();
}

/// The package's classes, which import this module and so are looked up late.
struct Classes {
  static const Classes& Get() {
    // No guard of a static, since an import may let go of the GIL.
    static const Classes* classes = nullptr;
    return *(classes = classes != nullptr ? classes : new Classes);
  }

  nb::handle ragged = Imported("pqfeed._ragged", "Ragged");
  nb::handle masked = Imported("pqfeed._masked", "Masked");
  nb::handle unmasked = Imported("pqfeed._masked", "_Unmasked");
  nb::handle masked_attributes = Imported("pqfeed._masked", "_NEW_MASKED_ARRAY");
  nb::handle masked_tensors = Imported("pqfeed._masked", "masked");
};

/// MaskedArray's constructor, and its view too, take several times as long.
nb::object NewMasked(nb::handle values, nb::handle mask) {
  static const nb::handle own_class = Interned("__class__");
  static const nb::handle own_dict = Interned("__dict__");
  static const nb::handle names[] = {Interned("_mask"), Interned("_optinfo"),
                                     Interned("_basedict")};
  const Classes& classes = Classes::Get();
  const nb::object attributes = Checked(PyDict_Copy(classes.masked_attributes.ptr()));
  attributes[names[0]] = mask;
  attributes[names[1]] = nb::dict();
  attributes[names[2]] = nb::dict();
  nb::object rows = ViewAs(values, classes.unmasked);
  Set(rows, own_class, classes.masked);
  Set(rows, own_dict, attributes);
  return rows;
}

nb::object WithNulls(nb::handle values, nb::handle valid, nb::handle value_valid) {
  if (valid.is_none() && value_valid.is_none()) {
    return nb::borrow(values);
  }
  return value_valid.is_none() && Dimensions(values) == 1
             ? NewMasked(values, Inverted(valid))
             : Classes::Get().masked_tensors(values, valid, value_valid);
}

nb::object NewRagged(nb::handle values, nb::handle offsets, nb::handle valid, nb::handle kind) {
  static const nb::handle names[] = {Interned("values"), Interned("offsets"), Interned("valid"),
                                     Interned("kind")};
  nb::object rows =
      Checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(Classes::Get().ragged.ptr()), 0));
  const nb::handle* name = names;
  for (const nb::handle value : {values, offsets, valid, kind}) {
    Set(rows, *name++, value);
  }
  return rows;
}

class Composer {
 public:
  /// For each column, its `ragged_depth` and its `dtype`.
  explicit Composer(std::vector<std::pair<size_t, nb::str>> columns)
      : columns_(std::move(columns)) {}

  nb::object Column(size_t index, nb::handle entry) const {
    static const nb::handle list_kind = Interned("list");
    if (!nb::isinstance<nb::tuple>(entry)) {
      return nb::borrow(entry);
    }
    const auto& [ragged_depth, dtype] = columns_.at(index);
    const auto parts = nb::borrow<nb::tuple>(entry);
    const auto offsets = nb::borrow<nb::list>(parts[1]);
    const auto item_valid = nb::borrow<nb::list>(parts[3]);
    // There is a mask for the rows of each level, and the last is for the values.
    const auto mask = [&](size_t level) -> nb::handle {
      if (level == 0) {
        return parts[2];
      }
      return level <= item_valid.size() ? nb::handle(item_valid[level - 1]) : nb::handle(Py_None);
    };
    size_t level = offsets.size();
    nb::object rows = WithNulls(parts[0], mask(level), level == 0 ? mask(1) : Py_None);
    while (level-- > 0) {
      rows = NewRagged(rows, offsets[level], mask(level), level < ragged_depth ? list_kind : dtype);
    }
    return rows;
  }

  nb::dict Batch(const nb::list& keys, const nb::list& arrays) const {
    nb::dict batch;
    for (size_t index = 0; index < std::min(keys.size(), arrays.size()); ++index) {
      batch[nb::handle(keys[index])] = Column(index, arrays[index]);
    }
    return batch;
  }

 private:
  std::vector<std::pair<size_t, nb::str>> columns_;
};

}  // namespace

void BindForms(nb::module_& module) {
  module.def("new_masked", &NewMasked);
  nb::class_<Composer>(module, "Composer")
      .def(nb::init<std::vector<std::pair<size_t, nb::str>>>())
      .def("column", &Composer::Column)
      .def("batch", &Composer::Batch);
}

}  // namespace pqfeed::python
