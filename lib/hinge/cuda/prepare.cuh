// What comes before and after the walks: packing nodes, zeroing sums, and rounding them.
#pragma once

#include "hinge/problem.hpp"
#include "sorus/cuda.cuh"

namespace sorus::hinge::gpu {

using cuda::first_item;
using cuda::item_stride;
using cuda::kAllLanes;
using cuda::kWarp;

// Arrays that a kernel zeroes on the side.
template <class Real>
struct Zeroing {
  struct Range {
    Real* data;
    int64_t count;
  };
  static constexpr int kPerStore = sizeof(uint4) / sizeof(Real);

  Range ranges[3];

  // Enough threads to keep memory busy.
  int64_t threads() const { return divide_up(ranges[0].count + ranges[1].count + ranges[2].count, 4 * kPerStore); }

  __device__ void run() const {
#pragma unroll
    for (const Range& range : ranges) {
      const auto lead = smaller<int64_t>(-reinterpret_cast<uintptr_t>(range.data) % sizeof(uint4) / sizeof(Real), range.count);
      const int64_t stores = (range.count - lead) / kPerStore;
      const int64_t tail = lead + stores * kPerStore + first_item();
      auto* aligned = reinterpret_cast<uint4*>(range.data + lead);
      for (int64_t i = first_item(); i < stores; i += item_stride()) aligned[i] = {};
      if (first_item() < lead) range.data[first_item()] = 0;
      if (tail < range.count) range.data[tail] = 0;
    }
  }
};

// Nodes that take one load each. Every tree starts one slot in, which puts a tree's levels on cache lines.
template <class Real>
struct PackedNodes {
  using Packed = Node<Real, uint32_t>;

  Packed* data;  // null if the nodes are not packed

  SORUS_INLINE static int64_t slots(const Sizes& sizes) { return sizes.trees * (sizes.nodes + 1); }
  __device__ const Packed* of_tree(const Sizes& sizes, int64_t tree) const { return data + tree * (sizes.nodes + 1) + 1; }
};

template <class Real>
__global__ void pack_and_zero(Sizes sizes, StoredNodes<Real> stored, PackedNodes<Real> packed, Zeroing<Real> zeroing) {
  const int64_t count = packed.data ? sizes.trees * sizes.nodes : 0;
  for (int64_t at = first_item(); at < count; at += item_stride()) {
    const Node<Real> node = stored[at];
    packed.data[at + at / sizes.nodes + 1] = {node.threshold, static_cast<uint32_t>(node.channel)};
  }
  zeroing.run();
}

template <class Real>
void prepare(const Context& context, const Problem<Real>& problem, PackedNodes<Real> packed, const Zeroing<Real>& zeroing) {
  const int64_t threads = larger(packed.data ? packed.slots(problem.sizes) : 0, zeroing.threads());
  cuda::launch(context, pack_and_zero<Real>, cuda::grid_over(threads), problem.sizes, problem.nodes, packed, zeroing);
}

template <class Real>
__global__ void round_sums(const Real* sums, RealArray<Real> output, int64_t count) {
  output.with_type([&](auto* rounded) {
    for (int64_t i = first_item(); i < count; i += item_stride()) store(rounded + i, sums[i]);
  });
}

template <class Real>
void finish(const Context& context, const Sums<Real>& sums) {
  if (!sums.needs_rounding()) return;
  cuda::launch(context, round_sums<Real>, cuda::grid_over(divide_up(sums.count(), 4)), sums.data(), sums.output(), sums.count());
}

}  // namespace sorus::hinge::gpu
