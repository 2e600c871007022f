// What the two forward kernels with a linear layer share.
#pragma once

#include "hinge/cuda/access.cuh"
#include "hinge/problem.hpp"

namespace sorus::hinge::gpu {

// Outputs of the linear layer that a thread works on at once.
inline constexpr int kQuad = 4;

// By the whole block: lays out part of `linear` as [tree][pitch], with zeros past its last output.
template <class Real>
__device__ __forceinline__ void load_coefficients(RealArray<Real> linear, int64_t outputs, int64_t all_trees,
                                                  int64_t first_output, int pitch, int64_t first_tree,
                                                  int trees, Real* coefficients) {
  for (int i = threadIdx.x; i < trees * pitch; i += blockDim.x) {
    const int tree = i / pitch;
    const int64_t output = first_output + (i - tree * pitch);
    coefficients[i] = output < outputs ? linear[output * all_trees + first_tree + tree] : 0;
  }
}

// Where the mix goes: to y or, if the trees are in several groups, to a copy of it for each.
template <class Real>
struct MixedOutput {
  LinearLayer<Real> layer;
  RealArray<Real> y;
  int64_t count;

  __device__ void write(int64_t group, int64_t at, int64_t output, Real sum) const {
    if (group == 0) sum += layer.bias_of(output);
    y.with_type([&](auto* typed) { store(typed + group * count + at, sum); });
  }
};

}  // namespace sorus::hinge::gpu
