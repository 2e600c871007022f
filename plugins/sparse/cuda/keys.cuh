// Reading several keys in each thread, an axis at a time, so that their loads overlap.
#pragma once

#include "../steps.hpp"
#include "primitives/cuda/loops.cuh"

namespace sorus::sparse::gpu {

using namespace primitives::gpu;

// Entries first + i * step. Those that are outside [0, end), or have a bad index, get kNoCell.
template <int kItems>
__device__ Vector<uint64_t, kItems> read_keys(const Coo& coo, int64_t first, int step, int64_t end) {
  Vector<uint64_t, kItems> keys{};
  bool exists[kItems];
  bool valid[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i)
    valid[i] = exists[i] = static_cast<uint64_t>(first + i * step) < static_cast<uint64_t>(end);
  const auto read = [&](const auto* indices) {
    const int64_t stride = step * coo.entry_stride;
    indices += coo.at(0, first);
#pragma unroll 1
    for (int axis = 0; axis < coo.cells.axes; ++axis, indices += coo.axis_stride) {
      std::remove_cvref_t<decltype(*indices)> stored[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) stored[i] = exists[i] ? indices[i * stride] : 0;
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        coo.extend(keys.at[i], valid[i], axis, static_cast<uint64_t>(int64_t{stored[i]}) - coo.indices.base);
      }
    }
  };
  coo.indices.wide ? read(static_cast<const int64_t*>(coo.indices.data))
                   : read(static_cast<const int32_t*>(coo.indices.data));
#pragma unroll
  for (int i = 0; i < kItems; ++i) keys.at[i] = valid[i] ? keys.at[i] : kNoCell;
  return keys;
}

// Reports the first fault among the entries that read_keys gave these keys.
template <int kItems>
__device__ void check_keys(const Coo& coo, const Faults& faults, const Vector<uint64_t, kItems>& keys,
                           int64_t first, int step, int64_t end) {
  if (coo.input == Coo::kChecked) return;
  Vector<uint64_t, kItems> before{};
  if (coo.coalesced) before = read_keys<kItems>(coo, first - 1, step, end);
  int suspect = -1;
#pragma unroll
  for (int i = kItems - 1; i >= 0; --i) {
    const bool is_sound =
        keys.at[i] != kNoCell && (before.at[i] == kNoCell || coo.admits(keys.at[i], before.at[i]));
    if (!is_sound && first + i * step < end) suspect = i;
  }
  if (suspect >= 0) blame(coo, faults, first + suspect * step);
}

// Whether compact rows can be moved in vectors.
inline bool allows_vectors(const void* rows, RowType type) {
  return type.width % kVector == 0 && is_aligned(rows, kVector * size_of(type.dtype));
}

inline bool allows_vectors(const void* rows, const DenseRows& dense, RowType type) {
  return allows_vectors(rows, type) && dense.allows_vectors(kVector, size_of(type.dtype));
}

}  // namespace sorus::sparse::gpu
