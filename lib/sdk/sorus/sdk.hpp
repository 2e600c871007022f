// Everything that a plugin's host code needs. CUDA kernels also include <sorus/cuda.cuh>.
#pragma once

#include "sorus/context.hpp"
#include "sorus/dtype.hpp"
#include "sorus/error.hpp"
#include "sorus/fault.hpp"
#include "sorus/layout.hpp"
#include "sorus/plugin.hpp"
#include "sorus/tensor.hpp"
#include "sorus/vectorize.hpp"
