// A stable sort of equally long rows that lie in memory in any way, on the CPU or the GPU.
#pragma once

#include <cstdint>

#include "primitives/key_order.hpp"
#include "sorus/context.hpp"
#include "sorus/layout.hpp"

namespace sorus::primitives {

// An element's place in its row before the sort.
using Position = uint32_t;
inline constexpr int64_t kLongestRow = UINT32_MAX;

// What has a stride on each axis. kNumbering is no memory: it is what a step adds to a reported index.
enum Strided { kInput, kValues, kIndices, kNumbering, kStridedCount };
using RowLayout = Layout<kStridedCount>;

struct IndexOutput {
  void* data = nullptr;
  bool wide = false;  // int64, not int32
  int32_t base = 0;

  SORUS_INLINE void store(int64_t at, int64_t index) const {
    if (wide) {
      static_cast<int64_t*>(data)[at] = index + base;
    } else {
      static_cast<uint32_t*>(data)[at] = static_cast<uint32_t>(index + base);
    }
  }
};

inline IndexOutput index_output(const Tensor& indices) {
  if (!indices) return {};
  return {indices.data(), indices.indices().wide, indices.indices().base};
}

// Memory for a sort's keys and positions between two steps.
struct Buffers {
  void* keys = nullptr;
  Position* positions = nullptr;
};

struct RowSort {
  // One contiguous row, with no outputs yet.
  RowSort(const void* elements, DLDataType type, int64_t length)
      : input(elements), dtype(type), key_bits(type.bits), along{length, {1, 1, 1, 1}} {}

  const void* input;
  DLDataType dtype;
  Ordering ordering;
  // Unsigned elements that are known to fit in fewer bits than their type has sort faster if this says so.
  int key_bits;

  // Either may be null, and must then have the other's strides. `values` may be `input`.
  void* values = nullptr;
  IndexOutput indices;

  // Memory that the GPU may use in place of scratch. It is neither an output nor, unless the keys have an odd
  // number of bytes, the input.
  Buffers spare;

  RowLayout::Axis along;  // at most kLongestRow long
  RowLayout rows;         // best with the shortest strides innermost

  int64_t length() const { return along.extent; }
  int64_t row_count() const;
  int64_t count() const { return row_count() * length(); }

  // The memory of those outputs that have no gaps, which a sort may use until it writes them.
  Buffers borrow_outputs() const;
};

namespace cpu {
void sort(const Context& context, const RowSort& problem);

// Sorts unsigned keys of 32 or 64 bits and their positions in place, with as much room again and no scratch.
void sort_keys(const Context& context, int key_width, Buffers entries, Buffers room, int64_t count);
}  // namespace cpu

namespace gpu {
// Never waits for the stream.
void sort(const Context& context, const RowSort& problem);
}  // namespace gpu

// The buffers that are offered, and scratch for those that are not. A size of 0 leaves a buffer null.
class CompletedBuffers : public Buffers {
 public:
  CompletedBuffers(const Context& context, Buffers offered, int64_t key_bytes, int64_t position_count);

 private:
  Scratch<char> scratch_;
};

}  // namespace sorus::primitives
