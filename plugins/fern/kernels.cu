#include "hinge/cuda/backward_walk.cuh"
#include "hinge/cuda/forward.cuh"

namespace sorus::hinge {

template void gpu::forward<Fern>(const Context&);
SORUS_HINGE_BACKWARD_KERNELS(Fern, false, float);
SORUS_HINGE_BACKWARD_KERNELS(Fern, false, double);

}  // namespace sorus::hinge
