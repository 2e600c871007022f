#include "hinge/sparse_gradients.hpp"
#include "primitives/cpu/segment_sum.hpp"

namespace sorus::hinge {

template <class Rows>
void sum_runs(primitives::Cpu device, const Context& context, const primitives::Runs& runs,
              const Rows& rows) {
  segment_sum(device, context, runs, rows, rows.width > 1);
}

template void write_sparse_gradients<primitives::Cpu>(const Context&, const Sizes&, const Upstream<float>&,
                                                      const Records<float>&);
template void write_sparse_gradients<primitives::Cpu>(const Context&, const Sizes&, const Upstream<double>&,
                                                      const Records<double>&);

}  // namespace sorus::hinge
