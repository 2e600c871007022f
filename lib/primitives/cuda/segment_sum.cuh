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

inline constexpr int kWarps = kThreads / cuda::kWarp;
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

// The run that goes on past the end of a tile.
template <int kCount, class Rows>
struct Trail {
  using Part = Sums<typename Rows::Element, kCount>;

  const SegmentSum<Rows>& job;
  int64_t tile;
  int64_t column = job.grid.column(blockIdx.x);
  int64_t item = (tile + 1) * job.carries.tile_items;

  __device__ bool reaches(int64_t later) const {
    return later < job.carries.tiles && job.runs.keys[later * job.carries.tile_items] == job.runs.keys[item];
  }
  __device__ Part own() const { return load_carry<kCount>(job.carries.trail(tile, job.rows.width) + column); }
  __device__ Part with_leads(Part sums, int64_t first, int64_t end, int step) const {
#pragma unroll 4
    for (int64_t next = first; next < end; next += step) {
      sums = sums + load_carry<kCount>(job.carries.lead(next, job.rows.width) + column);
    }
    return sums;
  }
  __device__ void write(const Part& sums) const {
    job.rows.write(job.runs.heads_before(item) - 1, item, column, sums);
  }
};

// The block's groups share the leads of the tiles that the run reaches.
template <int kCount, class Rows>
__device__ void join_long_run(const Trail<kCount, Rows>& trail) {
  using Element = typename Rows::Element;
  __shared__ Sums<Element, kCount> shares[kThreads];
  const RowGrid& grid = trail.job.grid;
  // All the threads look for the run's end, first nearby and then ever further.
  int64_t end = trail.tile + 1;
  for (int64_t step = 1; step > 0;) {
    const int passed = __syncthreads_count(trail.reaches(end + (threadIdx.x + 1) * step - 1));
    end += passed * step;
    step = passed == kThreads ? step * kThreads : step / kThreads;
  }
  const bool in_row = trail.column < trail.job.rows.width;
  if (in_row) {
    shares[threadIdx.x] =
        trail.with_leads(empty_sums<Element, kCount>(), trail.tile + 1 + grid.group(), end, grid.groups());
  }
  __syncthreads();
  if (!in_row || grid.group() > 0) return;
  auto sums = trail.own();
  for (int thread = threadIdx.x; thread < kThreads; thread += grid.lanes()) sums = sums + shares[thread];
  trail.write(sums);
}

// A warp for each tile but the last. Of a block's runs, one at most reaches more tiles than it has warps.
template <int kCount, class Rows>
__global__ void __launch_bounds__(kThreads) join_tiles(const __grid_constant__ SegmentSum<Rows> job) {
  __shared__ int64_t tile_of_long_run;
  join_chain();
  const int lane = threadIdx.x % cuda::kWarp;
  const Trail<kCount, Rows> trail{job, job.grid.band(blockIdx.x) * kWarps + threadIdx.x / cuda::kWarp};
  const bool exists = trail.tile < job.carries.tiles - 1 && job.carries.has_trail(job.runs, trail.tile);
  const int reach =
      __popc(__ballot_sync(cuda::kAllLanes, lane <= kWarps && trail.reaches(trail.tile + 1 + lane)));
  const bool is_long = exists && reach > kWarps;
  if (is_long && lane == 0) tile_of_long_run = trail.tile;
  if (exists && !is_long && lane < job.grid.lanes() && trail.column < job.rows.width) {
    trail.write(trail.with_leads(trail.own(), trail.tile + 1, trail.tile + 1 + reach, 1));
  }
  if (__syncthreads_or(is_long)) join_long_run(Trail<kCount, Rows>{job, tile_of_long_run});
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
  gpu::launch_in_chain(context, gpu::join_tiles<kCount, Rows>,
                       {divide_up(tiles - 1, gpu::kWarps) * grid.chunks(), gpu::kThreads}, job);
}

}  // namespace sorus::primitives
