#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/row_source.h"
#include "plan/cursor.h"
#include "pqfeed/loader.h"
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

/// A Loader for Python, whose position is a Loop's. Each call names the place that it wants, so
/// that an exception at any moment can neither skip a batch nor repeat one. Thread-safe. Only the
/// process that made it may call it.
class LoaderHandle {
 public:
  LoaderHandle(const ReaderHandle& reader, const LoaderOptions& options);

  /// Starts reading ahead from here, unless that is under way.
  void Seek(const Cursor& place);
  /// The arrays of the batch at this place, of which there are none where the reader delivers no
  /// samples. None if they are not ready within a moment, so that the caller can be interrupted.
  nb::object Poll(const Cursor& place);

  const std::vector<std::string>& warnings() const;

 private:
  struct Part;
  explicit LoaderHandle(const std::shared_ptr<Part>& part);

  Part& part_;
  CoreOwner owner_;
};

}  // namespace pqfeed::python
