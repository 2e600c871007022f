// The operations that tell where walks go.
#pragma once

#include "sorus/plugin.hpp"

namespace sorus::hinge::inspect {

enum class Question { kLeaves, kMargins, kPaths, kLeafCounts };

template <class Kind>
Operation operation(Question question);

}  // namespace sorus::hinge::inspect

#define SORUS_HINGE_INSPECTION(Kind)                                                     \
  sorus::hinge::inspect::operation<Kind>(sorus::hinge::inspect::Question::kLeaves),      \
      sorus::hinge::inspect::operation<Kind>(sorus::hinge::inspect::Question::kMargins), \
      sorus::hinge::inspect::operation<Kind>(sorus::hinge::inspect::Question::kPaths),   \
      sorus::hinge::inspect::operation<Kind>(sorus::hinge::inspect::Question::kLeafCounts)
