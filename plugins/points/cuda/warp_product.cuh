// A warp's matrix product, in blocks of 16 x 8 sums: on tensor cores where they can keep the type's accuracy.
#pragma once

#include "sorus/cuda.cuh"

namespace sorus::points::gpu {

inline constexpr int kBlockRows = 16;
inline constexpr int kBlockColumns = 8;
inline constexpr int kBlockSums = 4;  // in each lane

__device__ inline int lane_group() { return threadIdx.x % cuda::kWarp / 4; }
__device__ inline int lane_in_group() { return threadIdx.x % 4; }

// Where in a block a lane's sums lie.
__device__ inline int row_of_sum(int sum) { return lane_group() + sum / 2 * 8; }
__device__ inline int column_of_sum(int sum) { return 2 * lane_in_group() + sum % 2; }

// A matrix whose element (i, k) is at data[i * stride + k * depth_stride], for the k of one step.
template <class Real>
struct Factor {
  const Real* data;
  int stride;
  int depth_stride;
};

// Plain multiply-adds, one k at a time.
template <class Real>
struct Step {
  static constexpr int kDepth = 1;

  struct Operand {
    Real of[2];
  };

  template <bool kAdjacent>
  __device__ static Operand left(Factor<Real> factor) {
    return {{factor.data[row_of_sum(0) * factor.stride], factor.data[row_of_sum(2) * factor.stride]}};
  }

  template <bool kAdjacent>
  __device__ static Operand right(Factor<Real> factor) {
    return {{factor.data[column_of_sum(0) * factor.stride], factor.data[column_of_sum(1) * factor.stride]}};
  }

  __device__ static void add(Real (&sums)[kBlockSums], const Operand& a, const Operand& b,
                             bool /*is_b_short*/) {
#pragma unroll
    for (int i = 0; i < kBlockSums; ++i) sums[i] += a.of[i / 2] * b.of[i % 2];
  }
};

#if __CUDA_ARCH__ >= 800
// Each float is the sum of two TF32 numbers, and three of their four products matter. A tensor core rounds
// its sums towards zero, so it is trusted with only one step (Ootomo and Yokota, arXiv 2203.03341).
template <>
struct Step<float> {
  static constexpr int kDepth = 8;

  template <int kCount>
  struct Operand {
    uint32_t high[kCount];
    uint32_t low[kCount];

    // A lane has two k of line i. They are adjacent if the k are, so that one access loads both.
    template <bool kAdjacent>
    __device__ void load(Factor<float> factor, int i, int first, int second) {
      const float* const line = factor.data + i * factor.stride;
      const int k = lane_in_group();
      const float2 pair = kAdjacent
                              ? reinterpret_cast<const float2*>(line)[k]
                              : float2{line[k * factor.depth_stride], line[(k + 4) * factor.depth_stride]};
      split(first, pair.x);
      split(second, pair.y);
    }

    __device__ void split(int at, float value) {
      high[at] = (__float_as_uint(value) + 0x1000) & 0xffffe000;
      low[at] = __float_as_uint(value - __uint_as_float(high[at]));
    }
  };

  template <bool kAdjacent>
  __device__ static Operand<4> left(Factor<float> factor) {
    Operand<4> operand;
    operand.load<kAdjacent>(factor, lane_group(), 0, 2);
    operand.load<kAdjacent>(factor, lane_group() + 8, 1, 3);
    return operand;
  }

  template <bool kAdjacent>
  __device__ static Operand<2> right(Factor<float> factor) {
    Operand<2> operand;
    operand.load<kAdjacent>(factor, lane_group(), 0, 1);
    return operand;
  }

  // A 16-bit number is short: it has no low part.
  __device__ static void add(float (&sums)[kBlockSums], const Operand<4>& a, const Operand<2>& b,
                             bool is_b_short) {
    float step[kBlockSums] = {};
    multiply_add(step, a.low, b.high);
    if (!is_b_short) multiply_add(step, a.high, b.low);
    multiply_add(step, a.high, b.high);
#pragma unroll
    for (int i = 0; i < kBlockSums; ++i) sums[i] += step[i];
  }

 private:
  __device__ static void multiply_add(float (&c)[kBlockSums], const uint32_t (&a)[4],
                                      const uint32_t (&b)[2]) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
};
#endif

// The sums of kDown x kAcross blocks.
template <class Real, int kDown, int kAcross>
struct WarpProduct {
  Real sums[kDown][kAcross][kBlockSums] = {};

  // Adds the product over one step's k. kAdjacent says that both factors have a depth_stride of 1.
  template <bool kAdjacent>
  __device__ __forceinline__ void add_step(Factor<Real> a, Factor<Real> b, bool is_b_short) {
    decltype(Step<Real>::template left<kAdjacent>(a)) lefts[kDown];
#pragma unroll
    for (int i = 0; i < kDown; ++i, a.data += kBlockRows * a.stride) {
      lefts[i] = Step<Real>::template left<kAdjacent>(a);
    }
#pragma unroll
    for (int j = 0; j < kAcross; ++j, b.data += kBlockColumns * b.stride) {
      const auto right = Step<Real>::template right<kAdjacent>(b);
#pragma unroll
      for (int i = 0; i < kDown; ++i) Step<Real>::add(sums[i][j], lefts[i], right, is_b_short);
    }
  }

  // Calls visit(line, row, column, sum) on this lane's sums. They lie in 2 * kDown rows, its lines.
  template <class Visit>
  __device__ __forceinline__ void visit(const Visit& each) const {
#pragma unroll
    for (int line = 0; line < 2 * kDown; ++line) {
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
        const int sum = line % 2 * 2 + j % 2;
        each(line, row_of(line), j / 2 * kBlockColumns + column_of_sum(sum), sums[line / 2][j / 2][sum]);
      }
    }
  }

  __device__ static int row_of(int line) { return line / 2 * kBlockRows + row_of_sum(line % 2 * 2); }
};

}  // namespace sorus::points::gpu
