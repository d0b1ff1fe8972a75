#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "convert.h"

namespace pqfeed::python {
namespace {

int NumpyType(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return NPY_BOOL;
    case DType::kInt8:
      return NPY_INT8;
    case DType::kInt16:
      return NPY_INT16;
    case DType::kInt32:
      return NPY_INT32;
    case DType::kInt64:
      return NPY_INT64;
    case DType::kUInt16:
      return NPY_UINT16;
    case DType::kUInt32:
      return NPY_UINT32;
    case DType::kUInt64:
      return NPY_UINT64;
    case DType::kFloat16:
      return NPY_FLOAT16;
    case DType::kFloat32:
      return NPY_FLOAT32;
    case DType::kFloat64:
      return NPY_FLOAT64;
    case DType::kUInt8:
    case DType::kString:
    case DType::kBinary:
      break;
  }
  return NPY_UINT8;
}

PyArrayObject* AsArray(nb::handle array) {
  return PyArray_Check(array.ptr()) ? reinterpret_cast<PyArrayObject*>(array.ptr())
                                    : throw nb::type_error("expected a NumPy array");
}

/// A batch whose columns Python holds. Guarded by the GIL.
///
/// A batch that goes back to its pool while a column is kept needs new memory for that column,
/// which costs page faults. So it goes back when all columns are dropped, as they are in a plain
/// loop, or else once it is clear that some are being kept without the others.
class Loan : public std::enable_shared_from_this<Loan> {
 public:
  explicit Loan(std::shared_ptr<const Batch> batch) : batch_(std::move(batch)) {}

  /// An object that keeps one column's memory. A forked child leaks it, since freeing it may take
  /// a lock that one of the parent's threads held.
  nb::capsule Owner(size_t column, uint64_t bytes) {
    std::shared_ptr<const void> memory = batch_->Keep(column);
    held_bytes_ += bytes;
    return {new Share{.loan = shared_from_this(),
                      .memory = memory ? std::move(memory) : batch_,
                      .bytes = bytes},
            [](void* pointer) noexcept {
              auto* share = static_cast<Share*>(pointer);
              if (share->loan->process_ == ProcessId()) {
                share->loan->Drop(share->bytes);
                delete share;
              }
            }};
  }

  void ReturnBatch() { batch_.reset(); }
  /// Python has its own copy of so many bytes.
  void CountCopied(uint64_t bytes) { dropped_bytes_ += bytes; }
  bool IsMostlyHeld() const { return dropped_bytes_ <= held_bytes_ / 8; }

 private:
  struct Share {
    std::shared_ptr<Loan> loan;
    std::shared_ptr<const void> memory;
    uint64_t bytes;
  };

  void Drop(uint64_t bytes) {
    held_bytes_ -= bytes;
    dropped_bytes_ += bytes;
    // Columns are dropped one by one, so the newest batch with some of them gone may wait.
    static std::weak_ptr<Loan> waiting;
    if (batch_ && !IsMostlyHeld()) {
      const auto earlier = std::exchange(waiting, weak_from_this()).lock();
      if (earlier && earlier.get() != this && earlier->process_ == process_) {
        earlier->ReturnBatch();
      }
    }
  }

  std::shared_ptr<const Batch> batch_;
  const pid_t process_ = ProcessId();
  uint64_t held_bytes_ = 0;
  uint64_t dropped_bytes_ = 0;
};

/// Writable, because PyTorch has no read-only tensors. Each fill of a batch writes all of it anew.
nb::object View(const void* data, DType dtype, std::span<const npy_intp> shape, nb::handle owner) {
  static uint64_t nothing = 0;  // given no address, NumPy would allocate
  void* address = data != nullptr ? const_cast<void*>(data) : &nothing;
  nb::object array = nb::steal(PyArray_SimpleNewFromData(static_cast<int>(shape.size()),
                                                         shape.data(), NumpyType(dtype), address));
  if (!array.is_valid() || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                                 owner.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

template <typename T>
nb::object View(std::span<const T> items, DType dtype, nb::handle owner) {
  const auto length = static_cast<npy_intp>(items.size());
  return View(items.data(), dtype, {&length, 1}, owner);
}

nb::object NewArray(size_t items, int type) {
  const auto length = static_cast<npy_intp>(items);
  nb::object array = nb::steal(PyArray_SimpleNew(1, &length, type));
  if (!array.is_valid()) {
    throw nb::python_error();
  }
  return array;
}

nb::object AllValid(size_t items) {
  nb::object mask = NewArray(items, NPY_BOOL);
  std::memset(PyArray_DATA(reinterpret_cast<PyArrayObject*>(mask.ptr())), 1, items);
  return mask;
}

/// Gives a column the masks that its description has, no more and no fewer, so that it has one
/// form in every batch.
class Masks {
 public:
  Masks(const Batch& batch, const Column& column, const ColumnView& view, nb::handle owner)
      : batch_(batch), column_(column), view_(view), owner_(owner) {}

  nb::object OfRows() const { return Mask(column_.nullable, view_.valid, 0); }

  /// Empty if there are none.
  nb::list OfItems() const {
    nb::list masks;
    const std::vector<bool>& expected = column_.nullable_items;
    for (size_t level = 0; level < expected.size(); ++level) {
      masks.append(Mask(expected[level],
                        view_.item_valid.empty() ? Valid() : view_.item_valid[level], level + 1));
    }
    return std::ranges::count(expected, true) > 0 ? masks : nb::list();
  }

 private:
  using Valid = std::span<const uint8_t>;

  /// Depth 0 is the rows, and each further one the items of the lists above.
  nb::object Mask(bool expected, Valid valid, size_t depth) const {
    if (expected) {
      return valid.empty() ? AllValid(Slots(depth)) : View(valid, DType::kBool, owner_);
    }
    const bool holds_nan = column_.dtype >= DType::kFloat16 && !column_.is_bytes() &&
                           (column_.is_fixed() || depth == view_.offsets.size());
    if (const auto null = std::ranges::find(valid, 0); !holds_nan && null != valid.end()) {
      Fail(ErrorKind::kUnsupported, "sample ", batch_.ids()[RowOf(null - valid.begin(), depth)],
           " has a null in column '", column_.name, "', which the files' footers did not reveal; ",
           "to have the column masked pass nullable=[\"", column_.name, "\"]",
           column_.is_bytes() ? "" : ", or replace its nulls with fill=");
    }
    return nb::none();
  }

  size_t Slots(size_t depth) const {
    if (depth == 0) {
      return batch_.rows();
    }
    return column_.is_fixed() ? batch_.rows() * column_.row_values()
                              : view_.offsets[depth - 1].back();
  }

  size_t RowOf(int64_t slot, size_t depth) const {
    if (column_.is_fixed()) {
      return depth == 0 ? slot : slot / column_.row_values();
    }
    while (depth-- > 0) {
      slot =
          std::ranges::upper_bound(view_.offsets[depth], slot) - view_.offsets[depth].begin() - 1;
    }
    return slot;
  }

  const Batch& batch_;
  const Column& column_;
  const ColumnView& view_;
  nb::handle owner_;
};

nb::object ColumnArrays(const Batch& batch, size_t index, Loan& loan) {
  const Column& column = batch.columns()[index];
  const ColumnView view = batch.column(index);
  const nb::capsule owner = loan.Owner(index, view.values.size());
  std::vector<npy_intp> shape{static_cast<npy_intp>(
      column.is_fixed() ? batch.rows() : view.values.size() / ByteWidth(column.dtype))};
  shape.insert(shape.end(), column.shape.begin(), column.shape.end());
  nb::object values = View(view.values.data(), column.dtype, shape, owner);
  if (column.is_fixed() && column.shape.empty() && !column.nullable && view.valid.empty()) {
    return values;
  }
  const Masks masks(batch, column, view, owner);
  const nb::object valid = masks.OfRows();
  const nb::list item_valid = masks.OfItems();
  if (valid.is_none() && view.offsets.empty() && item_valid.empty()) {
    return values;
  }
  nb::list offsets;
  for (const auto level : view.offsets) {
    offsets.append(View(level, DType::kInt64, owner));
  }
  return nb::make_tuple(values, offsets, valid, item_valid);
}

nb::object RowValue(const Batch& batch, size_t index, Loan& loan) {
  const Column& column = batch.columns()[index];
  const ColumnView view = batch.column(index);
  const bool is_null = !view.valid.empty() && view.valid[0] == 0;
  const bool has_item_masks =
      !view.item_valid.empty() || std::ranges::count(column.nullable_items, true) > 0;
  if (view.offsets.size() > 1 || has_item_masks || column.masks_struct) {
    return ColumnArrays(batch, index, loan);
  }
  if (is_null && column.nullable) {
    loan.CountCopied(view.values.size());
    return nb::none();
  }
  if (is_null) {
    Masks(batch, column, view, {}).OfRows();  // throws unless the value can be NaN
  }
  if (column.is_bytes()) {
    loan.CountCopied(view.values.size());
    return ToValue({reinterpret_cast<const char*>(view.values.data()), view.values.size()},
                   column.dtype == DType::kString);
  }
  if (column.is_fixed() && column.shape.empty()) {
    PyArray_Descr* type = PyArray_DescrFromType(NumpyType(column.dtype));
    const nb::object held = nb::steal(reinterpret_cast<PyObject*>(type));
    PyObject* scalar = PyArray_Scalar(const_cast<std::byte*>(view.values.data()), type, nullptr);
    return scalar != nullptr ? nb::steal(scalar) : throw nb::python_error();
  }
  const auto length = static_cast<npy_intp>(view.values.size() / ByteWidth(column.dtype));
  return View(view.values.data(), column.dtype,
              column.is_fixed() ? std::span(column.shape) : std::span(&length, 1),
              loan.Owner(index, view.values.size()));
}

nb::list ForEachColumn(const std::shared_ptr<const Batch>& batch, bool pooled,
                       nb::object (*convert)(const Batch&, size_t, Loan&)) {
  const auto loan = std::make_shared<Loan>(batch);
  nb::list columns;
  for (size_t index = 0; index < batch->columns().size(); ++index) {
    columns.append(convert(*batch, index, *loan));
  }
  if (!pooled || !loan->IsMostlyHeld()) {
    loan->ReturnBatch();
  }
  return columns;
}

}  // namespace

void ImportNumpy() {
  if (PyArray_ImportNumPyAPI() != 0) {
    throw nb::python_error();
  }
}

int Dimensions(nb::handle array) { return PyArray_NDIM(AsArray(array)); }

nb::object ViewAs(nb::handle array, nb::handle type) {
  PyObject* view =
      PyArray_View(AsArray(array), nullptr, reinterpret_cast<PyTypeObject*>(type.ptr()));
  return view != nullptr ? nb::steal(view) : throw nb::python_error();
}

nb::object Inverted(nb::handle mask) {
  PyArrayObject* given = AsArray(mask);
  if (PyArray_TYPE(given) != NPY_BOOL || !PyArray_IS_C_CONTIGUOUS(given)) {
    throw nb::type_error("expected a contiguous mask");
  }
  const std::span from(static_cast<const uint8_t*>(PyArray_DATA(given)), PyArray_SIZE(given));
  nb::object inverted = NewArray(from.size(), NPY_BOOL);
  auto* to = static_cast<uint8_t*>(PyArray_DATA(AsArray(inverted)));
  size_t done = 0;
  // In blocks of a known size, which the compiler turns into vector code.
  for (constexpr size_t kBlock = 64; done + kBlock <= from.size(); done += kBlock) {
    std::array<uint8_t, kBlock> block{};
    std::ranges::transform(from.subspan(done).first<kBlock>(), block.begin(), std::logical_not());
    std::ranges::copy(block, to + done);
  }
  std::ranges::transform(from.subspan(done), to + done, std::logical_not());
  return inverted;
}

nb::list ToArrays(const std::shared_ptr<const Batch>& batch, bool pooled) {
  return ForEachColumn(batch, pooled, &ColumnArrays);
}

nb::object CopyIds(std::span<const uint64_t> ids) {
  nb::object array = NewArray(ids.size(), NPY_INT64);
  std::ranges::copy(ids, static_cast<uint64_t*>(PyArray_DATA(AsArray(array))));
  return array;
}

nb::list ToRow(const std::shared_ptr<const Batch>& batch, bool pooled) {
  return ForEachColumn(batch, pooled, &RowValue);
}

}  // namespace pqfeed::python
