#include "core/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

namespace sorus::core {
namespace {

// False if each axis, from the finest up, steps past all that the finer ones reach.
bool may_overlap_itself(const SorusView& view) {
  std::array<std::pair<int64_t, int64_t>, SORUS_MAX_AXES> axes;
  size_t count = 0;
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (view.shape[axis] > 1) axes[count++] = {std::abs(view.strides[axis]), view.shape[axis]};
  }
  std::sort(axes.begin(), axes.begin() + count);
  int64_t reach = 0;
  for (const auto& [stride, extent] : std::span(axes).first(count)) {
    if (stride <= reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

uint64_t stride_bytes(const SorusView& view, int axis) {
  return view.shape[axis] > 1 ? std::abs(view.strides[axis]) * size_of(view.dtype) : 0;
}

// With memory folded into rows of `period` bytes, the width of the band that holds all of a tensor.
uint64_t band_width(const SorusView& view, uint64_t period) {
  uint64_t width = size_of(view.dtype);
  for (int axis = 0; axis < view.ndim; ++axis) {
    const uint64_t stride = stride_bytes(view, axis);
    if (stride % period != 0) width += stride * (view.shape[axis] - 1);
  }
  return width;
}

bool lie_in_separate_bands(const Operand& low, const Operand& high, uint64_t period) {
  const uint64_t gap = (high.geometry.begin - low.geometry.begin) % period;
  return band_width(low.view, period) <= gap && gap + band_width(high.view, period) <= period;
}

}  // namespace

void require_writable(const SorusTensor& tensor, const Operand& output) {
  if (tensor.flags & DLPACK_FLAG_BITMASK_READ_ONLY) {
    fail(SORUS_ERROR_VALUE, output.name, ": expected a writable output, found a read-only tensor");
  }
  if (!output.geometry.compact && may_overlap_itself(output.view)) {
    fail(SORUS_ERROR_VALUE, output.name,
         ": expected an output with distinct elements, found strides that overlap");
  }
}

bool is_identical(const Operand& a, const Operand& b) {
  return a.view.data == b.view.data && a.view.dtype == b.view.dtype &&
         std::ranges::equal(shape_of(a.view), shape_of(b.view)) &&
         std::equal(a.view.strides, a.view.strides + a.view.ndim, b.view.strides);
}

void require_interleaved(const Operand& output, const Operand& other) {
  const bool output_is_low = output.geometry.begin <= other.geometry.begin;
  const Operand& low = output_is_low ? output : other;
  const Operand& high = output_is_low ? other : output;
  for (const SorusView* view : {&low.view, &high.view}) {
    for (int axis = 0; axis < view->ndim; ++axis) {
      const uint64_t period = stride_bytes(*view, axis);
      if (period > 0 && lie_in_separate_bands(low, high, period)) return;
    }
  }
  fail(SORUS_ERROR_VALUE, output.name,
       ": expected an output with memory of its own, found one that overlaps ", other.name);
}

}  // namespace sorus::core
