#pragma once

#include <memory>

#include "engine/producer.h"

namespace pqfeed {

/// Makes the steps of a mix, of packing or of buckets. The mix must outlive it.
std::unique_ptr<Producer> NewRecipeProducer(const Mixture& mix, MixOrder order);

/// See FindBookmark. The options are those of any loader of the recipe.
Bookmark ReadToBookmark(const Mixture& mix, const LoaderOptions& options, const LoaderState& saved);

}  // namespace pqfeed
