// The GPU's sums over walks that are sorted by cell: sparse gradients, and deterministic ones of leaves.
#include "hinge/cuda/ordered.cuh"
#include "hinge/sparse_gradients.hpp"
#include "primitives/cuda/segment_sum.cuh"

namespace sorus::hinge {
namespace {

using primitives::gpu::kVector;

// Rows that allow no vectors. A lane still takes several columns, as finding a row costs more than adding it.
template <class Rows>
struct SpreadRows {
  using Element = typename Rows::Element;

  Rows rows;
  int64_t width = round_up(rows.width, kVector);

  __device__ SpreadColumns columns(int64_t column) const {
    return {static_cast<int>(column / kVector), static_cast<int>(width / kVector),
            static_cast<int>(rows.width)};
  }

  template <int kCount>
  __device__ primitives::Vector<Element, kCount> read(primitives::Position position, int64_t column) const {
    return rows.template read<kCount>(position, columns(column));
  }

  template <int kCount>
  __device__ void write(int64_t run, int64_t item, int64_t column,
                        primitives::Sums<Element, kCount> sums) const {
    rows.write(run, item, columns(column), sums);
  }
};

}  // namespace

template <class Rows>
void sum_runs(primitives::Gpu device, const Context& context, const primitives::Runs& runs,
              const Rows& rows) {
  if constexpr (requires { rows.upstream; } && std::is_same_v<typename Rows::Element, float>) {
    const auto fits = [](RealArray<float> array) {
      return is_aligned(array.data, kVector * size_of(array.dtype));
    };
    if (rows.width % kVector == 0 && fits(rows.values) && fits(rows.upstream.grad))
      return primitives::segment_sum<kVector>(device, context, runs, rows);
    primitives::segment_sum<kVector>(device, context, runs, SpreadRows<Rows>{rows});
  } else {
    primitives::segment_sum<1>(device, context, runs, rows);
  }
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
