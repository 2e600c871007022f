// The operations that give a forest its thresholds. They compute on the CPU, wherever their tensors are.
#pragma once

#include "sorus/plugin.hpp"

namespace sorus::hinge::setup {

template <class Kind>
Operation check_operation();

template <class Kind>
Operation fix_operation();

template <class Kind>
Operation medians_operation();

template <class Kind>
Operation greedy_operation();

}  // namespace sorus::hinge::setup

#define SORUS_HINGE_SETUP(Kind)                                                             \
  sorus::hinge::setup::check_operation<Kind>(), sorus::hinge::setup::fix_operation<Kind>(), \
      sorus::hinge::setup::medians_operation<Kind>(), sorus::hinge::setup::greedy_operation<Kind>()
