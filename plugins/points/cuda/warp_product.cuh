// A warp's matrix product, in blocks of 16 x 8 sums: on tensor cores where they can keep the type's accuracy.
#pragma once

#include "sorus/cuda.cuh"

namespace sorus::points::gpu {

inline constexpr int kBlockRows = 16;
inline constexpr int kBlockColumns = 8;
inline constexpr int kBlockSums = 4;  // in each lane

__device__ inline int lane_group() { return threadIdx.x % cuda::kWarp / 4; }
__device__ inline int lane_in_group() { return threadIdx.x % 4; }

// A lane's sums in a block lie in two of its rows and two of its columns.
__device__ inline int lane_row(int which) { return lane_group() + which * 8; }
__device__ inline int lane_column(int which) { return 2 * lane_in_group() + which; }

template <class Real>
struct alignas(2 * sizeof(Real)) Pair {
  Real of[2];
};

// The k of one step of a matrix whose element (i, k) is at data[i * stride + k * depth_stride]. kAdjacent
// says that depth_stride is 1, and must be the same for both factors of a product.
template <class Real, bool kAdjacent>
struct Factor {
  const Real* data;
  int stride;
  int depth_stride = 1;
};

// Plain multiply-adds, one k at a time.
template <class Real>
struct Step {
  static constexpr int kDepth = 1;

  template <bool kAdjacent>
  __device__ static Pair<Real> left(Factor<Real, kAdjacent> factor, int first) {
    return {{factor.data[(first + lane_row(0)) * factor.stride],
             factor.data[(first + lane_row(1)) * factor.stride]}};
  }

  template <bool kAdjacent>
  __device__ static Pair<Real> fetch_right(Factor<Real, kAdjacent> factor, int first) {
    return {{factor.data[(first + lane_column(0)) * factor.stride],
             factor.data[(first + lane_column(1)) * factor.stride]}};
  }

  __device__ static void add(Real (&sums)[kBlockSums], Pair<Real> a, Pair<Real> b, bool /*is_b_short*/) {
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
  struct Split {
    uint32_t high[kCount];
    uint32_t low[kCount];

    // The factor adds about half a last place, so the cut rounds; unlike a carry, it never makes infinity.
    __device__ explicit Split(const float (&values)[kCount]) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        high[i] = __float_as_uint(__fmul_rz(values[i], 1 + 0x1.8p-12F)) & 0xffffe000;
        low[i] = __float_as_uint(values[i] - __uint_as_float(high[i]));
      }
    }
  };

  // A lane has two k of a line. They are adjacent if the k are, so that one access loads both.
  template <bool kAdjacent>
  __device__ static Pair<float> fetch_right(Factor<float, kAdjacent> factor, int first) {
    const float* const line = factor.data + (first + lane_group()) * factor.stride;
    const int k = lane_in_group();
    return kAdjacent ? reinterpret_cast<const Pair<float>*>(line)[k]
                     : Pair<float>{{line[k * factor.depth_stride], line[(k + 4) * factor.depth_stride]}};
  }

  template <bool kAdjacent>
  __device__ static Split<4> left(Factor<float, kAdjacent> factor, int first) {
    const Pair<float> upper = fetch_right(factor, first);
    const Pair<float> lower = fetch_right(factor, first + 8);
    return Split<4>({upper.of[0], lower.of[0], upper.of[1], lower.of[1]});
  }

  // A short number has 16 bits, and so no low part.
  __device__ static void add(float (&sums)[kBlockSums], const Split<4>& a, Pair<float> right,
                             bool is_b_short) {
    const Split<2> b(right.of);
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

inline constexpr int kWarpRows = 2 * kBlockRows;
inline constexpr int kLaneRows = 4;

// The sums of 32 rows by kAcross blocks of columns.
template <class Real, int kAcross>
struct WarpProduct {
  static constexpr int kLaneColumns = 2 * kAcross;

  Real sums[2][kAcross][kBlockSums] = {};

  // Adds one step of the first kUsed blocks, where right(j) is what Step::fetch_right gives for block j.
  template <int kUsed = kAcross, bool kAdjacent, class Right>
  __device__ __forceinline__ void add_step(Factor<Real, kAdjacent> a, const Right& right, bool is_b_short) {
    const auto upper = Step<Real>::left(a, 0);
    const auto lower = Step<Real>::left(a, kBlockRows);
#pragma unroll
    for (int j = 0; j < kUsed; ++j) {
      const Pair<Real> b = right(j);
      Step<Real>::add(sums[0][j], upper, b, is_b_short);
      Step<Real>::add(sums[1][j], lower, b, is_b_short);
    }
  }

  // The lane's sum in its i-th row and j-th column, and which those are.
  __device__ __forceinline__ Real& at(int i, int j) { return sums[i / 2][j / 2][i % 2 * 2 + j % 2]; }
  __device__ static int row(int i) { return i / 2 * kBlockRows + lane_row(i % 2); }
  __device__ static int column(int j) { return j / 2 * kBlockColumns + lane_column(j % 2); }
};

// Calls visit(std::integral_constant) with the least multiple of kStep that reaches `count`, unless that is
// 0.
template <int kMost, int kStep = 1, class Visit>
__device__ __forceinline__ void with_count(int count, const Visit& visit) {
  if (count > kMost - kStep) {
    visit(std::integral_constant<int, kMost>{});
  } else if constexpr (kMost > kStep) {
    with_count<kMost - kStep, kStep>(count, visit);
  }
}

}  // namespace sorus::points::gpu
