#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evaluate/assessment.h"

namespace pqfeed {

struct LayoutAdvice {
  /// The layouts that no other beats by more than the noise, of those that did not fail. One alone
  /// is a recommendation.
  std::vector<const Group*> best;
  std::string reason;
};

/// Of one evaluation; empty if it has only one layout.
std::optional<LayoutAdvice> AdviseOnLayout(const Assessment& assessment);

/// What each reader gains or loses with `other` in place of `base`, a sentence
/// each.
std::vector<std::string> Gains(const Group& base, const Group& other);

}  // namespace pqfeed
