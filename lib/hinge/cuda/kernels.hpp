// The CUDA kernels, for code that nvcc does not compile. Each plugin instantiates them for its kind.
#pragma once

#include "sorus/context.hpp"

namespace sorus::hinge::gpu {

template <class Kind>
void forward(const Context& context);

template <class Kind>
void linear_forward(const Context& context);

template <class Kind>
void backward(const Context& context);

}  // namespace sorus::hinge::gpu
