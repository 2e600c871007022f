// COO tensors as kernels see them. An entry's key is the row-major number of its cell.
#pragma once

#include "primitives/row_sort.hpp"
#include "sorus/dtype.hpp"
#include "sorus/fault.hpp"

#ifdef __CUDACC__
#define SORUS_RARE __host__ __device__ __noinline__ inline
#else
#define SORUS_RARE [[gnu::noinline]] inline
#endif

namespace sorus::sparse {

// The key of an entry with a bad index. There are at most 2^63 cells.
inline constexpr uint64_t kNoCell = UINT64_MAX;

// The sparse axes.
struct Cells {
  int axes = 0;
  uint64_t count = 1;
  int64_t extents[SORUS_MAX_AXES];
};

struct Faults {
  FaultSink sink;
  int32_t* spoiled = nullptr;  // set beside a report, if later kernels must know of it
  const char* expected_order = "a later cell than the one before, in a tensor that is marked as coalesced";

  SORUS_INLINE void report(int32_t input, const Position& position, int64_t found, int64_t limit,
                           const char* expected = nullptr) const {
#ifdef __CUDA_ARCH__
    if (spoiled) *spoiled = 1;
#else
    if (spoiled) __atomic_store_n(spoiled, 1, __ATOMIC_RELAXED);
#endif
    sink.report(input, position, found, limit, expected);
  }
};

struct Coo {
  // As `input`, for indices whose faults have been reported already.
  static constexpr int kChecked = -1;

  Cells cells;
  IndexArray indices;
  int64_t axis_stride;
  int64_t entry_stride;
  const void* values;
  int64_t capacity;
  const int64_t* count = nullptr;  // on the device: how many entries are in use, if not all
  bool coalesced = false;
  int input = kChecked;
  bool reversed = false;  // the input has the last axis in its first row

  SORUS_INLINE int64_t entries() const { return count ? *count : capacity; }
  SORUS_INLINE int64_t at(int axis, int64_t entry) const { return axis * axis_stride + entry * entry_stride; }

  // Adds an axis to a key. `valid` is left false by an index outside it.
  SORUS_INLINE void extend(uint64_t& key, bool& valid, int axis, uint64_t index) const {
    const auto extent = static_cast<uint64_t>(cells.extents[axis]);
    valid &= index < extent;
    key = key * extent + index;
  }

  SORUS_INLINE uint64_t key(int64_t entry) const {
    uint64_t key = 0;
    bool valid = true;
    SORUS_NO_UNROLL
    for (int axis = 0; axis < cells.axes; ++axis) extend(key, valid, axis, indices[at(axis, entry)]);
    return valid ? key : kNoCell;
  }

  // Whether this key may follow that of the entry before.
  SORUS_INLINE bool admits(uint64_t key, uint64_t before) const { return !coalesced || key > before; }

  // The same entries, with rows and columns swapped.
  Coo transposed() const {
    Coo swapped = *this;
    std::reverse(swapped.cells.extents, swapped.cells.extents + cells.axes);
    if (indices.data) {
      swapped.indices.data =
          static_cast<const char*>(indices.data) + at(cells.axes - 1, 0) * (indices.wide ? 8 : 4);
    }
    swapped.axis_stride = -axis_stride;
    swapped.reversed = !reversed;
    swapped.coalesced = false;
    return swapped;
  }
};

// Reports the entry if it is at fault, and says whether it is. Kernels call this once they suspect it.
SORUS_RARE bool blame(const Coo& coo, const Faults& faults, int64_t entry) {
  const int axes = coo.cells.axes;
  const auto report = [&](int axis, const char* expected) {
    if (coo.input == Coo::kChecked) return;
    const int64_t row = coo.reversed ? axes - 1 - axis : axis;
    if (axes == 0) return faults.report(coo.input, {1, {entry}}, 0, 0, expected);
    faults.report(coo.input, {2, {row, entry}}, coo.indices.stored(coo.at(axis, entry)),
                  coo.cells.extents[axis], expected);
  };
  const auto index = [&](int axis, int64_t of) { return coo.indices[coo.at(axis, of)]; };
  for (int axis = 0; axis < axes; ++axis) {
    if (index(axis, entry) < static_cast<uint64_t>(coo.cells.extents[axis])) continue;
    report(axis, nullptr);
    return true;
  }
  if (entry == 0) return false;
  const uint64_t before = coo.key(entry - 1);
  if (before == kNoCell || coo.admits(coo.key(entry), before)) return false;
  int axis = 0;
  while (axis + 1 < axes && index(axis, entry) == index(axis, entry - 1)) ++axis;
  report(axis, faults.expected_order);
  return true;
}

// Where the entries of a result go.
struct Target {
  primitives::IndexOutput indices;
  int64_t axis_stride;
  void* values;
  int64_t capacity;

  SORUS_INLINE void store_index(int axis, int64_t entry, uint64_t index) const {
    if (indices.data) indices.store(axis * axis_stride + entry, static_cast<int64_t>(index));
  }

  SORUS_INLINE void store_as_read(int axis, int64_t entry, int64_t stored) const {
    primitives::IndexOutput{indices.data, indices.wide}.store(axis * axis_stride + entry, stored);
  }

  SORUS_INLINE void store_key(const Cells& cells, int64_t entry, uint64_t key) const {
    SORUS_NO_UNROLL
    for (int axis = cells.axes - 1; axis > 0; --axis) {
      const auto extent = static_cast<uint64_t>(larger<int64_t>(cells.extents[axis], 1));
      const uint64_t outer = key / extent;
      store_index(axis, entry, key - outer * extent);
      key = outer;
    }
    if (cells.axes > 0) store_index(0, entry, key);
  }
};

}  // namespace sorus::sparse
