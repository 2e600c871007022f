// The gradient of flex pooling on the GPU: by atomic additions, or by a sort if it must be repeatable.
#include "../grouping.hpp"
#include "../pool.hpp"
#include "backend.cuh"

namespace sorus::points::gpu {
namespace {

// Runs visit(cloud, channel, point) on a table's elements, four channels to a thread, in about the order of
// its memory. So the sums that the threads add to at one time fit in the cache.
template <class Visit>
struct ForElements {
  int64_t count;
  Table table;
  Visit visit;

  ForElements(const Table& over, const Visit& each)
      : count(over.rows() * divide_up(over.channels, kQuad)), table(over), visit(each) {}

  __device__ void operator()(int64_t at) const {
    const bool by_channel = table.has_closer_channels();
    const int64_t inner = by_channel ? divide_up(table.channels, kQuad) : table.rows();
    const auto row = static_cast<uint32_t>(by_channel ? at / inner : at % inner);
    const auto first = static_cast<uint32_t>(by_channel ? at % inner : at / inner) * kQuad;
#pragma unroll
    for (uint32_t i = 0; i < kQuad; ++i) {
      if (first + i < table.channels) visit(row / table.points, first + i, row % table.points);
    }
  }
};

// Rounds the sums into the result or, with no sums, clears it.
template <class Real>
struct Assign {
  Table result;
  Table sums;

  __device__ void operator()(uint32_t cloud, uint32_t channel, uint32_t point) const {
    const Real value = sums ? static_cast<const Real*>(sums.data)[sums.offset(cloud, channel, point)] : 0;
    store_at(result.reals<Real>(), result.offset(cloud, channel, point), value);
  }
};

template <class Real>
struct AddAtomically {
  pool::Backward<Real> backward;
  Table sums;

  __device__ void operator()(uint32_t cloud, uint32_t channel, uint32_t query) const {
    const auto [point, value] = backward.at(cloud, channel, query);
    if (point != kNone) atomicAdd(static_cast<Real*>(sums.data) + sums.offset(cloud, channel, point), value);
  }
};

template <class Real>
void scatter_atomically(const Context& context, const pool::Backward<Real>& backward) {
  const Table& result = backward.result;
  const bool is_apart = result.dtype != dtype_of<Real>();
  const Scratch<Real> apart(context, is_apart ? result.count() : 0);
  const Table sums = is_apart ? result.compact(apart.data(), dtype_of<Real>()) : result;
  Loops::for_each(context, ForElements(sums, Assign<Real>{sums, {}}));
  Loops::for_each(context, ForElements(backward.grad, AddAtomically<Real>{backward, sums}));
  if (is_apart) Loops::for_each(context, ForElements(result, Assign<Real>{result, sums}));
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
