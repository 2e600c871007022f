// What comes before the walks: packing nodes and zeroing sums, in one launch.
#pragma once

#include "hinge/cuda/nodes.cuh"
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

template <class Real>
__global__ void pack_and_zero(Sizes sizes, StoredNodes<Real> stored, PackedNodes<Real> packed, Zeroing<Real> zeroing) {
  const int64_t count = packed.data ? sizes.trees * sizes.nodes : 0;
  for (int64_t at = first_item(); at < count; at += item_stride()) {
    const Node<Real> node = stored[at];
    packed.data[at + at / sizes.nodes + 1] = {node.threshold, static_cast<uint32_t>(node.channel)};
  }
  zeroing.run();
}

// Launches nothing if there is nothing to do. It holds the packed nodes.
template <class Real>
class Preparation {
 public:
  Preparation(const Context& context, const Problem<Real>& problem, bool packs, const Zeroing<Real>& zeroing)
      : nodes_(context, packs ? PackedNodes<Real>::slots(problem.sizes) : 0) {
    const int64_t threads = larger(packs ? problem.sizes.threshold_count() : 0, zeroing.threads());
    cuda::launch(context, pack_and_zero<Real>, cuda::grid_over(threads), problem.sizes, problem.nodes, nodes(), zeroing);
  }

  PackedNodes<Real> nodes() const { return {nodes_.data()}; }

 private:
  Scratch<typename PackedNodes<Real>::Packed> nodes_;
};

}  // namespace sorus::hinge::gpu
