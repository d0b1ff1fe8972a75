#pragma once

#include <cstdint>

#include "plan/order.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// The value of LoaderState::dataset.
uint64_t Fingerprint(const DatasetInfo& dataset);

/// The state at the start of the first epoch, without LoaderState::pages.
LoaderState InitialState(const Order& order);

/// Whether two states differ in nothing but their position and LoaderState::pages.
bool HaveSameOrder(const LoaderState& a, const LoaderState& b);

/// The order in which a loader with these options finishes the epoch of `saved`. That is its own,
/// unless the state is from a release with other defaults, or from a process that had the rank's
/// block shuffle to itself. Throws kUsage, naming the difference, if the state does not fit.
Order OrderToResume(const DatasetInfo& dataset, const LoaderOptions& options,
                    const LoaderState& saved);

/// Throws kUsage if the state is of this dataset and has a hash of pages, but `hash_of_pages` gives
/// another.
void CheckSamePages(const LoaderState& saved, const DatasetInfo& dataset,
                    const std::function<uint64_t()>& hash_of_pages);

}  // namespace pqfeed
