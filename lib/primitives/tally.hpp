// How many results each tile of some work has, and so where each tile's results go.
#pragma once

#include "primitives/device.hpp"

namespace sorus::primitives {

// A few tiles are not worth a kernel that adds up their counts: each reader does that for itself.
struct Tally {
  int64_t* counts;  // room for tiles + 1
  int64_t tiles;
  int64_t* notes = nullptr;  // Context::notes, if the host of a GPU is to read the total

  SORUS_INLINE bool has_few_tiles() const { return tiles <= SORUS_NOTES; }

  SORUS_INLINE void record(int64_t tile, int64_t count) const {
    counts[tile] = count;
    if (notes && has_few_tiles()) notes[tile] = count;
  }

  // The rest need add_up, once every tile is recorded.
  SORUS_INLINE int64_t before(int64_t tile) const {
    if (!has_few_tiles()) return counts[tile];
    int64_t sum = 0;
    for (int earlier = 0; earlier < static_cast<int>(tile); ++earlier) sum += counts[earlier];
    return sum;
  }
  SORUS_INLINE int64_t in(int64_t tile) const {
    return has_few_tiles() ? counts[tile] : counts[tile + 1] - counts[tile];
  }
  SORUS_INLINE int64_t total() const { return before(tiles); }

  // The total for the host, on either device, after Context::settle.
  int64_t settled_total() const {
    if (!notes) return total();
    return has_few_tiles() ? Tally{notes, tiles}.total() : notes[0];
  }
};

inline void add_up(Cpu, const Context& /*context*/, const Tally& tally) {
  if (tally.has_few_tiles()) return;
  int64_t sum = 0;
  for (int64_t tile = 0; tile < tally.tiles; ++tile) {
    const int64_t count = tally.counts[tile];
    tally.counts[tile] = sum;
    sum += count;
  }
  tally.counts[tally.tiles] = sum;
}

void add_up(Gpu, const Context& context, const Tally& tally);

}  // namespace sorus::primitives
