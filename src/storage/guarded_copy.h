#pragma once

#include <cstddef>
#include <span>

namespace pqfeed {

/// Whether CopyGuarded is safe on this thread now. The first call installs a handler for SIGBUS,
/// which passes on every signal that is not from such a copy. False once the program has put a
/// handler of its own in that one's place, and where the signal is blocked.
bool CanCopyGuarded();

/// CopyToBatch from a mapped file. Where that would end the process, because the file has become
/// shorter or a page cannot be read, it returns false instead.
bool CopyGuarded(std::span<const std::byte> mapped, std::byte* out);

}  // namespace pqfeed
