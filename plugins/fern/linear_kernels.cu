#include "hinge/cuda/backward_walk.cuh"
#include "hinge/cuda/linear_forward.cuh"

namespace sorus::hinge {

template void gpu::linear_forward<Fern>(const Context&);
SORUS_HINGE_BACKWARD_KERNELS(Fern, true, float);
SORUS_HINGE_BACKWARD_KERNELS(Fern, true, double);

}  // namespace sorus::hinge
