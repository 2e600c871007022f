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

template <class Real, int kStride>
class WarpSearch {
 public:
  __device__ WarpSearch(const knn::Search<Real>& search, int64_t leaf, uint32_t query, Candidate<Real>* slots)
      : search_(search),
        cloud_(static_cast<uint32_t>(leaf) / search.queries.per_cloud),
        coordinates_(search.queries.coordinates_of(leaf) + lane()),
        point_(search.queries.point_at(coordinates_)),
        box_(box_of_warp(knn::Box<Real>::around(point_, query))),
        query_(query),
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

  // Calls visit(the query's coordinate, the axis's place in a leaf).
  template <class Visit>
  __device__ __forceinline__ void for_each_axis(const Visit& visit) const {
    const uint32_t axes = search_.queries.axes;
#pragma unroll
    for (int axis = 0; axis < knn::kAxes; ++axis) {
      if (axis == 0 || axis < axes) visit(point_.along[axis], axis * kFan);
    }
#pragma unroll 1
    for (int64_t line = knn::kAxes * kFan; line < int64_t{axes} * kFan; line += kFan)
      visit(coordinates_[line], line);
  }

  // A bit for each of some points of a leaf, set unless it is beyond the farthest so far.
  __device__ uint32_t mark(const Real* coordinates) const {
    Real distances[kScannedAtOnce] = {};
    for_each_axis([&](Real own, int64_t line) {
#pragma unroll
      for (int i = 0; i < kScannedAtOnce; i += kQuad) {
        const Quad<Real> quad = load_quad<true>(coordinates + line + i, kQuad);
#pragma unroll
        for (int j = 0; j < kQuad; ++j)
          distances[i + j] = knn::add_square(distances[i + j], own - quad.of[j]);
      }
    });
    uint32_t marks = 0;
#pragma unroll
    for (int i = 0; i < kScannedAtOnce; ++i) {
      if (!(distances[i] > nearest_.farthest().distance())) marks |= 1U << i;
    }
    return marks;
  }

  // The lanes first mark the points that may matter to them, and then each takes its own, all at once.
  __device__ void scan(uint32_t leaf) {
    const knn::Leaves<Real>& leaves = search_.tree.leaves;
    const Real* const coordinates = leaves.coordinates_of(leaves.number(cloud_, leaf));
    const uint32_t* const points = leaves.points_of(leaves.number(cloud_, leaf));
    asm volatile("prefetch.global.L1 [%0];" ::"l"(points + lane()));
    uint32_t marks = 0;
#pragma unroll 1
    for (int first = 0; first < kFan; first += kScannedAtOnce) marks |= mark(coordinates + first) << first;
    for (marks = query_ == kNone ? 0 : marks; marks != 0; marks &= marks - 1) {
      const int i = __ffs(marks) - 1;
      Real distance = 0;
      for_each_axis(
          [&](Real own, int64_t line) { distance = knn::add_square(distance, own - coordinates[line + i]); });
      const Candidate<Real> candidate = {points[i], Candidate<Real>::rank_of(distance)};
      if (candidate < nearest_.farthest() && !(search_.is_self && candidate.point == query_)) {
        nearest_.replace_farthest(candidate);
      }
    }
    reach_ = ~least_in_warp(~coarse(nearest_.farthest().rank));
  }

  const knn::Search<Real>& search_;
  uint32_t cloud_;
  const Real* coordinates_;
  knn::Point<Real> point_;
  knn::Box<Real> box_;
  uint32_t query_;
  knn::Nearest<Real, kStride> nearest_;
  uint32_t reach_ = 0;  // the farthest of any lane
};

}  // namespace sorus::points::gpu
