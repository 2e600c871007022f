#include "primitives/cpu/loops.hpp"
// The loops come first.
#include "../simple_steps.hpp"

template struct sorus::sparse::SimpleSteps<sorus::primitives::Cpu>;
