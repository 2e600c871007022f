// The screening of compressed indices, and the steps that both devices share.
#include <cub/block/block_reduce.cuh>

#include "primitives/cuda/loops.cuh"
// The loops come first.
#include "../simple_steps.hpp"

namespace sorus::sparse {
namespace {

using primitives::gpu::kThreads;

constexpr int kItems = 8;  // of each thread, at a time
constexpr int64_t kBlockItems = 4 * kItems * kThreads;

// A block takes its share of both arrays, so that with even rows the starts of its rows are in the cache.
template <class Index>
__global__ void __launch_bounds__(kThreads)
    screen_shares(const Compressed indices, int64_t entry_share, int64_t pointer_share, Screening* total) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ Reduce::TempStorage storage;
  primitives::gpu::join_chain();
  Screening found{};

  const int64_t first = blockIdx.x * entry_share;
  const auto count =
      static_cast<int>(larger<int64_t>(smaller(entry_share, indices.batches * indices.nnz - first), 0));
  const Index* const plain = static_cast<const Index*>(indices.plain.data) + first;
  for (int start = threadIdx.x; start < count; start += kItems * kThreads) {
    Index own[kItems];
    Index before[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int entry = smaller(start + i * kThreads, count - 1);
      own[i] = plain[entry];
      before[i] = plain[first + entry > 0 ? entry - 1 : 0];
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int entry = start + i * kThreads;
      found.broken |= !indices.allows_index(own[i]);
      found.falls += entry < count && first + entry > 0 && own[i] <= before[i];
    }
  }

  const int64_t end = smaller((blockIdx.x + 1) * pointer_share, indices.batches * (indices.rows + 1));
  for (int64_t pointer = blockIdx.x * pointer_share + threadIdx.x; pointer < end; pointer += kThreads) {
    const int64_t batch = indices.batches == 1 ? 0 : pointer / (indices.rows + 1);
    indices.screen_pointer<Index>(batch, pointer - indices.pointer_at(batch, 0), found);
  }

  if (found.broken) total->broken = 1;
  const int64_t falls = Reduce(storage).Sum(static_cast<int>(found.falls));
  if (threadIdx.x == 0 && falls != 0) atomicAdd(reinterpret_cast<unsigned long long*>(&total->falls), falls);
}

}  // namespace

template <>
void Steps<Gpu>::screen(const Context& context, const Compressed& indices, Screening* found) {
  const int64_t entries = indices.batches * indices.nnz;
  const int64_t pointers = indices.batches * (indices.rows + 1);
  if (pointers == 0) return;
  const int64_t blocks = divide_up(entries + kItems * pointers, kBlockItems);
  const int64_t entry_share = round_up(divide_up(entries, blocks), kThreads);
  primitives::gpu::launch_in_chain(
      context, indices.plain.wide ? screen_shares<int64_t> : screen_shares<int32_t>, {blocks, kThreads},
      indices, entry_share, divide_up(pointers, blocks), found);
}

template struct SimpleSteps<Gpu>;

}  // namespace sorus::sparse
