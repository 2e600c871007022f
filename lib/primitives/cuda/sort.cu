// Chooses the GPU's method for a sort, and brings long strided rows to it and back.
#include <initializer_list>

#include "primitives/cuda/methods.hpp"
#include "primitives/cuda/tiles.cuh"
#include "primitives/cuda/tuning.hpp"

namespace sorus::primitives::gpu {
namespace {

constexpr int kMoveThreads = 256;
constexpr int kMoveTile = 4096;
constexpr int kMostMovedRows = kMoveTile / cuda::kWarp;

// Copies the input to the values, and `positions`, which lie like the input, to the indices.
template <class Bits>
__global__ void __launch_bounds__(kMoveThreads)
    move_tiles(const __grid_constant__ Tiling tiling, const Position* positions, int pitch) {
  extern __shared__ uint64_t moved[];
  auto* const held_positions = reinterpret_cast<Position*>(moved);
  auto* const held = reinterpret_cast<Bits*>(moved + (positions ? (tiling.tile_rows * pitch + 1) / 2 : 0));
  const Tile tile(tiling);
  if (tiling.values) tile.load<8>(static_cast<const Bits*>(tiling.input), held, pitch);
  if (positions) tile.load<8>(positions, held_positions, pitch);
  __syncthreads();
  tile.store<Bits>([&](int row, int column) {
    const int slot = row * pitch + column;
    return SortedElement<Bits>{held[slot], positions ? held_positions[slot] : 0};
  });
}

void move(const Context& context, const RowSort& problem, const Position* positions) {
  // The innermost axis, however short: its rows share their sectors.
  const int across_axis = problem.rows.ndim - 1;
  const int64_t extent = axis_or_unit(problem.rows, across_axis).extent;
  const auto rows = static_cast<int>(extent <= kMostMovedRows ? extent : kMostMovedRows / 2);
  const int columns = kMoveTile / rows / cuda::kWarp * cuda::kWarp;
  const int pitch = columns + 1;
  const Tiling tiling(problem, across_axis, rows, columns);
  const int64_t bytes =
      round_up(rows * pitch, 2) * (size_of(problem.dtype) + (positions ? sizeof(Position) : 0));
  dispatch_bits(problem.dtype.bits, [&]<class Bits>(Bits) {
    cuda::launch(context, move_tiles<Bits>, {tiling.tiles, kMoveThreads, bytes}, tiling, positions, pitch);
  });
}

// The problem with these of its tensors made compact, one row after another.
RowSort with_compact(RowSort problem, std::initializer_list<Strided> tensors) {
  for (const Strided tensor : tensors) {
    problem.along.stride[tensor] = 1;
    int64_t stride = problem.length();
    for (int axis = problem.rows.ndim - 1; axis >= 0; --axis) {
      problem.rows.axes[axis].stride[tensor] = tensor == kNumbering ? 0 : stride;
      stride *= problem.rows.axes[axis].extent;
    }
  }
  return problem;
}

bool suits_network(const Context& context, const RowSort& problem) {
  int longest =
      problem.key_bits <= kDigitBits ? kTuning.longest_network_row_of_bytes : kTuning.longest_network_row;
  if (2 * problem.row_count() < context.device().processors) {
    longest = smaller(longest, kTuning.longest_lone_network_row);
  }
  return problem.length() <= longest && network_capacity(context, problem) > 0;
}

// Scattered writes of single elements would each cost a sector, so the sort runs in compact buffers.
void sort_through_scratch(const Context& context, const RowSort& problem) {
  const int64_t key_bytes = problem.count() * size_of(problem.dtype);
  const CompletedBuffers compact(context, {}, key_bytes, problem.indices.data ? problem.count() : 0);

  RowSort gathering = with_compact(problem, {kValues, kIndices, kNumbering});
  gathering.values = compact.keys;
  gathering.indices = {};
  move(context, gathering, nullptr);

  RowSort sorting = with_compact(gathering, {kInput});
  sorting.input = compact.keys;
  sorting.indices = {compact.positions};
  const bool uses_network = suits_network(context, sorting);
  const bool needs_target = !uses_network && problem.key_bits <= kDigitBits;
  const Scratch<char> target(context, needs_target ? key_bytes : 0);
  if (needs_target) sorting.values = target.data();
  uses_network ? network_sort(context, sorting) : radix_sort(context, sorting, problem.borrow_outputs());

  RowSort scattering = with_compact(problem, {kInput});
  scattering.input = sorting.values;
  move(context, scattering, compact.positions);
}

}  // namespace

void sort(const Context& context, const RowSort& problem) {
  if (problem.count() == 0) return;
  const auto& step = problem.along.stride;
  const bool has_contiguous_rows = step[kInput] == 1 && step[kValues] == 1 && step[kIndices] == 1;
  if (suits_network(context, problem)) {
    const int64_t wanted_rows = smaller<int64_t>(problem.row_count(), kTuning.adjacent_rows);
    if (has_contiguous_rows || network_capacity(context, problem) >= wanted_rows) {
      return network_sort(context, problem);
    }
  } else if (has_contiguous_rows && (problem.key_bits > kDigitBits || problem.values != problem.input)) {
    return radix_sort(context, problem, problem.spare);
  }
  sort_through_scratch(context, problem);
}

}  // namespace sorus::primitives::gpu
