// The gradient of flex pooling on the GPU: by atomic additions, or by a sort if it must be repeatable.
#include "../grouping.hpp"
#include "../pool.hpp"
#include "backend.cuh"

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
  if (const size_t bytes = sums.count() * sizeof(Real)) {
    cuda::check(cudaMemsetAsync(sums.data, 0, bytes, cuda::stream_of(context)), "clearing sums");
  }
  const int64_t quads = backward.grad.rows() * divide_up(result.channels, kQuad);
  Loops::for_each(context, AddAtomically<Real>{quads, backward, sums});
  if (!is_apart) return;
  cuda::launch(context, round_tiles<Real>, {tiles_of(result.rows(), result.channels), kTileThreads}, sums,
               result);
}

// Some planes, each a channel of a cloud. Their queries are items, and their points are groups.
template <class Real>
struct Planes {
  pool::Backward<Real> backward;
  int64_t first;

  __device__ uint32_t cloud(uint32_t plane) const { return (first + plane) / backward.grad.channels; }
  __device__ uint32_t channel(uint32_t plane) const { return (first + plane) % backward.grad.channels; }
};

template <class Real>
struct KeyByWinner {
  int64_t count;
  Planes<Real> planes;
  uint32_t groups;
  uint32_t* keys;

  __device__ void operator()(uint32_t item) const {
    const uint32_t queries = planes.backward.grad.points;
    const uint32_t plane = item / queries;
    const uint32_t point =
        planes.backward.at(planes.cloud(plane), planes.channel(plane), item % queries).point;
    keys[item] = point == kNone ? groups : plane * planes.backward.result.points + point;
  }
};

template <class Real>
struct SumInOrder {
  int64_t count;
  Planes<Real> planes;
  const uint32_t* starts;
  const uint32_t* order;

  __device__ void operator()(uint32_t group) const {
    const Table& result = planes.backward.result;
    const uint32_t plane = group / result.points;
    const uint32_t cloud = planes.cloud(plane);
    const uint32_t channel = planes.channel(plane);
    Real sum = 0;
    for (uint32_t i = starts[group]; i < starts[group + 1]; ++i) {
      sum += planes.backward.at(cloud, channel, order[i] - plane * planes.backward.grad.points).value;
    }
    store_at(result.reals<Real>(), result.offset(cloud, channel, group % result.points), sum);
  }
};

template <class Real>
void gather_in_order(const Context& context, const pool::Backward<Real>& backward) {
  constexpr int64_t kItemsAtOnce = 1 << 23;
  const int64_t planes = int64_t{backward.grad.clouds} * backward.grad.channels;
  const int64_t longest = std::max({backward.grad.points, backward.result.points, 1U});
  const int64_t step = divide_up(kItemsAtOnce, longest);
  for (int64_t first = 0; first < planes; first += step) {
    const auto count = static_cast<uint32_t>(smaller(step, planes - first));
    const uint32_t items = count * backward.grad.points;
    const uint32_t groups = count * backward.result.points;
    const Grouping<Loops> grouping(context, items, groups);
    Loops::for_each(context, KeyByWinner<Real>{items, {backward, first}, groups, grouping.keys()});
    grouping.sort(context);
    Loops::for_each(context, grouping.find_starts());
    Loops::for_each(context,
                    SumInOrder<Real>{groups, {backward, first}, grouping.starts(), grouping.order()});
  }
}

}  // namespace

void pool_backward(const Context& context) {
  if (!context.output(0)) return;
  dispatch_computed(context.input(pool::kGrad), [&]<class Real>(Real) {
    const pool::Backward<Real> backward(context);
    context.flag(pool::kDeterministic) ? gather_in_order(context, backward)
                                       : scatter_atomically(context, backward);
  });
}

}  // namespace sorus::points::gpu
