// From a flat row-major index to an offset, through any strides.
#pragma once

#include <sorus_plugin.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "sorus/dtype.hpp"
#include "sorus/portable.hpp"

namespace sorus {

// One index space, laid out in `Tensors` ways. Axes that every layout lets merge are merged.
template <int Tensors>
struct Layout {
  struct Axis {
    int64_t extent;
    int64_t stride[Tensors];
  };
  struct Offsets {
    int64_t of[Tensors];
  };

  int ndim = 0;
  Axis axes[SORUS_MAX_AXES + 1];

  // Adds an axis inside those so far.
  void append(const Axis& inner) {
    if (inner.extent == 1) return;
    bool merges = ndim > 0;
    for (int i = 0; merges && i < Tensors; ++i) {
      merges = axes[ndim - 1].stride[i] == inner.stride[i] * inner.extent;
    }
    const int64_t outer_extent = merges ? axes[--ndim].extent : 1;
    axes[ndim] = inner;
    axes[ndim++].extent *= outer_extent;
  }

  SORUS_INLINE Axis innermost() const { return ndim > 0 ? axes[ndim - 1] : Axis{1, {}}; }

  SORUS_INLINE Offsets offsets(int64_t index) const {
    Offsets at{};
    SORUS_NO_UNROLL
    for (int axis = ndim - 1; axis >= 0; --axis) {
      const int64_t outer = axis > 0 ? index / axes[axis].extent : 0;
      const int64_t step = index - outer * axes[axis].extent;
      for (int i = 0; i < Tensors; ++i) at.of[i] += step * axes[axis].stride[i];
      index = outer;
    }
    return at;
  }
};

// A copy between two views, as moves of aligned words in the order of the destination's memory.
struct StridedCopy {
  void* destination;
  const void* source;
  int64_t word_bytes;
  int64_t words;
  Layout<2> layout;

  StridedCopy(const SorusView& to, const SorusView& from) : destination(to.data), source(from.data) {
    // Complex numbers are aligned only to their parts.
    const int64_t parts = to.dtype.code == kDLComplex ? 2 : 1;
    word_bytes = size_of(to.dtype) / parts;
    words = to.count * parts;
    std::array<int, SORUS_MAX_AXES> order;
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.begin() + to.ndim,
              [&](int a, int b) { return std::abs(to.strides[a]) > std::abs(to.strides[b]); });
    for (int i = 0; i < to.ndim; ++i) {
      const int axis = order[i];
      layout.append({to.shape[axis], {to.strides[axis] * parts, from.strides[axis] * parts}});
    }
    layout.append({parts, {1, 1}});
  }
};

}  // namespace sorus
