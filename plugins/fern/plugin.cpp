#include "hinge/operations.hpp"

SORUS_HINGE_PLUGIN(sorus::hinge::Fern)
