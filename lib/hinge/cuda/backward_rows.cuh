// The heart of the backward pass: each walk's row of grad meets its leaf's row of weights.
#pragma once

#include "hinge/cuda/mixing.cuh"

namespace sorus::hinge::gpu {

// Leaves and rows count from the patch's first.
template <class Real>
struct alignas(16) GradientJob {
  Real margin;
  uint32_t leaf;
  uint32_t row;
  uint32_t node;
};

// Where a job lies in shared memory. The gaps keep teams off each other's banks.
SORUS_INLINE int padded(int job) { return job + job / cuda::kWarp; }

// A team of 4 to 32 lanes takes a row. Each lane has `Chunks` vectors of it, a warp's width apart.
struct Teams {
  int row;  // vectors
  int bits;

  explicit Teams(int64_t vectors) : row(static_cast<int>(vectors)), bits(2) {
    while (bits < 5 && 1 << bits < row) ++bits;
  }
};

// Sums each of four values over a team. Its first four lanes get one sum each.
template <class Real>
__device__ __forceinline__ Real sum_four(const Real* values, int team_bits) {
  const auto merge = [&](Real even, Real odd, int bit) {
    const bool is_odd = threadIdx.x & bit;
    return (is_odd ? odd : even) + __shfl_xor_sync(cuda::kAllLanes, is_odd ? even : odd, bit);
  };
  Real sum = merge(merge(values[0], values[1], 1), merge(values[2], values[3], 1), 2);
#pragma unroll
  for (int bit = 2; bit < 5; ++bit) {
    const Real other = __shfl_xor_sync(cuda::kAllLanes, sum, 1 << bit);
    if (bit < team_bits) sum += other;
  }
  return sum;
}

// A walk's upstream row is its own row of grad.
struct OwnRows {
  static constexpr bool kMixed = false;
  static constexpr int count = 1;
  static constexpr int64_t stride = 0;
  static constexpr int dots_pitch = 0;
};

// Or it is a mix of up to kQuad of its sample's rows, each of which has its own dot products.
template <class Real>
struct MixedRows {
  static constexpr bool kMixed = true;
  int count;
  int64_t stride;  // in vectors
  int dots_pitch;
  const Real* coefficients;  // [tree][kQuad]
  int depth;
};

// By the whole block: adds the jobs' rows to `dweights`, unless that is null, and sets `dots` to their dot
// products with the weights. A team takes consecutive jobs, and adds those of one leaf in one go.
template <int Chunks, class Real, class Weight, class Data, int Length, class Rows>
__device__ __forceinline__ void visit_rows(const GradientJob<Real>* jobs, Real* dots, int count, Teams teams,
                                           const Vector<Weight, Length>* weights,
                                           const Vector<Data, Length>* grad, const Rows& rows,
                                           Real* dweights) {
  using Sum = Vector<Real, Length>;
  using cuda::kWarp;
  constexpr int kRows = 4;  // in flight
  const int member = threadIdx.x & ((1 << teams.bits) - 1);
  const int share = static_cast<int>(
      round_up((count << teams.bits) / blockDim.x + ((count << teams.bits) % blockDim.x != 0), kRows));
  const int begin = (threadIdx.x >> teams.bits) * share;
  // Whole warps loop together, for the sake of the shuffles.
  const int steps = smaller(share, count - __shfl_sync(cuda::kAllLanes, begin, 0));
  if (steps <= 0) return;

#pragma unroll 1
  for (int column = member; column - member < teams.row; column += Chunks * kWarp) {
    const auto in_row = [&](int chunk) { return column + chunk * kWarp < teams.row; };
    const void* own_weights = weights + column;
    const void* own_sums = reinterpret_cast<Sum*>(dweights) + column;
    uint32_t leaf = jobs[padded(smaller(begin, count - 1))].leaf;
    Sum sums[Chunks] = {};
    const auto flush_if = [&](bool wanted) {
      Sum* to = at_row<Sum>(own_sums, leaf, teams.row * sizeof(Sum));
#pragma unroll
      for (int chunk = 0; chunk < Chunks; ++chunk)
        add_if(wanted && dweights && in_row(chunk), to + chunk * kWarp, sums[chunk]);
    };

#pragma unroll 1
    for (int first = begin; first < begin + steps; first += kRows) {
      const GradientJob<Real>* own = jobs + padded(first);
      Vector<Weight, Length> leaves[kRows][Chunks] = {};
      GradientJob<Real> taken[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        taken[i] = {0, i > 0 ? taken[i - 1].leaf : leaf, 0, 0};
        if (first + i < count) taken[i] = own[i];
        const auto* from =
            at_row<const Vector<Weight, Length>>(own_weights, taken[i].leaf, teams.row * sizeof(*weights));
#pragma unroll
        for (int chunk = 0; chunk < Chunks; ++chunk) {
          if (in_row(chunk)) leaves[i][chunk] = load_constant(from + chunk * kWarp);
        }
      }

      Sum upstream[kRows][Chunks] = {};
      const Vector<Data, Length>* own_grad = grad + column;
#pragma unroll 1
      for (int source = 0; source < rows.count; ++source, own_grad += rows.stride) {
        Vector<Data, Length> loaded[kRows][Chunks] = {};
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          const auto* from =
              at_row<const Vector<Data, Length>>(own_grad, taken[i].row, teams.row * sizeof(*grad));
#pragma unroll
          for (int chunk = 0; chunk < Chunks; ++chunk) {
            if (first + i < count && in_row(chunk))
              loaded[i][chunk] =
                  Rows::kMixed ? load_constant(from + chunk * kWarp) : load_streaming(from + chunk * kWarp);
          }
        }
        Real products[kRows] = {};
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          [[maybe_unused]] Real coefficient = 0;
          if constexpr (Rows::kMixed) {
            if (first + i < count)
              coefficient = rows.coefficients[(taken[i].leaf >> rows.depth) * kQuad + source];
          }
#pragma unroll
          for (int k = 0; k < Chunks * Length; ++k) {
            const auto value = Real(loaded[i][k / Length].of[k % Length]);
            Real& mixed = upstream[i][k / Length].of[k % Length];
            mixed = Rows::kMixed ? mixed + coefficient * value : value;
            products[i] += Real(leaves[i][k / Length].of[k % Length]) * value;
          }
        }
        const Real dot = sum_four(products, teams.bits);
        Real* own_dot = dots + source * rows.dots_pitch + first + member;
        if (member < kRows && first + member < count) *own_dot = column == member ? dot : *own_dot + dot;
      }

#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const bool is_new = taken[i].leaf != leaf;
        flush_if(is_new);
        leaf = taken[i].leaf;
#pragma unroll
        for (int k = 0; k < Chunks * Length; ++k) {
          Real& sum = sums[k / Length].of[k % Length];
          sum = (is_new ? 0 : sum) + abs(taken[i].margin) * upstream[i][k / Length].of[k % Length];
        }
      }
    }
    flush_if(begin < count);
  }
}

}  // namespace sorus::hinge::gpu
