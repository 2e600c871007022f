// Whether a call suits tiles, and how it is divided into them.
#pragma once

#include "hinge/cuda/tile.cuh"
#include "hinge/cuda/tuning.hpp"

namespace sorus::hinge::gpu {

// The shared memory that a tiled kernel needs, in reals.
struct TileNeeds {
  int tiles;         // of [channel][sample]
  bool staged;       // whether it transposes through kStagedTrees rows
  int64_t per_warp;  // for each run of the tile
  int threads;
  int64_t outputs = 0;  // of a linear layer: each has a row of samples and a coefficient for each staged tree
};

struct TilePlan {
  int runs = 0;  // of 32 samples in a tile; 0 if tiles do not suit
  TileGrid tiles{};
  cuda::Grid grid{};
};

template <class Real>
TilePlan plan_tiles(const Sizes& sizes, const SorusDeviceInfo& device, TileNeeds needs) {
  TilePlan plan;
  if (sizes.walks() < kTuning.walks_for_tiles || sizes.samples < kWarp || !repays_packing(sizes) ||
      sizes.channels / kTuning.tile_channels_per_step > sizes.trees * sizes.depth) {
    return plan;
  }

  constexpr int kMostThreads = 1024;  // of a block, and by their registers of a multiprocessor
  const auto shared_bytes = [&](int runs, int threads) {
    return int64_t{sizeof(Real)} *
           (needs.tiles * sizes.channels * runs * kWarp + needs.per_warp * runs * threads / kWarp +
            needs.outputs * runs * kWarp +
            (needs.staged ? kStagedTrees * (staged_pitch(runs * kWarp) + needs.outputs) : 0));
  };
  int threads = needs.threads;
  int runs = sizeof(Real) == sizeof(float) ? 4 : 1;
  while (runs > 1 &&
         (shared_bytes(runs, threads) > device.shared_memory_bytes ||
          sizes.walks() < int64_t{runs} * kWarp * kTuning.tile_warps_per_processor * device.processors ||
          sizes.samples < runs * kWarp)) {
    runs /= 2;
  }
  if (2 * shared_bytes(runs, threads) > device.shared_memory_bytes &&
      shared_bytes(runs, kMostThreads) <= device.shared_memory_bytes) {
    threads = kMostThreads;  // the block has the multiprocessor to itself
  }
  if (shared_bytes(runs, threads) > device.shared_memory_bytes) return plan;

  const int64_t tiles = divide_up(sizes.samples, runs * kWarp);
  const int64_t resident =
      smaller<int64_t>(device.shared_memory_bytes / shared_bytes(runs, threads), kMostThreads / threads);
  const int64_t step = needs.staged ? kStagedTrees : threads / kWarp;
  const int64_t groups = larger<int64_t>(resident * device.processors / tiles, 1);
  const int64_t trees_per_group = smaller<int64_t>(round_up(divide_up(sizes.trees, groups), step), 1 << 20);
  plan.runs = runs;
  plan.tiles = {divide_up(sizes.trees, trees_per_group), trees_per_group};
  plan.grid = {tiles * plan.tiles.groups, threads, shared_bytes(runs, threads)};
  return plan;
}

// Calls visit(runs) with a plan's runs as a constant.
template <class Real, class Visit>
void dispatch_runs(const TilePlan& plan, const Visit& visit) {
  if constexpr (sizeof(Real) == sizeof(float)) {
    if (plan.runs == 4) return visit(std::integral_constant<int, 4>{});
    if (plan.runs == 2) return visit(std::integral_constant<int, 2>{});
  }
  visit(std::integral_constant<int, 1>{});
}

}  // namespace sorus::hinge::gpu
