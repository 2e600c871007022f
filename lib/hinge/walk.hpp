// The mathematics of hinge trees and ferns (Lay et al., arXiv 1802.03882), for both devices.
#pragma once

#include <cmath>
#include <cstdint>

#include "sorus/portable.hpp"

namespace sorus::hinge {

inline constexpr int kMaxDepth = 30;

// A path is a 1 followed by the decisions so far, the root's first.
struct Tree {
  static constexpr const char* kName = "tree";
  static constexpr const char* kNodesRule = "2^depth - 1 nodes";
  static constexpr int64_t nodes(int depth) { return (int64_t{1} << depth) - 1; }
  SORUS_INLINE static int64_t node(int /*level*/, uint32_t path) { return int64_t{path} - 1; }
};

struct Fern {
  static constexpr const char* kName = "fern";
  static constexpr const char* kNodesRule = "depth nodes";
  static constexpr int64_t nodes(int depth) { return depth; }
  SORUS_INLINE static int64_t node(int level, uint32_t /*path*/) { return level; }
};

// Goes right if the margin is positive, and left if it is not or is NaN.
template <class Real>
SORUS_INLINE uint32_t extend(uint32_t path, Real margin) {
#ifdef __CUDA_ARCH__
  // The sign bit of 0 - margin is the decision, since a GPU's float NaNs are all positive.
  if constexpr (sizeof(Real) == sizeof(float))
    return __funnelshift_l(__float_as_uint(__fsub_rn(0, margin)), path, 1);
#endif
  return 2 * path + (margin > 0 ? 1 : 0);
}

// Leaves are numbered with the root's decision as the lowest bit.
SORUS_INLINE uint32_t leaf_of(uint32_t path, int depth) {
#ifdef __CUDA_ARCH__
  path = __brev(path);
#else
  path = (path & 0x55555555U) << 1 | (path >> 1 & 0x55555555U);
  path = (path & 0x33333333U) << 2 | (path >> 2 & 0x33333333U);
  path = (path & 0x0f0f0f0fU) << 4 | (path >> 4 & 0x0f0f0f0fU);
  path = __builtin_bswap32(path);
#endif
  return path >> (32 - depth);
}

// The shallower margin wins a tie, and the first NaN wins outright.
template <class Real>
SORUS_INLINE bool is_nearer(Real margin, Real nearest) {
  const bool is_farther = std::abs(margin) >= std::abs(nearest);
  const bool is_settled = std::isnan(nearest);
  return !is_farther && !is_settled;
}

// The magnitude of whichever is nearer.
template <class Real>
SORUS_INLINE Real least_magnitude(Real margin, Real nearest) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Real) == sizeof(float)) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(nearest) : "f"(std::abs(margin)));
    return nearest;
  }
#endif
  return is_nearer(margin, nearest) ? std::abs(margin) : nearest;
}

// How much of the nearest margin a walk keeps.
enum class Keep { kMagnitude, kNode };

// Where several walks through one tree ended.
template <class Real, int Lanes>
struct Routes {
  uint32_t leaf[Lanes];
  Real margin[Lanes];    // signed only under Keep::kNode
  uint32_t node[Lanes];  // set only under Keep::kNode
};

// Takes `lanes` walks down in step, so that their loads overlap. margin_at(lane, node) gives a feature
// minus its threshold: it alone knows how nodes and features are stored.
template <class Kind, Keep kKeep, class Real, int Lanes, class MarginAt>
SORUS_INLINE void walk(int depth, int lanes, const MarginAt& margin_at, Routes<Real, Lanes>& routes) {
  uint32_t path[Lanes];
  SORUS_UNROLL
  for (int lane = 0; lane < lanes; ++lane) {
    const Real margin = margin_at(lane, Kind::node(0, 1));
    routes.margin[lane] = kKeep == Keep::kNode ? margin : std::abs(margin);
    if constexpr (kKeep == Keep::kNode) routes.node[lane] = Kind::node(0, 1);
    path[lane] = extend(1, margin);
  }
  SORUS_NO_UNROLL
  for (int level = 1; level < depth; ++level) {
    // Two loops, so that a CPU can vectorise the second even where the first is scalar.
    Real margins[Lanes];
    SORUS_UNROLL
    for (int lane = 0; lane < lanes; ++lane) margins[lane] = margin_at(lane, Kind::node(level, path[lane]));
    SORUS_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      if constexpr (kKeep == Keep::kNode) {
        const bool nearer = is_nearer(margins[lane], routes.margin[lane]);
        routes.margin[lane] = nearer ? margins[lane] : routes.margin[lane];
        routes.node[lane] = nearer ? static_cast<uint32_t>(Kind::node(level, path[lane])) : routes.node[lane];
      } else {
        routes.margin[lane] = least_magnitude(margins[lane], routes.margin[lane]);
      }
      path[lane] = extend(path[lane], margins[lane]);
    }
  }
  SORUS_UNROLL
  for (int lane = 0; lane < lanes; ++lane) routes.leaf[lane] = leaf_of(path[lane], depth);
}

// The gradient of the nearest feature, from the dot product of the leaf's weights with the output's
// gradient. The threshold's gradient is its negative.
template <class Real>
SORUS_INLINE Real slope_of(Real margin, Real dot) {
  // 0 and NaN are their own signs.
  const Real sign = std::abs(margin) > 0 ? std::copysign(Real{1}, margin) : margin;
  return sign * dot;
}

}  // namespace sorus::hinge
