#pragma once

#include <span>

#include "plan/resume.h"

namespace pqfeed {

/// The same mix with weights that are of rows. For Mixture::by it reads a sample of each source.
Mixture WeighedByRows(Mixture mix);

/// With the number of workers chosen. Throws kUsage.
LoaderOptions CheckedFor(const Mixture& mix, LoaderOptions options);

/// The value of LoaderState::pages, from those of the sources that are read.
uint64_t JoinHashesOfPages(std::span<const uint64_t> hashes);
uint64_t HashOfPages(const Mixture& mix, bool required);

/// Loader::state without the reading.
const Cursor& CursorOf(const Loader& loader);

/// CursorToResume, with the reading that it needs.
Cursor CheckAndResume(const Mixture& mix, const LoaderOptions& options,
                      std::span<const LoaderState> saved);

}  // namespace pqfeed
