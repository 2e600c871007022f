// The GPU's sums over walks that are sorted by cell: sparse gradients, and deterministic ones of leaves.
#include "hinge/cuda/ordered.cuh"
#include "hinge/sparse_gradients.hpp"
#include "primitives/cuda/segment_sum.cuh"

namespace sorus::hinge {

template <class Rows>
void sum_runs(primitives::Gpu device, const Context& context, const primitives::Runs& runs,
              const Rows& rows) {
  if constexpr (requires { rows.upstream; } && std::is_same_v<typename Rows::Element, float>) {
    const auto fits = [&](int length) {
      const auto is_fit = [&](RealArray<float> array) {
        return is_aligned(array.data, length * size_of(array.dtype));
      };
      return rows.width % length == 0 && is_fit(rows.values) && is_fit(rows.upstream.grad);
    };
    if (fits(4)) return primitives::segment_sum<4>(device, context, runs, rows);
    if (fits(2)) return primitives::segment_sum<2>(device, context, runs, rows);
  }
  primitives::segment_sum<1>(device, context, runs, rows);
}

template <class Real>
void gpu::add_sorted_rows(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream,
                          const Records<Real>& records, Real* dweights) {
  const GroupedCells<primitives::Gpu, Real> grouped(context, {kDWeights, sizes, records});
  sum_cells(context, grouped, upstream, {dweights, dtype_of<Real>()}, true);
}

#define SORUS_HINGE_CELL_SUMS(Real)                                                                          \
  template void gpu::add_sorted_rows(const Context&, const Sizes&, const Upstream<Real>&,                    \
                                     const Records<Real>&, Real*);                                           \
  template void write_sparse_gradients<primitives::Gpu>(const Context&, const Sizes&, const Upstream<Real>&, \
                                                        const Records<Real>&)

SORUS_HINGE_CELL_SUMS(float);
SORUS_HINGE_CELL_SUMS(double);

}  // namespace sorus::hinge
