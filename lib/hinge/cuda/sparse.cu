#include "hinge/sparse_gradients.hpp"
#include "primitives/cuda/segment_sum.cuh"

namespace sorus::hinge {

template void write_sparse_gradients<primitives::Gpu>(const Context&, const Sizes&, const Upstream<float>&,
                                                      const Records<float>&);
template void write_sparse_gradients<primitives::Gpu>(const Context&, const Sizes&, const Upstream<double>&,
                                                      const Records<double>&);

}  // namespace sorus::hinge
