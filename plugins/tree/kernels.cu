#include "hinge/cuda/backward_walk.cuh"
#include "hinge/cuda/forward.cuh"

namespace sorus::hinge {

template void gpu::forward<Tree>(const Context&);
SORUS_HINGE_BACKWARD_KERNELS(Tree, false, float);
SORUS_HINGE_BACKWARD_KERNELS(Tree, false, double);

}  // namespace sorus::hinge
