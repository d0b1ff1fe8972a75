#pragma once

#include <cstddef>
#include <functional>

namespace pqfeed {

/// Calls work(0) to work(count - 1), started in order, on up to `threads` threads including the
/// caller's. After a failure no more are started, and the lowest index's exception is thrown.
void ParallelFor(size_t count, size_t threads, const std::function<void(size_t)>& work);

}  // namespace pqfeed
