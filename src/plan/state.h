#pragma once

#include <cstdint>

#include "base/fail.h"
#include "plan/order.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// The value of LoaderState::dataset.
uint64_t Fingerprint(const DatasetInfo& dataset);

/// The state at the start of the first epoch, without LoaderState::pages.
LoaderState InitialState(const Order& order);

/// Whether two states differ in nothing but their position and LoaderState::pages.
bool HaveSameOrder(const LoaderState& a, const LoaderState& b);

/// Throws kUsage, naming the difference, unless both states line up the same samples alike.
void CheckSameSamples(const LoaderState& saved, const LoaderState& own);
/// The same for how they make steps of those, given one batch size and number of ranks.
void CheckSameSteps(const LoaderState& saved, const LoaderState& own);

template <typename... Pieces>
[[noreturn]] void RefuseState(const Pieces&... pieces) {
  Fail(ErrorKind::kUsage, "cannot resume: the state ", pieces...);
}

/// Before it, dropping the tail and DLIO's order of files were the defaults, and windows were
/// sized for other columns.
constexpr uint32_t kFirstWithOwnDefaults = 3;

/// The order in which a loader with these options finishes the epoch of `saved`, whose steps are
/// its own. That is its own order,
/// unless the state is from a release with other defaults, or from a process that had the rank's
/// block shuffle to itself. Throws kUsage, naming the difference, if the state does not fit.
Order OrderToResume(const DatasetInfo& dataset, LoaderOptions options, const LoaderState& saved);

}  // namespace pqfeed
