// The first pass of a merge: a block for each tile.
#include <cub/block/block_scan.cuh>

#include "keys.cuh"

namespace sorus::sparse {
namespace gpu {
namespace {

constexpr int kSteps = Plan::kTile / kThreads;  // of each thread
// With more tiles than this, a kernel of its own finds their ends with less traffic than their blocks would.
constexpr int64_t kMostTilesThatSearch = 512;
constexpr int kLanesInSearch = 4;

using Scan = cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

// Lists the picks whose bits are set in `kept`, in the order of the threads. `staged` may still be in use.
__device__ void publish(const Plan& plan, const Pick (&picks)[kSteps], uint32_t kept, Pick* staged) {
  __shared__ Scan::TempStorage storage;
  int place = 0;
  int count = 0;
  Scan(storage).ExclusiveSum(__popc(kept), place, count);
  __syncthreads();
  if (threadIdx.x == 0) plan.tally.record(blockIdx.x, count);
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    if (kept >> i & 1) staged[place++] = picks[i];
  }
  __syncthreads();
  Pick* const listed = plan.picks + int64_t{blockIdx.x} * Plan::kTile;
  for (int i = threadIdx.x; i < count; i += kThreads) listed[i] = staged[i];
}

__global__ void __launch_bounds__(kThreads) cut_merge(const __grid_constant__ Merge merge, const Plan plan) {
  join_chain();
  const int64_t tile = cuda::first_item() / kLanesInSearch;
  if (tile > plan.tally.tiles) return;
  const int64_t from_a = merge.a_before<kLanesInSearch>(tile);
  if (threadIdx.x % kLanesInSearch == 0) plan.a_before[tile] = from_a;
}

// Fills keys[-1] to keys[count - 1] as TileKeys has them. A bad index gives 0.
__device__ void load_keys(const Coo& coo, int64_t first, int count, uint64_t* keys) {
  constexpr int kItems = kSteps / 2 + 1;  // one round, if the operands have about equal shares
  for (int start = static_cast<int>(threadIdx.x) - 1; start < count; start += kItems * kThreads) {
    const auto read = read_keys<kItems>(coo, first + start, kThreads, first + count);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (start + i * kThreads < count) keys[start + i * kThreads] = read.at[i] + 1;
    }
  }
}

__device__ bool finds_fall(const uint64_t* keys, int count) {
  bool falls = false;
  for (int i = threadIdx.x; i < count; i += kThreads) falls |= keys[i] <= keys[i - 1];
  return falls;
}

__global__ void __launch_bounds__(kThreads, 6)
    plan_tiles(const __grid_constant__ Merge merge, const __grid_constant__ Faults faults, const Plan plan) {
  __shared__ uint64_t memory[Plan::kTile + 5];
  __shared__ int64_t a_before[2];
  join_chain();
  const int64_t tile = blockIdx.x;
  if (const int end = threadIdx.x / cuda::kWarp; end < 2) {
    const bool searches = plan.tally.tiles <= kMostTilesThatSearch;
    const int64_t from_a = searches ? merge.a_before<cuda::kWarp>(tile + end) : plan.a_before[tile + end];
    if (threadIdx.x % cuda::kWarp == 0) a_before[end] = from_a;
    if (searches && threadIdx.x == 0) plan.a_before[tile] = from_a;
  }
  __syncthreads();
  const Stretch of_a{a_before[0], a_before[1] - a_before[0]};
  const Stretch of_b = merge.stretch_of_b(tile, of_a);

  bool is_sound = of_a.count >= 0 && of_b.count >= 0;
  const int a_count = static_cast<int>(of_a.count);
  const int b_count = static_cast<int>(of_b.count);
  uint64_t* const a = memory + 1;
  uint64_t* const b = a + a_count + 2;
  if (is_sound) {
    const int b_read = b_count + (of_b.first + b_count < merge.b.entries() ? 1 : 0);
    load_keys(merge.a, of_a.first, a_count, a);
    load_keys(merge.b, of_b.first, b_read, b);
    if (threadIdx.x == 0) a[a_count] = b[b_read] = kNoCell;
    __syncthreads();
    is_sound = !__syncthreads_or(finds_fall(a, a_count) | finds_fall(b, b_count));
  }
  if (!is_sound) {
    of_a.find_fault(merge.a, faults, threadIdx.x, kThreads);
    of_b.find_fault(merge.b, faults, threadIdx.x, kThreads);
    if (threadIdx.x == 0) plan.tally.record(tile, 0);
    return;
  }

  const int first = smaller<int>(threadIdx.x * kSteps, a_count + b_count);
  const int steps = a_count + b_count - first;
  int i = TileKeys{a, b, a_count, b_count}.a_among_first(first);
  int j = first - i;
  uint64_t last_a = a[i - 1];
  uint64_t next_a = a[i];
  uint64_t next_b = b[j];
  Pick picks[kSteps];
  uint32_t kept = 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    if (step >= steps) break;
    const MergeStep next(merge.unites, i, j, last_a, next_a, next_b);
    picks[step] = next.pick;
    kept |= uint32_t{next.is_kept} << step;
    i += next.takes_a;
    j += !next.takes_a;
    const uint64_t following = *(next.takes_a ? a + i : b + j);
    last_a = next.takes_a ? next_a : last_a;
    (next.takes_a ? next_a : next_b) = following;
  }
  publish(plan, picks, kept, reinterpret_cast<Pick*>(memory));
}

__global__ void __launch_bounds__(kThreads)
    select_tiles(const __grid_constant__ Coo coo, const uint8_t* marks, const Plan plan) {
  __shared__ Pick staged[Plan::kTile];
  join_chain();
  const int64_t first = int64_t{blockIdx.x} * Plan::kTile;
  const int64_t entries = coo.entries();
  if (threadIdx.x == 0) plan.a_before[blockIdx.x] = first;
  Pick picks[kSteps];
  uint32_t kept = 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int i = threadIdx.x * kSteps + step;
    picks[step] = {static_cast<int16_t>(i), -1};
    kept |= uint32_t{first + i < entries && (!marks || marks[first + i] != 0)} << step;
  }
  publish(plan, picks, kept, staged);
}

}  // namespace
}  // namespace gpu

template <>
void Steps<Gpu>::plan_merge(const Context& context, const Merge& merge, const Faults& faults,
                            const Plan& plan) {
  const int64_t tiles = plan.tally.tiles;
  if (tiles > gpu::kMostTilesThatSearch) {
    gpu::launch_in_chain(context, gpu::cut_merge,
                         {divide_up((tiles + 1) * gpu::kLanesInSearch, gpu::kThreads), gpu::kThreads}, merge,
                         plan);
  }
  gpu::launch_in_chain(context, gpu::plan_tiles, {tiles, gpu::kThreads}, merge, faults, plan);
}

template <>
void Steps<Gpu>::plan_selection(const Context& context, const Coo& coo, const uint8_t* marks,
                                const Plan& plan) {
  gpu::launch_in_chain(context, gpu::select_tiles, {plan.tally.tiles, gpu::kThreads}, coo, marks, plan);
}

}  // namespace sorus::sparse
