#pragma once

#include <functional>
#include <span>

#include "plan/cursor.h"

namespace pqfeed {

// A loader of one dataset has a mix of one source here, and the weights are of rows.

LoaderOptions WithSubset(LoaderOptions options, const Mixture& mix);
/// At the start of the first epoch.
Cursor FirstCursor(const Mixture& mix, const LoaderOptions& options);

/// Gives the bookmark at the step of a state that has only an earlier one, by reading.
using FindBookmark = std::function<Bookmark(const LoaderState& saved)>;

/// As Loader::ResumePoint, except that it stays at the end of a finished epoch.
Cursor CursorToResume(const Mixture& mix, const LoaderOptions& options,
                      std::span<const LoaderState> saved, const FindBookmark& find_bookmark);

}  // namespace pqfeed
