// Everything that a plugin needs. Under nvcc that includes <sorus/cuda.cuh>.
#pragma once

#include "sorus/context.hpp"
#include "sorus/dtype.hpp"
#include "sorus/error.hpp"
#include "sorus/fault.hpp"
#include "sorus/layout.hpp"
#include "sorus/loops.hpp"
#include "sorus/plugin.hpp"
#include "sorus/tensor.hpp"
#include "sorus/vectorize.hpp"
