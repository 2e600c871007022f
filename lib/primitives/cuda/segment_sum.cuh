// The GPU's kernels for primitives/segment_sum.hpp. Each group of threads adds up a stretch of a tile's
// items, and finishes the last run that it starts with what the next groups hold of it.
#pragma once

#include "primitives/cuda/loops.cuh"
#include "primitives/segment_sum.hpp"

namespace sorus::primitives {
namespace gpu {

template <class Rows>
struct SegmentSum {
  Runs runs;
  Rows rows;
  RowGrid grid;
  int stretch;  // items: a multiple of kRowsInFlight that divides 32
  Carries<Wide<typename Rows::Element>> carries;
};

inline constexpr int kRowsInFlight = 4;
// Long stretches leave less to carry between tiles, and short ones make more threads.
inline constexpr int kShortStretch = 8;
inline constexpr int kLongStretch = 16;
inline constexpr int64_t kElementsForLongStretches = 1 << 23;

// Carries are aligned to their elements alone.
template <class Number, int kCount>
__device__ void store_carry(const Vector<Number, kCount>& sums, Number* carry) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) carry[i] = sums.at[i];
}

template <int kCount, class Number>
__device__ Vector<Number, kCount> load_carry(const Number* carry) {
  return Vector<Number, kCount>::of([&](int i) { return carry[i]; });
}

template <int kCount, class Rows>
__global__ void __launch_bounds__(kThreads, 4) sum_tiles(const __grid_constant__ SegmentSum<Rows> job) {
  using Element = typename Rows::Element;
  using Positions = Vector<Position, kRowsInFlight>;
  __shared__ Sums<Element, kCount> leads[kThreads];  // of the items before a stretch's first head
  __shared__ bool ends_run[kThreads];
  join_chain();
  const Runs& runs = job.runs;
  const Rows& rows = job.rows;
  const int64_t tile = job.grid.band(blockIdx.x);
  const int64_t column = job.grid.column(blockIdx.x);
  const int64_t first = tile * job.carries.tile_items + job.grid.group() * job.stretch;
  const int count =
      column < rows.width
          ? static_cast<int>(smaller<int64_t>(larger<int64_t>(runs.items - first, 0), job.stretch))
          : 0;

  auto sums = empty_sums<Element, kCount>();
  bool owns_run = false;
  int64_t run = 0;
  if (count > 0) {
    Positions positions = Positions::load(runs.positions + first);
    uint32_t heads = runs.heads[first >> 5].bits >> (first & 31);
    run = runs.heads_before(first) - 1;
    for (int done = 0; done < count; done += kRowsInFlight, heads >>= kRowsInFlight) {
      Vector<Element, kCount> terms[kRowsInFlight];
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        if (done + i < count) terms[i] = rows.template read<kCount>(positions.at[i], column);
      }
      if (done + kRowsInFlight < count)
        positions = Positions::load(runs.positions + first + done + kRowsInFlight);
      if constexpr (requires { rows.expect_write(first, column); }) {
#pragma unroll
        for (int i = 0; i < kRowsInFlight; ++i) {
          if (heads >> i & 1) rows.expect_write(first + done + i, column);
        }
      }
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        if (heads >> i & 1) {
          if (owns_run) {
            rows.write(run, first + done + i - 1, column, sums);
          } else {
            leads[threadIdx.x] = sums;
          }
          owns_run = true;
          ++run;
          sums = empty_sums<Element, kCount>();
        }
        if (done + i < count) sums = sums + widen(terms[i]);
      }
    }
  }
  if (!owns_run) leads[threadIdx.x] = sums;
  ends_run[threadIdx.x] = owns_run || count < job.stretch;
  __syncthreads();
  if (count == 0) return;

  // Adds the leads of the stretches from this one on, as far as the run goes, and tells whether it ends
  // there.
  const auto follow = [&](int thread, Sums<Element, kCount>& total) {
    for (; thread < kThreads; thread += job.grid.lanes()) {
      total = total + leads[thread];
      if (ends_run[thread]) return true;
    }
    return false;
  };
  if (owns_run) {
    const int64_t next = (tile + 1) * job.carries.tile_items;
    if (follow(threadIdx.x + job.grid.lanes(), sums) || next >= runs.items || runs.is_head(next)) {
      rows.write(run, first + count - 1, column, sums);
    } else {
      store_carry(sums, job.carries.trail(tile, rows.width) + column);
    }
  }
  if (job.grid.group() == 0 && tile > 0) {
    auto lead = empty_sums<Element, kCount>();
    follow(threadIdx.x, lead);
    store_carry(lead, job.carries.lead(tile, rows.width) + column);
  }
}

// A block for each tile but the last. Its groups share the leads of the tiles that the tile's trail runs
// into.
template <int kCount, class Rows>
__global__ void __launch_bounds__(kThreads) join_tiles(const __grid_constant__ SegmentSum<Rows> job) {
  using Element = typename Rows::Element;
  __shared__ Sums<Element, kCount> shares[kThreads];
  join_chain();
  const Runs& runs = job.runs;
  const auto& carries = job.carries;
  const int64_t tile = job.grid.band(blockIdx.x);
  if (!carries.has_trail(runs, tile)) return;
  const int64_t item = (tile + 1) * carries.tile_items;
  const uint64_t key = runs.keys[item];
  const auto continues = [&](int64_t next) {
    return next < carries.tiles && runs.keys[next * carries.tile_items] == key;
  };
  // All the threads look for the run's end, first nearby and then ever further.
  int64_t end = tile + 1;
  for (int64_t step = 1; step > 0;) {
    const int passed = __syncthreads_count(continues(end + (threadIdx.x + 1) * step - 1));
    end += passed * step;
    step = passed == kThreads ? step * kThreads : step / kThreads;
  }

  const int64_t width = job.rows.width;
  const int64_t column = job.grid.column(blockIdx.x);
  const int groups = static_cast<int>(smaller<int64_t>(end - tile - 1, job.grid.groups()));
  const bool works = column < width && job.grid.group() < groups;
  auto sums = empty_sums<Element, kCount>();
  if (works) {
    if (job.grid.group() == 0) sums = load_carry<kCount>(carries.trail(tile, width) + column);
#pragma unroll 4
    for (int64_t next = tile + 1 + job.grid.group(); next < end; next += groups) {
      sums = sums + load_carry<kCount>(carries.lead(next, width) + column);
    }
    shares[threadIdx.x] = sums;
  }
  __syncthreads();
  if (!works || job.grid.group() > 0) return;
  for (int group = 1; group < groups; ++group) sums = sums + shares[threadIdx.x + group * job.grid.lanes()];
  job.rows.write(runs.heads_before(item) - 1, item, column, sums);
}

}  // namespace gpu

// Reads and writes kCount columns at once, which must divide the width. Never waits.
template <int kCount, class Rows>
void segment_sum(Gpu, const Context& context, const Runs& runs, const Rows& rows) {
  using Number = Wide<typename Rows::Element>;
  if (runs.items == 0 || rows.width == 0) return;
  const gpu::RowGrid grid(rows.width, kCount, cuda::kWarp);
  const bool is_large = grid.lanes() > 2 && runs.items * rows.width >= gpu::kElementsForLongStretches;
  const int stretch = is_large ? gpu::kLongStretch : gpu::kShortStretch;
  gpu::SegmentSum<Rows> job{runs, rows, grid, stretch, {runs, int64_t{stretch} * grid.groups()}};
  const Scratch<Number> carried(context, job.carries.count(rows.width));
  job.carries.place(carried.data(), rows.width);
  const int64_t tiles = job.carries.tiles;
  gpu::launch_in_chain(context, gpu::sum_tiles<kCount, Rows>, {tiles * grid.chunks(), gpu::kThreads}, job);
  gpu::launch_in_chain(context, gpu::join_tiles<kCount, Rows>, {(tiles - 1) * grid.chunks(), gpu::kThreads},
                       job);
}

}  // namespace sorus::primitives
