// A cloud in the order of its curve: leaves of 32 points, under levels of boxes with 32 children each.
#pragma once

#include <limits>

#include "curve.hpp"
#include "nearest.hpp"

namespace sorus::points::knn {

inline constexpr int kFanBits = 5;
inline constexpr uint32_t kFan = 1 << kFanBits;
inline constexpr int kMostLevels = 6;

// The points of all clouds, in leaves. A place without a point has NaN coordinates and the index kNone.
template <class Real>
struct Leaves {
  uint32_t per_cloud;
  uint32_t axes;
  Real* coordinates;  // [cloud, leaf, axis, place]
  uint32_t* points;   // [cloud, leaf, place]

  SORUS_INLINE int64_t number(uint32_t cloud, uint32_t leaf) const {
    return int64_t{cloud} * per_cloud + leaf;
  }
  SORUS_INLINE Real* coordinates_of(int64_t leaf) const { return coordinates + leaf * axes * kFan; }
  SORUS_INLINE uint32_t* points_of(int64_t leaf) const { return points + leaf * kFan; }

  // `first` is a point's first coordinate in its leaf.
  SORUS_INLINE Point<Real> point_at(const Real* first) const {
    return {{first[0], axes > 1 ? first[kFan] : 0, axes > 2 ? first[2 * kFan] : 0}};
  }
};

// Bounds on some points, NaN aside. They are always finite, so that no difference from one is NaN unless the
// query is.
template <class Real>
struct Box {
  static constexpr Real kLargest = std::numeric_limits<Real>::max();

  Point<Real> low = {{kLargest, kLargest, kLargest}};
  Point<Real> high = {{-kLargest, -kLargest, -kLargest}};
  uint32_t least_point = kNone;  // settles ties, of which repeated points make any number

  SORUS_INLINE static Box around(const Point<Real>& point, uint32_t index) {
    Box box;
    SORUS_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      const Real at = point.along[axis];
      if (!std::isnan(at)) box.low.along[axis] = box.high.along[axis] = clamped(at, -kLargest, kLargest);
    }
    box.least_point = index;
    return box;
  }

  SORUS_INLINE void include(const Box& other) {
    SORUS_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      low.along[axis] = smaller(low.along[axis], other.low.along[axis]);
      high.along[axis] = larger(high.along[axis], other.high.along[axis]);
    }
    least_point = smaller(least_point, other.least_point);
  }

  // No point inside has a smaller computed distance, since rounding keeps the order of what it rounds.
  SORUS_INLINE Real distance_to(const Point<Real>& query) const {
    Real sum = 0;
    SORUS_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      sum =
          add_square(sum, query.along[axis] - clamped(query.along[axis], low.along[axis], high.along[axis]));
    }
    return sum;
  }

  // Likewise, to any query in another box.
  SORUS_INLINE Real distance_to(const Box& queries) const {
    Real sum = 0;
    SORUS_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      const Real gap =
          larger(low.along[axis] - queries.high.along[axis], queries.low.along[axis] - high.along[axis]);
      sum = add_square(sum, larger(gap, Real(0)));
    }
    return sum;
  }

 private:
  SORUS_INLINE static Real clamped(Real value, Real least, Real most) {
    return smaller(most, larger(least, value));
  }
};

// The boxes of a node's children, laid out for a vector or a warp.
template <class Real>
struct alignas(16) Children {
  Real low[kAxes][kFan];
  Real high[kAxes][kFan];
  uint32_t least_point[kFan];

  SORUS_INLINE Box<Real> operator[](uint32_t i) const {
    return {{{low[0][i], low[1][i], low[2][i]}}, {{high[0][i], high[1][i], high[2][i]}}, least_point[i]};
  }

  SORUS_INLINE void set(uint32_t i, const Box<Real>& box) {
    SORUS_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      low[axis][i] = box.low.along[axis];
      high[axis][i] = box.high.along[axis];
    }
    least_point[i] = box.least_point;
  }
};

// The children of node n are 32n to 32n + 31 of the level below. Those of level 0 are leaves, and the last
// level has one node for each cloud.
template <class Real>
struct Tree {
  Leaves<Real> leaves;
  int levels;
  uint32_t nodes_per_cloud[kMostLevels];
  Children<Real>* nodes[kMostLevels];

  SORUS_INLINE Children<Real>& children(int level, uint32_t cloud, uint32_t node) const {
    return nodes[level][int64_t{cloud} * nodes_per_cloud[level] + node];
  }

  // The box of a child of a node of `level`, from its own children or points.
  SORUS_INLINE Box<Real> part_of_box(int level, uint32_t cloud, uint32_t child, uint32_t part) const {
    if (child >= (level == 0 ? leaves.per_cloud : nodes_per_cloud[level - 1])) return {};
    if (level > 0) return children(level - 1, cloud, child)[part];
    const int64_t leaf = leaves.number(cloud, child);
    return Box<Real>::around(leaves.point_at(leaves.coordinates_of(leaf) + part),
                             leaves.points_of(leaf)[part]);
  }
};

}  // namespace sorus::points::knn
