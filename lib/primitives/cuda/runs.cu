// The GPU's side of runs.hpp and tally.hpp.
#include <cub/block/block_scan.cuh>
#include <utility>

#include "primitives/cuda/loops.cuh"
#include "primitives/cuda/methods.hpp"
#include "primitives/merge_path.hpp"
#include "primitives/runs.hpp"

namespace sorus::primitives {
namespace gpu {
namespace {

using cuda::kWarp;

constexpr int kAddingThreads = 1024;
constexpr int kRankingWarps = 16;
// Up to this many keys, ranking them in two kernels beats the radix sort's passes.
constexpr int kMostRankedKeys = 32768;

__global__ void __launch_bounds__(kAddingThreads) add_up_counts(const Tally tally) {
  constexpr int kItems = 5;
  using Scan = cub::BlockScan<int64_t, kAddingThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  join_chain();
  int64_t total = 0;
  for (int64_t start = 0; start < tally.tiles; start += kItems * kAddingThreads) {
    const int64_t first = start + threadIdx.x * kItems;
    int64_t counts[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) counts[i] = first + i < tally.tiles ? tally.counts[first + i] : 0;
    int64_t sum = 0;
    Scan(storage).ExclusiveSum(counts, counts, sum);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (first + i < tally.tiles) tally.counts[first + i] = total + counts[i];
    }
    total += sum;
    __syncthreads();
  }
  if (threadIdx.x != 0) return;
  tally.counts[tally.tiles] = total;
  if (tally.notes) tally.notes[0] = total;
}

// A few keys take two kernels, however many bits they have. This one places each by counting, in its block.
template <class Key>
__global__ void __launch_bounds__(kThreads) sort_pieces(const Key* keys, int count, Buffers sorted) {
  __shared__ Key piece[kThreads];
  join_chain();
  const int first = blockIdx.x * kThreads;
  const int own = threadIdx.x;
  const bool exists = first + own < count;
  const Key key = piece[own] = exists ? keys[first + own] : static_cast<Key>(-1);
  __syncthreads();
  int place = first;
#pragma unroll 16
  for (int other = 0; other < kThreads; ++other)
    place += other < own ? piece[other] <= key : piece[other] < key;
  if (!exists) return;
  static_cast<Key*>(sorted.keys)[place] = key;
  sorted.positions[place] = first + own;
}

// A block places 32 neighbours among all the keys: its warps search the sorted pieces.
template <class Key>
__global__ void __launch_bounds__(kRankingWarps* kWarp)
    merge_pieces(Buffers pieces, int count, Buffers sorted) {
  __shared__ int places[kRankingWarps][kWarp];
  join_chain();
  const auto* const keys = static_cast<const Key*>(pieces.keys);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int own = smaller<int>(blockIdx.x * kWarp + lane, count - 1);
  const Key key = keys[own];
  const Position position = pieces.positions[own];
  int place = 0;
  for (int first = warp * kThreads; first < count; first += kRankingWarps * kThreads) {
    const auto precedes = [&](int other) { return other < own ? keys[other] <= key : keys[other] < key; };
    place += partition_point(first, smaller(first + kThreads, count), precedes) - first;
  }
  places[warp][lane] = place;
  __syncthreads();
  if (warp > 0 || blockIdx.x * kWarp + lane >= count) return;
  for (int other = 1; other < kRankingWarps; ++other) place += places[other][lane];
  static_cast<Key*>(sorted.keys)[place] = key;
  sorted.positions[place] = position;
}

template <class Key>
__global__ void __launch_bounds__(kThreads) mark_heads(const Runs runs) {
  constexpr int kWords = Runs::kTile / kThreads;  // of each warp
  __shared__ int of_warp[kThreads / kWarp];
  join_chain();
  const auto* const keys = static_cast<const Key*>(runs.keys.data);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int64_t first = int64_t{blockIdx.x} * Runs::kTile + warp * kWords * kWarp;
  bool is_head[kWords];
#pragma unroll
  for (int word = 0; word < kWords; ++word) {
    const int64_t item = first + word * kWarp + lane;
    const int64_t at = smaller(item, runs.items - 1);
    is_head[word] = (item == 0) | ((item == at) & (keys[at] != keys[larger<int64_t>(at - 1, 0)]));
    if (item > at && item < round_up(runs.items, 4)) runs.positions[item] = 0;  // they are loaded in fours
  }
  Heads own{};
  uint32_t count = 0;
#pragma unroll
  for (int word = 0; word < kWords; ++word) {
    const uint32_t bits = __ballot_sync(cuda::kAllLanes, is_head[word]);
    if (lane == word) own = {bits, count};
    count += __popc(bits);
  }
  if (lane == 0) of_warp[warp] = count;
  __syncthreads();
  uint32_t before = 0;
  for (int earlier = 0; earlier < warp; ++earlier) before += of_warp[earlier];
  if (lane < kWords && first + lane * kWarp < runs.items)
    runs.heads[first / kWarp + lane] = {own.bits, before + own.before};
  if (threadIdx.x == kThreads - 1) runs.tally.record(blockIdx.x, before + count);
}

template <class Key>
void sort_and_mark(const Context& context, Runs& runs, Buffers room, int key_bits) {
  if (runs.items <= kMostRankedKeys) {
    const auto count = static_cast<int>(runs.items);
    launch_in_chain(context, sort_pieces<Key>, {divide_up(count, kThreads), kThreads},
                    static_cast<const Key*>(runs.keys.data), count, room);
    launch_in_chain(context, merge_pieces<Key>, {divide_up(count, kWarp), kRankingWarps * kWarp}, room, count,
                    {runs.keys.data, runs.positions});
  } else {
    RowSort problem(runs.keys.data, dtype_of<Key>(), runs.items);
    // The passes go to and fro between the two arrays of keys.
    if (divide_up(key_bits, kDigitBits) % 2 == 1) std::swap(runs.keys.data, room.keys);
    problem.key_bits = key_bits;
    problem.values = runs.keys.data;
    problem.indices = {runs.positions};
    radix_sort(context, problem, room);
  }
  launch_in_chain(context, mark_heads<Key>, {runs.tally.tiles, kThreads}, runs);
}

}  // namespace
}  // namespace gpu

void add_up(Gpu, const Context& context, const Tally& tally) {
  if (!tally.has_few_tiles())
    gpu::launch_in_chain(context, gpu::add_up_counts, {1, gpu::kAddingThreads}, tally);
}

const Runs& Grouping::find_runs(Gpu device, int64_t* notes) {
  runs_.tally.notes = notes;
  (runs_.keys.wide ? gpu::sort_and_mark<uint64_t> : gpu::sort_and_mark<uint32_t>)(context_, runs_, room_,
                                                                                  key_bits_);
  add_up(device, context_, runs_.tally);
  return runs_;
}

}  // namespace sorus::primitives
