#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plan/cursor.h"
#include "runtime.h"

namespace pqfeed::python {

/// A Loader for Python, whose position is a Loop's. Each call names the place that it wants, so
/// that an exception at any moment can neither skip a batch nor repeat one. Thread-safe. Only the
/// process that made it may call it.
class StreamHandle {
 public:
  StreamHandle(const Mixture& mix, const LoaderOptions& options);

  /// Starts reading ahead from here, unless that is under way.
  void Seek(const Cursor& place);
  /// None if the batch at this place is not ready within a moment, so that the caller can be
  /// interrupted. Else its arrays, or None past the end; its ids, if they are wanted; and with
  /// packing or buckets, the arguments of Cursor::Learn.
  nb::object Poll(const Cursor& place, bool wants_ids);

  const std::vector<std::string>& warnings() const;

 private:
  struct Part;
  explicit StreamHandle(const std::shared_ptr<Part>& part);

  Part& part_;
  CoreOwner owner_;
};

}  // namespace pqfeed::python
