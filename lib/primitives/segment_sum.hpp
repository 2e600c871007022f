// Summing the rows of each run, in an order that depends on the device and the sizes alone. The work is cut
// into tiles of items, whatever the runs; a second step joins the pieces of the runs that cross tiles.
//
// cpu/segment_sum.hpp and cuda/segment_sum.cuh take the rows through a functor, which may compute them:
//
//   struct Rows {
//     using Element = ...;  // summed as Wide<Element>
//     int64_t width;
//     // Columns [column, column + kCount) of the row whose key was at `position` before the sort.
//     template <int kCount> Vector<Element, kCount> read(Position position, int64_t column) const;
//     // Called once for each run and column. `item` is one of the run's, for its key.
//     template <int kCount> void write(int64_t run, int64_t item, int64_t column, Sums<Element, kCount>)
//     const;
//     // Optional hints that a read, or the write for this item's run, will soon come.
//     void expect_read(Position position) const;
//     void expect_write(int64_t item, int64_t column) const;
//   };
#pragma once

#include "primitives/numbers.hpp"
#include "primitives/runs.hpp"

namespace sorus::primitives {

// For each tile and column: the sum of the items before its first head, and of an unfinished run that it
// starts.
template <class Number>
struct Carries {
  int64_t tile_items;
  int64_t tiles;
  Number* leads = nullptr;
  Number* trails = nullptr;

  Carries(const Runs& runs, int64_t items) : tile_items(items), tiles(divide_up(runs.items, items)) {}

  int64_t count(int64_t width) const { return 2 * (tiles - 1) * width; }
  void place(Number* memory, int64_t width) {
    trails = memory;
    leads = memory + (tiles - 1) * width;
  }

  // The first tile has no lead, and the last no trail.
  SORUS_INLINE Number* lead(int64_t tile, int64_t width) const { return leads + (tile - 1) * width; }
  SORUS_INLINE Number* trail(int64_t tile, int64_t width) const { return trails + tile * width; }

  // `tile` is not the last.
  SORUS_INLINE bool has_trail(const Runs& runs, int64_t tile) const {
    const int64_t next = (tile + 1) * tile_items;
    const uint64_t key = runs.keys[next];
    return runs.keys[next - 1] == key && (tile == 0 || runs.keys[next - tile_items - 1] != key);
  }
};

}  // namespace sorus::primitives
