#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/row_source.h"
#include "runtime.h"

namespace pqfeed::python {

using Ids = nb::ndarray<const uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// A Reader for Python. Thread-safe. Only the process that made it may call it.
class ReaderHandle {
 public:
  ReaderHandle(const std::vector<std::string>& paths, const ReaderOptions& options);

  const std::shared_ptr<Reader>& reader() const;
  /// `buffers` is empty, or as for Reader::NewBatch.
  nb::list Take(const TakenIds& ids, std::span<const std::span<std::byte>> buffers, size_t threads);
  /// See ToRow.
  nb::list Row(uint64_t id);

 private:
  struct Part;
  explicit ReaderHandle(const std::shared_ptr<Part>& part);
  std::shared_ptr<const Batch> Read(const TakenIds& ids,
                                    std::span<const std::span<std::byte>> buffers, size_t threads);

  Part& part_;
  CoreOwner owner_;
};

}  // namespace pqfeed::python
