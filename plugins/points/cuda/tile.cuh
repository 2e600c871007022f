// Moving a block's tile of a table, whichever of its axes is the innermost.
#pragma once

#include "../table.hpp"
#include "sorus/cuda.cuh"
#include "tuning.hpp"

namespace sorus::points::gpu {

using cuda::join_chain;
using cuda::launch_in_chain;

// In shared memory, as [channel][row]. With this pitch neither order of visit_tile has a bank conflict.
inline constexpr int kTilePitch = kTileSide + 4;
template <class T>
using Tile = T[kTileSide][kTilePitch];

inline constexpr int kTileItems = kTileSide * kTileSide / kTileThreads;

struct Corner {
  uint32_t row;
  uint32_t channel;
};

inline int64_t tiles_of(uint32_t rows, uint32_t channels) {
  return divide_up(rows, kTileSide) * divide_up(channels, kTileSide);
}

// For a grid of tiles_of() blocks.
__device__ inline Corner corner_of_block(uint32_t channels) {
  const uint32_t across = (channels + kTileSide - 1) / kTileSide;
  return {blockIdx.x / across * kTileSide, blockIdx.x % across * kTileSide};
}

// Calls visit(item, row, channel, offset, is_inside) on this thread's kTileItems of a tile, whose rows and
// channels count from its corner. A warp's elements fill whole sectors.
template <class Visit>
__device__ __forceinline__ void visit_tile(const Table& table, Corner corner, const Visit& visit) {
  constexpr int kAcross = 8;
  constexpr int kDown = kTileThreads / kAcross;
  const bool by_channel = table.has_closer_channels();
  const int first_row = by_channel ? threadIdx.x / kAcross : threadIdx.x % kDown;
  const int first_channel = by_channel ? threadIdx.x % kAcross : threadIdx.x / kDown;
#pragma unroll
  for (int i = 0; i < kTileSide / kDown; ++i) {
    const int row = first_row + i * kDown;
    const bool has_row = corner.row + row < table.rows();
    int64_t at = table.row_offset(corner.row + row) + (corner.channel + first_channel) * table.channel_stride;
#pragma unroll
    for (int j = 0; j < kTileSide / kAcross; ++j, at += kAcross * table.channel_stride) {
      const int channel = first_channel + j * kAcross;
      visit(i * kTileSide / kAcross + j, row, channel, at,
            has_row && corner.channel + channel < table.channels);
    }
  }
}

struct EveryRow {
  __device__ bool operator()(uint32_t /*row*/) const { return true; }
};

// What lies outside the table, or in a row that is not wanted, becomes zero. All the loads are under way
// before the first is used.
template <class Held, class Stored, class IsWanted = EveryRow>
__device__ __forceinline__ void load_tile(const Table& table, const Stored* data, Corner corner,
                                          Tile<Held>& tile, IsWanted is_wanted = {}) {
  Stored loaded[kTileItems];
  visit_tile(table, corner, [&](int item, int row, int, int64_t at, bool is_inside) {
    loaded[item] = is_inside & is_wanted(corner.row + row) ? data[at] : Stored{};
  });
  visit_tile(table, corner,
             [&](int item, int row, int channel, int64_t, bool) { tile[channel][row] = Held(loaded[item]); });
}

template <class Held, class Stored>
__device__ __forceinline__ void store_tile(const Table& table, Stored* data, Corner corner,
                                           const Tile<Held>& tile) {
  visit_tile(table, corner, [&](int, int row, int channel, int64_t at, bool is_inside) {
    if (is_inside) store(data + at, tile[channel][row]);
  });
}

template <class T>
struct alignas(sizeof(T) < 4 ? 8 : 16) Quad {
  T of[kQuad];
};

// Four channels of a point-major row that has `left` more from here on.
template <bool kHasQuads, class Stored>
__device__ __forceinline__ Quad<Stored> load_quad(const Stored* first, int left) {
  Quad<Stored> quad;
  if constexpr (kHasQuads) {
    // Past the L1 cache, which has better things to hold.
    using Word = std::conditional_t<sizeof(Stored) == 2, uint2, uint4>;
    Word words[sizeof quad / sizeof(Word)];
#pragma unroll
    for (int i = 0; i < sizeof quad / sizeof(Word); ++i)
      words[i] = __ldcg(reinterpret_cast<const Word*>(first) + i);
    memcpy(&quad, words, sizeof quad);
  } else {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) quad.of[i] = i < left ? first[i] : Stored{};
  }
  return quad;
}

// Calls visit(typed data, std::bool_constant<has_quads>).
template <class Real, class Visit>
__device__ __forceinline__ void with_rows(const Table& table, bool has_quads, const Visit& visit) {
  table.reals<Real>().with_type(
      [&](const auto* data) { has_quads ? visit(data, std::true_type{}) : visit(data, std::false_type{}); });
}

template <class T>
__device__ T* shared_memory() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<T*>(shared_words);
}

}  // namespace sorus::points::gpu
