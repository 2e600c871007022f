// Results that are summed apart from their outputs, and the kernel that brings them there.
#pragma once

#include <initializer_list>

#include "hinge/cuda/prepare.cuh"
#include "hinge/request.hpp"

namespace sorus::hinge::gpu {

// The sums for one result, in one or more copies.
template <class Real>
struct Target {
  Real* data;  // null if the result is not needed
  int64_t count;
  int copies;

  static Target of(const Sums<Real>& sums) { return {sums.data(), sums.count(), sums.copies()}; }

  typename Zeroing<Real>::Range range() const { return {data, copies * count}; }
  __device__ Real* copy_for(unsigned turn) const {
    return data && copies > 1 ? data + turn % copies * count : data;
  }
};

template <class Real>
struct Gatherings {
  static constexpr int kMost = kDBias + 1;

  Target<Real> sums[kMost];
  RealArray<Real> outputs[kMost];
  int count;
};

template <class Real>
__global__ void gather_sums(const __grid_constant__ Gatherings<Real> all) {
  cuda::wait_for_last_kernel();
  for (int which = 0; which < all.count; ++which) {
    const Target<Real> sums = all.sums[which];
    all.outputs[which].with_type([&](auto* rounded) {
      for (int64_t i = first_item(); i < sums.count; i += item_stride()) {
        Real sum = 0;
#pragma unroll 16
        for (int copy = 0; copy < sums.copies; ++copy) sum += sums.data[copy * sums.count + i];
        store(rounded + i, sum);
      }
    });
  }
}

// Adds up the copies of each result that has any, in order, and rounds them into its output.
template <class Real>
void gather(const Context& context, std::initializer_list<const Sums<Real>*> results) {
  Gatherings<Real> all{};
  int64_t threads = 0;
  for (const Sums<Real>* each : results) {
    if (!each->is_apart()) continue;
    all.sums[all.count] = Target<Real>::of(*each);
    all.outputs[all.count++] = each->output();
    threads = larger(threads, each->copies() > 1 ? each->count() : divide_up(each->count(), 4));
  }
  cuda::Grid grid = cuda::grid_over(threads);
  grid.starts_early = cuda::has_hopper_code(context.device());
  cuda::launch(context, gather_sums<Real>, grid, all);
}

}  // namespace sorus::hinge::gpu
