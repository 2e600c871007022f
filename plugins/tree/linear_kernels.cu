#include "hinge/cuda/backward_walk.cuh"
#include "hinge/cuda/linear_forward.cuh"

namespace sorus::hinge {

template void gpu::linear_forward<Tree>(const Context&);
SORUS_HINGE_BACKWARD_KERNELS(Tree, true, float);
SORUS_HINGE_BACKWARD_KERNELS(Tree, true, double);

}  // namespace sorus::hinge
