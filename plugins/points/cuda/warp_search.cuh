// A warp searches the tree for a leaf of 32 queries, which lie close together, and so need the same leaves.
#pragma once

#include "../knn/search.hpp"
#include "tile.cuh"

namespace sorus::points::gpu {

using knn::Candidate;
using knn::kFan;

__device__ inline uint32_t least_in_warp(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(cuda::kAllLanes, value);
#else
  for (int step = 1; step < cuda::kWarp; step *= 2)
    value = min(value, __shfl_xor_sync(cuda::kAllLanes, value, step));
  return value;
#endif
}

template <class Real>
__device__ knn::Box<Real> box_of_warp(knn::Box<Real> box) {
#pragma unroll
  for (int step = 1; step < cuda::kWarp; step *= 2) {
    knn::Box<Real> other;
#pragma unroll
    for (int axis = 0; axis < knn::kAxes; ++axis) {
      other.low.along[axis] = __shfl_xor_sync(cuda::kAllLanes, box.low.along[axis], step);
      other.high.along[axis] = __shfl_xor_sync(cuda::kAllLanes, box.high.along[axis], step);
    }
    box.include(other);
  }
  box.least_point = least_in_warp(box.least_point);
  return box;
}

// A point of the leaf that is being scanned, in shared memory.
template <class Real>
struct alignas(16) Staged {
  knn::Point<Real> at;
  uint32_t point;
};

template <class Real, int kStride>
class WarpSearch {
 public:
  __device__ WarpSearch(const knn::Search<Real>& search, int64_t leaf, uint32_t query, Staged<Real>* stage,
                        Candidate<Real>* slots)
      : search_(search),
        cloud_(static_cast<uint32_t>(leaf) / search.queries.per_cloud),
        coordinates_(search.queries.coordinates_of(leaf) + lane()),
        point_(search.queries.point_at(coordinates_)),
        box_(box_of_warp(knn::Box<Real>::around(point_, query))),
        query_(query),
        excluded_(search.is_self ? query : kNone),
        stage_(stage),
        nearest_(slots, query == kNone ? 0 : search.wanted) {}

  // From the home leaf outwards: the rest of its node, then the rest of that node's, and so on.
  __device__ knn::Nearest<Real, kStride>& run(uint32_t home) {
    uint32_t stack[knn::kMostLevels];
    int top = -1;
    int level = -1;
    uint32_t node = home;
    uint32_t pending = kNone;
    while (true) {
      if (level < 0) scan(node);
      const uint32_t next = level < 0 ? kNone : least_in_warp(pending);
      if (next / kFan > reach_ / kFan) {
        if (++level == search_.tree.levels) return nearest_;
        const uint32_t done = node % kFan;
        node /= kFan;
        pending = level > top ? open(top = level, node) : stack[level];
        if (lane() == done) pending = kNone;
        continue;
      }
      const uint32_t child = next % kFan;
      if (lane() == child) pending = kNone;
      const knn::Box<Real> box = search_.tree.children(level, cloud_, node)[child];
      const Candidate<Real> bound = {box.least_point, Candidate<Real>::rank_of(box.distance_to(point_))};
      if (!__any_sync(cuda::kAllLanes, bound < nearest_.farthest())) continue;
      stack[level--] = pending;
      node = node * kFan + child;
      if (level >= 0) pending = open(level, node);
    }
  }

 private:
  __device__ static uint32_t lane() { return threadIdx.x % cuda::kWarp; }

  // The top 32 bits of a rank.
  __device__ static uint32_t coarse(typename Candidate<Real>::Bits rank) {
    return rank >> (8 * sizeof rank - 32);
  }

  // Each lane's child, below its distance from all of the queries. The least is visited first.
  __device__ uint32_t open(int level, uint32_t node) const {
    const knn::Box<Real> box = search_.tree.children(level, cloud_, node)[lane()];
    if (box.least_point == kNone) return kNone;
    return coarse(Candidate<Real>::rank_of(box.distance_to(box_))) / kFan * kFan + lane();
  }

  __device__ Real distance_to(const Staged<Real>& other) const {
    Real sum = 0;
#pragma unroll
    for (int axis = 0; axis < knn::kAxes; ++axis)
      sum = knn::add_square(sum, point_.along[axis] - other.at.along[axis]);
    return sum;
  }

  // Goes on through the axes past the third, for kCount adjacent points of a leaf.
  template <int kCount>
  __device__ __forceinline__ void add_other_axes(const Real* coordinates, Real (&distances)[kCount]) const {
#pragma unroll 1
    for (uint32_t axis = knn::kAxes; axis < search_.queries.axes; ++axis) {
      const Real own = coordinates_[axis * kFan];
      const auto* const line =
          static_cast<const Real*>(__builtin_assume_aligned(coordinates + axis * kFan, kCount > 1 ? 16 : 4));
#pragma unroll
      for (int i = 0; i < kCount; ++i) distances[i] = knn::add_square(distances[i], own - line[i]);
    }
  }

  // A bit for each point of the staged leaf, set unless it is beyond the farthest so far.
  __device__ uint32_t mark(const Real* coordinates) const {
    uint32_t marks = 0;
#pragma unroll 1
    for (int first = 0; first < kFan; first += kScannedAtOnce) {
      Real distances[kScannedAtOnce];
#pragma unroll
      for (int i = 0; i < kScannedAtOnce; ++i) distances[i] = distance_to(stage_[first + i]);
      add_other_axes(coordinates + first, distances);
      uint32_t some = 0;
#pragma unroll
      for (int i = 0; i < kScannedAtOnce; ++i) {
        if (!(distances[i] > nearest_.farthest().distance())) some |= 1U << i;
      }
      marks |= some << first;
    }
    return query_ == kNone ? 0 : marks;
  }

  // The lanes first mark the points that may matter to them, and then each takes its own, all at once.
  __device__ void scan(uint32_t leaf) {
    const knn::Leaves<Real>& leaves = search_.tree.leaves;
    const int64_t number = leaves.number(cloud_, leaf);
    const Real* const coordinates = leaves.coordinates_of(number);
    stage_[lane()] = {leaves.point_at(coordinates + lane()), leaves.points_of(number)[lane()]};
    __syncwarp();
    for (uint32_t marks = mark(coordinates); marks != 0; marks &= marks - 1) {
      const int i = __ffs(marks) - 1;
      const Staged<Real> other = stage_[i];
      Real distance[] = {distance_to(other)};
      add_other_axes(coordinates + i, distance);
      const Candidate<Real> candidate = {other.point, Candidate<Real>::rank_of(distance[0])};
      if (candidate < nearest_.farthest() && other.point != excluded_) nearest_.replace_farthest(candidate);
    }
    __syncwarp();
    reach_ = ~least_in_warp(~coarse(nearest_.farthest().rank));
  }

  const knn::Search<Real>& search_;
  uint32_t cloud_;
  const Real* coordinates_;
  knn::Point<Real> point_;
  knn::Box<Real> box_;
  uint32_t query_;
  uint32_t excluded_;
  Staged<Real>* stage_;
  knn::Nearest<Real, kStride> nearest_;
  uint32_t reach_ = 0;  // the farthest of any lane
};

}  // namespace sorus::points::gpu
