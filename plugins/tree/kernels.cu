#include "hinge/cuda/backward.cuh"
#include "hinge/cuda/forward.cuh"

namespace sorus::hinge {

template void gpu::forward<Tree>(const Context&);
template void gpu::backward<Tree>(const Context&);

}  // namespace sorus::hinge
