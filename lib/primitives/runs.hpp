// Grouping items by an unsigned key: a stable sort, and then the runs of equal keys.
#pragma once

#include <bit>

#include "primitives/row_sort.hpp"
#include "primitives/tally.hpp"

namespace sorus::primitives {

struct KeyArray {
  void* data;
  bool wide;  // uint64, not uint32

  SORUS_INLINE uint64_t operator[](int64_t at) const {
    return wide ? static_cast<const uint64_t*>(data)[at] : static_cast<const uint32_t*>(data)[at];
  }

  SORUS_INLINE void store(int64_t at, uint64_t key) const {
    if (wide) {
      static_cast<uint64_t*>(data)[at] = key;
    } else {
      static_cast<uint32_t*>(data)[at] = static_cast<uint32_t>(key);
    }
  }
};

// Which of 32 items are heads, the first of their runs, and how many heads their tile has before them.
struct alignas(8) Heads {
  uint32_t bits;
  uint32_t before;
};

// An item is a place in the sorted order.
struct Runs {
  static constexpr int kTile = 2048;

  int64_t items;
  KeyArray keys;
  Position* positions;  // where each item's key was before the sort
  Heads* heads;
  Tally tally;  // of heads, so its total is the number of runs

  SORUS_INLINE bool is_head(int64_t item) const { return (heads[item >> 5].bits >> (item & 31) & 1) != 0; }

  // The number of the run that starts at `item`, or else of the next one.
  SORUS_INLINE int64_t heads_before(int64_t item) const {
    const Heads near = heads[item >> 5];
    const uint32_t lower = near.bits & ((1U << (item & 31)) - 1);
#ifdef __CUDA_ARCH__
    const int count = __popc(lower);
#else
    const int count = std::popcount(lower);
#endif
    return tally.before(item / kTile) + near.before + count;
  }
};

// Owns the memory: two keys and two positions for each item. Fill keys(), and then call find_runs.
class Grouping {
 public:
  // `count` is at most kLongestRow.
  Grouping(const Context& context, int64_t count, uint64_t largest_key);

  KeyArray keys() const { return runs_.keys; }

  const Runs& find_runs(Cpu);
  // Never waits. Given Context::notes, the host can read the tally's settled_total.
  const Runs& find_runs(Gpu, int64_t* notes = nullptr);

 private:
  const Context& context_;
  int key_bits_;
  Arena arena_;
  Runs runs_;
  Buffers room_;
};

}  // namespace sorus::primitives
