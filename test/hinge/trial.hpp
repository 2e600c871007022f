// All the checks that one row of the case table gets.
#pragma once

#include "hinge/forest.hpp"

namespace sorus::test::hinge {

// Runs trees and ferns of these sizes in as many types as their cost allows; small ones get all.
void run_case(const Sizes& sizes, const Twists& twists = {});

}  // namespace sorus::test::hinge
