// Summing a tile's additions to a parameter on chip.
#pragma once

#include "hinge/cuda/prepare.cuh"

namespace sorus::hinge::gpu {

// A warp's own sums for the first slots of one tree's thresholds or weights; later slots, which few walks
// share, go straight to memory. Lanes that hit one address take turns, so a very few slots get four bins
// each.
template <class Real, int Runs>
class Bins {
 public:
  static constexpr int kCount = Runs * kWarp;

  __device__ Bins(Real* bins, int64_t slots)
      : bins_(bins), copy_bits_(8 * slots <= kCount ? 2 : 0), holds_all_(slots <= kCount) {
#pragma unroll
    for (int run = 0; run < Runs; ++run) bins[run * kWarp + lane()] = 0;
  }

  // Adds the values of the first `runs` of this lane's walks to `totals`.
  __device__ __forceinline__ void add(Real* totals, const uint32_t (&slots)[Runs], const Real (&values)[Runs],
                                      int runs) const {
    const SharedArray<Real> own(bins_ + (lane() & ((1 << copy_bits_) - 1)));
    totals = opaque(totals);
    if (!holds_all_) {
#pragma unroll
      for (int run = 0; run < Runs; ++run)
        add_if(run < runs && slots[run] >= kCount, totals + slots[run], values[run]);
    }
    __syncwarp();
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      if (run < runs && slots[run] < kCount) atomicAdd(own.row(slots[run], 1 << copy_bits_), values[run]);
    }
    __syncwarp();
    Real sums[Runs];
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      sums[run] = bins_[run * kWarp + lane()];
      bins_[run * kWarp + lane()] = 0;
    }
#pragma unroll
    for (int run = 0; run < Runs; ++run)
      add_if(sums[run] != 0, totals + ((run * kWarp + lane()) >> copy_bits_), sums[run]);
  }

 private:
  __device__ static unsigned lane() { return threadIdx.x % kWarp; }

  Real* bins_;
  int copy_bits_;
  bool holds_all_;
};

}  // namespace sorus::hinge::gpu
