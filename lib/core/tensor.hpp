// Checking a caller's DLPack tensor, once, into a view that kernels can trust.
#pragma once

#include <sorus_plugin.h>

#include "sorus/tensor.hpp"

namespace sorus::core {

// What the core knows of a view besides the view itself, which points into `strides`.
struct Geometry {
  int64_t strides[SORUS_MAX_AXES];
  uintptr_t begin;  // the bytes that the elements span
  uintptr_t end;
  bool compact;
};

struct Operand {
  const char* name;
  const SorusView& view;
  const Geometry& geometry;
};

inline constexpr SorusView kAbsent = {nullptr, nullptr, nullptr, 0, {}, -1};

// Checks the type and the shape, and returns the number of elements.
int64_t check_prototype(const DLTensor& tensor, const char* name);

SorusView check_tensor(const SorusTensor& tensor, const char* name, Geometry& geometry);

// The device whose kernels serve a tensor: the CPU for pinned memory, the GPU for managed.
DLDevice executing_device(DLDevice device);

void set_compact_strides(Extents shape, int64_t* strides);

inline Extents shape_of(const SorusView& view) { return {view.shape, static_cast<size_t>(view.ndim)}; }
inline size_t bytes_of(const SorusView& view) { return view.count * size_of(view.dtype); }
inline bool operator==(DLDevice a, DLDevice b) {
  return a.device_type == b.device_type && a.device_id == b.device_id;
}

}  // namespace sorus::core
