// The gradient of flex pooling on the GPU: by atomic additions, or by a sort if it must be repeatable.
#include "../pool.hpp"
#include "backend.cuh"
#include "primitives/cuda/segment_sum.cuh"

namespace sorus::points::gpu {
namespace {

// A few channels of every query before the next few, so that the sums being added to fit in the cache.
template <class Real>
struct AddAtomically {
  int64_t count;
  pool::Backward<Real> backward;
  Table sums;

  __device__ void operator()(int64_t at) const {
    const Table& grad = backward.grad;
    const auto row = static_cast<uint32_t>(at % grad.rows());
    const auto first = static_cast<uint32_t>(at / grad.rows()) * kQuad;
    const uint32_t cloud = row / grad.points;
    pool::Contribution<Real> parts[kQuad];
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      parts[i] = {kNone, 0};
      if (first + i < grad.channels) parts[i] = backward.at(cloud, first + i, row % grad.points);
    }
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (parts[i].point == kNone) continue;
      atomicAdd(static_cast<Real*>(sums.data) + sums.offset(cloud, first + i, parts[i].point),
                parts[i].value);
    }
  }
};

template <class Real>
__global__ void __launch_bounds__(kTileThreads) round_tiles(const Table sums, const Table result) {
  __shared__ Tile<Real> tile;
  const Corner corner = corner_of_block(result.channels);
  load_tile(sums, static_cast<const Real*>(sums.data), corner, tile);
  __syncthreads();
  result.reals<Real>().with_type([&](auto* data) { store_tile(result, data, corner, tile); });
}

template <class Real>
void scatter_atomically(const Context& context, const pool::Backward<Real>& backward) {
  const Table& result = backward.result;
  const bool is_apart = result.dtype != dtype_of<Real>() || !result.is_compact();
  const Scratch<Real> apart(context, is_apart ? result.count() : 0);
  const Table sums = is_apart ? result.compact(apart.data(), dtype_of<Real>()) : result;
  primitives::clear(primitives::Gpu{}, context, sums.data, sums.count() * sizeof(Real));
  const int64_t quads = backward.grad.rows() * divide_up(result.channels, kQuad);
  Loops::for_each(context, AddAtomically<Real>{quads, backward, sums});
  if (!is_apart) return;
  cuda::launch(context, round_tiles<Real>, {tiles_of(result.rows(), result.channels), kTileThreads}, sums,
               result);
}

// Some planes, each a channel of a cloud. Their queries are items, and their points are cells.
template <class Real>
struct Planes {
  pool::Backward<Real> backward;
  int64_t first;
  uint32_t count;

  SORUS_INLINE uint32_t items() const { return count * backward.grad.points; }
  SORUS_INLINE uint32_t cells() const { return count * backward.result.points; }
  __device__ uint32_t cloud(uint32_t plane) const { return (first + plane) / backward.grad.channels; }
  __device__ uint32_t channel(uint32_t plane) const { return (first + plane) % backward.grad.channels; }

  __device__ pool::Contribution<Real> contribution(uint32_t item) const {
    const uint32_t plane = item / backward.grad.points;
    return backward.at(cloud(plane), channel(plane), item % backward.grad.points);
  }

  __device__ void store(uint32_t cell, Real sum) const {
    const Table& result = backward.result;
    const uint32_t plane = cell / result.points;
    store_at(result.reals<Real>(), result.offset(cloud(plane), channel(plane), cell % result.points), sum);
  }
};

template <class Real>
struct KeyByWinner {
  int64_t count;
  Planes<Real> planes;
  primitives::KeyArray keys;

  __device__ void operator()(uint32_t item) const {
    const uint32_t point = planes.contribution(item).point;
    const uint32_t plane = item / planes.backward.grad.points;
    keys.store(item, point == kNone ? planes.cells() : plane * planes.backward.result.points + point);
  }
};

// For the cells that win nothing.
template <class Real>
struct ZeroCells {
  int64_t count;
  Planes<Real> planes;

  __device__ void operator()(uint32_t cell) const { planes.store(cell, 0); }
};

// The rows of a segment sum.
template <class Real>
struct Contributions {
  using Element = Real;
  static constexpr int64_t width = 1;

  Planes<Real> planes;
  primitives::KeyArray keys;

  template <int kCount>
  __device__ primitives::Vector<Real, kCount> read(primitives::Position item, int64_t /*column*/) const {
    return {planes.contribution(item).value};
  }

  template <int kCount>
  __device__ void write(int64_t /*run*/, int64_t item, int64_t /*column*/,
                        primitives::Sums<Real, kCount> sums) const {
    const auto cell = static_cast<uint32_t>(keys[item]);
    if (cell < planes.cells()) planes.store(cell, Real(sums.at[0]));
  }
};

template <class Real>
void sum_in_order(const Context& context, const pool::Backward<Real>& backward) {
  constexpr int64_t kItemsAtOnce = 1 << 23;
  const int64_t count = int64_t{backward.grad.clouds} * backward.grad.channels;
  const int64_t step = divide_up(kItemsAtOnce, larger(backward.grad.points, backward.result.points));
  for (int64_t first = 0; first < count; first += step) {
    const Planes<Real> planes = {backward, first, static_cast<uint32_t>(smaller(step, count - first))};
    primitives::Grouping grouping(context, planes.items(), planes.cells());
    Loops::for_each(context, KeyByWinner<Real>{planes.items(), planes, grouping.keys()},
                    ZeroCells<Real>{planes.cells(), planes});
    const primitives::Runs& runs = grouping.find_runs(primitives::Gpu{});
    primitives::segment_sum<1>(primitives::Gpu{}, context, runs, Contributions<Real>{planes, runs.keys});
  }
}

}  // namespace

void pool_backward(const Context& context) {
  if (!pool::has_backward_work(context)) return;
  dispatch_computed(context.input(pool::kGrad), [&]<class Real>(Real) {
    const pool::Backward<Real> backward(context);
    context.flag(pool::kDeterministic) ? sum_in_order(context, backward)
                                       : scatter_atomically(context, backward);
  });
}

}  // namespace sorus::points::gpu
