#pragma once

#include <optional>

#include "dataset/records.h"
#include "pages/npy.h"
#include "storage/store.h"

namespace pqfeed {

/// The type and shape of the .npy file with which a chunk's huge dictionary begins, from the page's
/// first bytes alone. Empty where that does not work; decoding the page then tells, or says what
/// is wrong with it.
std::optional<NpyArray> PeekAtNpyDictionary(File& file, const Chunk& chunk);

}  // namespace pqfeed
