// What comes before the walks: packing nodes and zeroing sums, in one launch.
#pragma once

#include "hinge/cuda/nodes.cuh"
#include "sorus/cuda.cuh"

namespace sorus::hinge::gpu {

using cuda::first_item;
using cuda::item_stride;
using cuda::kAllLanes;
using cuda::kWarp;

// By the whole grid.
template <class Real>
__device__ __forceinline__ void zero(Real* data, int64_t count) {
  const int64_t own = first_item();
  const int64_t threads = item_stride();
  constexpr int kPerStore = sizeof(uint4) / sizeof(Real);
  const auto lead =
      smaller<int64_t>(-reinterpret_cast<uintptr_t>(data) % sizeof(uint4) / sizeof(Real), count);
  const int64_t stores = (count - lead) / kPerStore;
  const int64_t tail = lead + stores * kPerStore + own;
  auto* aligned = reinterpret_cast<uint4*>(data + lead);
#pragma unroll 1
  for (int64_t i = own; i < stores; i += threads) aligned[i] = {};
  if (own < lead) data[own] = 0;
  if (tail < count) data[tail] = 0;
}

// Arrays that a kernel zeroes on the side.
template <class Real>
struct Zeroing {
  struct Range {
    Real* data;
    int64_t count;
  };

  Range ranges[4];

  // Enough threads to keep memory busy.
  int64_t threads() const {
    int64_t count = 0;
    for (const Range& range : ranges) count += range.count;
    return divide_up(count, 64 / sizeof(Real));
  }

  __device__ void run() const {
#pragma unroll
    for (const Range& range : ranges) zero(range.data, range.count);
  }
};

template <class Real>
__global__ void pack_and_zero(Sizes sizes, StoredNodes<Real> stored, PackedNodes<Real> packed,
                              Zeroing<Real> zeroing) {
  cuda::let_next_kernel_start();
  const int64_t count = packed.data ? sizes.threshold_count() : 0;
  for (int64_t at = first_item(); at < count; at += item_stride()) {
    const Node<Real> node = stored[at];
    const int64_t tree = at / sizes.nodes;
    auto* const slot = packed.of_tree(tree).address(at - tree * sizes.nodes);
    *slot = {node.threshold, static_cast<uint32_t>(node.channel)};
    if (at == tree * sizes.nodes) slot[-1] = {};
  }
  zeroing.run();
}

// Launches nothing if there is nothing to do. It holds the packed nodes.
template <class Real>
class Preparation {
 public:
  Preparation(const Context& context, const Problem<Real>& problem, bool packs, const Zeroing<Real>& zeroing)
      : memory_(context, packs ? problem.sizes.trees * (problem.sizes.nodes + 1) : 0),
        nodes_{memory_.data(), problem.sizes.nodes + 1} {
    const int64_t threads = larger(memory_.data() ? problem.sizes.threshold_count() : 0, zeroing.threads());
    cuda::launch(context, pack_and_zero<Real>, cuda::grid_over(threads), problem.sizes, problem.nodes,
                 nodes(), zeroing);
    overlaps_ = threads > 0 && cuda::has_hopper_code(context.device());
  }

  PackedNodes<Real> nodes() const { return nodes_; }

  // For the kernel that follows, which may load x meanwhile and must then wait_for_last_kernel.
  cuda::Grid overlapped(cuda::Grid grid) const {
    grid.starts_early = overlaps_;
    return grid;
  }

 private:
  bool overlaps_;
  Scratch<typename PackedNodes<Real>::Packed> memory_;
  PackedNodes<Real> nodes_;
};

}  // namespace sorus::hinge::gpu
