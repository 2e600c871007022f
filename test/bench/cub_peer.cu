// CUB's stable sort of float32 keys with int32 values, for sort.py to time through ctypes.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>

// Row i is [offsets[i], offsets[i + 1]). With null scratch this only sets `*scratch_bytes`.
extern "C" __attribute__((visibility("default"))) int sort_rows(void* scratch, size_t* scratch_bytes,
                                                                const float* x, float* values,
                                                                const int* positions, int* indices,
                                                                const int* offsets, int rows, int count) {
  return rows > 1
             ? cub::DeviceSegmentedSort::StableSortPairs(scratch, *scratch_bytes, x, values, positions,
                                                         indices, count, rows, offsets, offsets + 1)
             : cub::DeviceRadixSort::SortPairs(scratch, *scratch_bytes, x, values, positions, indices, count);
}
