#include "hinge/sparse_gradients.hpp"
#include "primitives/cpu/segment_sum.hpp"

namespace sorus::hinge {

template void write_sparse_gradients<primitives::Cpu>(const Context&, const Sizes&, const Upstream<float>&,
                                                      const Records<float>&);
template void write_sparse_gradients<primitives::Cpu>(const Context&, const Sizes&, const Upstream<double>&,
                                                      const Records<double>&);

}  // namespace sorus::hinge
