// The second pass of a merge. Each tile has blocks that copy its indices, and then blocks that combine its
// rows.
#include "keys.cuh"

namespace sorus::sparse {
namespace gpu {
namespace {

constexpr int kSteps = Plan::kTile / kThreads;  // rows of each thread
constexpr int kRows = 4;                        // at a time

struct Combining {
  Combination combination;
  RowGrid grid;
  uint32_t blocks_of_tile;
};

// Compiled once, for the kernels of all types.
__device__ __noinline__ void copy_indices(const Combination& job, int64_t tile_number) {
  const Combination::Tile tile = job.tile(tile_number);
  for (int first = threadIdx.x; first < tile.count; first += kRows * kThreads) {
    Pick picks[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) picks[i] = tile.picks[smaller(first + i * kThreads, tile.count - 1)];
#pragma unroll 1
    for (int axis = 0; axis < job.operands[0].cells.axes; ++axis) {
      job.with_index_reader(tile, axis, [&](auto read) {
        decltype(read(picks[0])) indices[kRows];
#pragma unroll
        for (int i = 0; i < kRows; ++i) indices[i] = read(picks[i]);
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          const int row = first + i * kThreads;
          if (row < tile.count) job.target.store_as_read(axis, tile.first + row, indices[i]);
        }
      });
    }
  }
}

template <class Element, int kCount>
__global__ void __launch_bounds__(kThreads, sizeof(Element) * kCount <= 8 ? 5 : 3)
    combine_tiles(const __grid_constant__ Combining combining) {
  using Part = Vector<Element, kCount>;
  join_chain();
  const Combination& job = combining.combination;
  const RowGrid& grid = combining.grid;
  const uint32_t number = blockIdx.x / combining.blocks_of_tile;
  const uint32_t block = blockIdx.x % combining.blocks_of_tile;
  if (block == 0) {
    if (job.target.indices.data) copy_indices(job, number);
    return;
  }
  const Combination::Tile tile = job.tile(number);
  const int64_t column = grid.column(block - 1);
  if (column >= job.type.width) return;
  const auto rows = job.rows<Element>(tile, job.type.width);
  const int start = static_cast<int>(grid.band(block - 1)) * kSteps * grid.groups();
  const int end = smaller(tile.count, start + kSteps * grid.groups());
  for (int first = start + grid.group(); first < end; first += kRows * grid.groups()) {
    Pick picks[kRows];
    Part a[kRows];
    Part b[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) picks[i] = tile.picks[smaller(first + i * grid.groups(), end - 1)];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      a[i] = Part::load(rows.of_a(picks[i]) + column);
      b[i] = Part::load(rows.of_b(picks[i]) + column);
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = first + i * grid.groups();
      Element* const target =
          static_cast<Element*>(job.target.values) + (tile.first + row) * job.type.width + column;
      if (row < end) job.combine(picks[i], a[i], b[i]).store(target);
    }
  }
}

}  // namespace
}  // namespace gpu

template <>
void Steps<Gpu>::combine(const Context& context, const Combination& job) {
  if (job.target.capacity == 0) return;
  const bool allows_vectors = gpu::allows_vectors(job.operands[0].values, job.type) &&
                              gpu::allows_vectors(job.operands[1].values, job.type) &&
                              gpu::allows_vectors(job.target.values, job.type);
  gpu::dispatch_vectors(job.type.dtype, allows_vectors, [&]<class Element>(Element, auto count) {
    const gpu::RowGrid grid(job.type.width, count);
    const int64_t bands =
        divide_up(smaller<int64_t>(job.target.capacity, Plan::kTile), gpu::kSteps * grid.groups());
    const int64_t blocks = 1 + bands * grid.chunks();
    gpu::launch_in_chain(context, gpu::combine_tiles<Element, count>,
                         {job.plan.tally.tiles * blocks, gpu::kThreads},
                         {job, grid, static_cast<uint32_t>(blocks)});
  });
}

}  // namespace sorus::sparse
