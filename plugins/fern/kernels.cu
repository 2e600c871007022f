#include "hinge/cuda/backward.cuh"
#include "hinge/cuda/forward.cuh"

namespace sorus::hinge {

template void gpu::forward<Fern>(const Context&);
template void gpu::backward<Fern>(const Context&);

}  // namespace sorus::hinge
