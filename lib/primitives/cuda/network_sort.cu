// Rows that fit in shared memory. A network is fastest on 32-bit words, where a comparison is one minimum
// and one maximum. So each word holds a digit of a key above the key's rank so far, which makes the network
// stable, and the digits are sorted from the lowest up: two rounds for 32-bit keys, one for narrower ones.
#include <bit>

#include "primitives/cuda/methods.hpp"
#include "primitives/cuda/network.cuh"
#include "primitives/cuda/tiles.cuh"
#include "primitives/cuda/tuning.hpp"

namespace sorus::primitives::gpu {
namespace {

using cuda::kWarp;
using Origin = uint16_t;  // the position that an element came from

constexpr int kMostThreads = 1024;
constexpr int kFewItems = 4;
constexpr int kSomeItems = 16;
constexpr int kManyItems = 32;

// A row's share of a block.
struct RowPlan {
  int items;  // for each thread
  Divider team;
  int rank_bits;
  int key_bits;
  int element_pitch;
  int origin_pitch;

  RowPlan(const RowSort& problem, int items_per_thread) : items(items_per_thread), key_bits(problem.key_bits) {
    const auto threads = static_cast<unsigned>(divide_up(smaller<int64_t>(problem.length(), 1 << 20), items));
    team = Divider(static_cast<int>(threads <= kWarp ? std::bit_ceil(threads) : round_up(threads, kWarp)));
    const int padded = team.divisor * items;
    rank_bits = std::bit_width(static_cast<unsigned>(padded - 1));
    // These put neighbouring rows in different banks.
    element_pitch = padded + (team.divisor < kWarp ? team.divisor : 2);
    origin_pitch = padded + smaller(items, 8);
  }

  int64_t shared_bytes(DLDataType dtype) const {
    return element_pitch * size_of(dtype) + origin_pitch * int64_t{sizeof(Origin)} +
           (team.divisor > kWarp ? team.divisor * kExchangeBytes : 0);
  }

  int capacity(const Context& context, DLDataType dtype) const {
    return static_cast<int>(
        smaller<int64_t>(kMostThreads / team.divisor, context.device().shared_memory_bytes / shared_bytes(dtype)));
  }
};

template <int kItems>
__device__ void store_origins(const uint32_t (&origins)[kItems], Origin* target) {
  const auto pair = [&](int first) { return __byte_perm(origins[first], origins[first + 1], 0x5410); };
  if constexpr (kItems == 4) {
    *reinterpret_cast<uint2*>(target) = {pair(0), pair(2)};
  } else {
#pragma unroll
    for (int i = 0; i < kItems; i += 8) {
      *reinterpret_cast<uint4*>(target + i) = {pair(i), pair(i + 2), pair(i + 4), pair(i + 6)};
    }
  }
}

// Leaves in `origins` the position in `elements` of each element of the sorted row.
template <int kItems, int kStyle, class Bits>
__device__ void sort_row(const Bits* elements, Origin* origins, const Team& team, const RowPlan& plan,
                         const KeyOrder<Bits>& order) {
  const uint32_t ranks = 1U << plan.rank_bits;
  const int digit_bits = 32 - plan.rank_bits;
  const int key_bits = sizeof(Bits) > 2 ? plan.key_bits : 0;  // narrower keys are always one digit
  const auto word_of = [&](int origin, int shift, int rank) {
    return static_cast<uint32_t>(order.key(elements[origin]) >> shift) * ranks + rank;
  };
  Network<kItems, kStyle> network;
  auto& words = network.words;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int position = team.member + i * team.size;
    words[i] = word_of(position, 0, position);
  }
  const int first_rank = team.member * kItems;
  for (int sorted_bits = digit_bits;; sorted_bits += digit_bits) {
    network.sort(team);
#pragma unroll
    for (int i = 0; i < kItems; ++i) words[i] &= ranks - 1;
    if (sorted_bits > digit_bits) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) words[i] = origins[words[i]];
      team.synchronize();
    }
    store_origins(words, origins + first_rank);
    if (sorted_bits >= key_bits) return;
#pragma unroll
    for (int i = 0; i < kItems; ++i) words[i] = word_of(words[i], sorted_bits, first_rank + i);
    team.synchronize();
  }
}

template <class Bits, int kItems, int kStyle = 0>
__global__ void __launch_bounds__(kMostThreads)
    sort_tiles(const __grid_constant__ Tiling tiling, const RowPlan plan, const KeyOrder<Bits> order) {
  extern __shared__ uint4 shared[];
  const int teams = plan.team.quotient(blockDim.x);
  const int row = plan.team.quotient(threadIdx.x);
  const Team team{plan.team.divisor, static_cast<int>(threadIdx.x) - row * plan.team.divisor, shared};
  auto* const origins =
      reinterpret_cast<Origin*>(shared + (team.size > kWarp ? blockDim.x * kExchangeBytes / sizeof(uint4) : 0));
  auto* const elements = reinterpret_cast<Bits*>(origins + teams * plan.origin_pitch);

  Bits* const own_elements = elements + row * plan.element_pitch;
  Tile(tiling).load<smaller(kItems, kItems == 32 ? 16 : 16)>(static_cast<const Bits*>(tiling.input), elements, plan.element_pitch);
  for (int column = tiling.tile_columns + team.member; column < team.size * kItems; column += team.size) {
    own_elements[column] = order.last();
  }
  __syncthreads();
  // Teams past the last row sort whatever the memory holds, which is harmless.
  sort_row<kItems, kStyle>(own_elements, origins + row * plan.origin_pitch, team, plan, order);
  __syncthreads();
  Tile(tiling).store<Bits>([&](int at_row, int column) {
    const Origin origin = origins[at_row * plan.origin_pitch + column];
    return SortedElement<Bits>{elements[at_row * plan.element_pitch + origin], origin};
  });
}

// Many items for each thread need the fewest shuffles, and few give a small problem more threads.
RowPlan plan_rows(const Context& context, const RowSort& problem) {
  if (knob("ITEMS", 0)) return {problem, knob("ITEMS", 0)};
  const int64_t threads_to_fill_card = int64_t{context.device().processors} * 512;
  for (const int items : {kFewItems, kSomeItems}) {
    const RowPlan plan(problem, items);
    const bool is_small = problem.count() <= threads_to_fill_card * items && plan.team.divisor <= 256;
    if (problem.length() <= (items == kFewItems ? 8 : 256) || (is_small && plan.capacity(context, problem.dtype) > 0)) return plan;
  }
  return {problem, kManyItems};
}

}  // namespace

int network_capacity(const Context& context, const RowSort& problem) {
  return plan_rows(context, problem).capacity(context, problem.dtype);
}

void network_sort(const Context& context, const RowSort& problem) {
  const RowPlan plan = plan_rows(context, problem);
  const int team = plan.team.divisor;
  int rows = larger(knob("NT", kTuning.network_threads) / team, 1);
  const int across_axis = axis_across(problem.rows, larger(rows, kTuning.adjacent_rows));
  const RowLayout::Axis across = axis_or_unit(problem.rows, across_axis);
  if (interleaves(across, problem.along, kInput) || interleaves(across, problem.along, kIndices)) {
    rows = larger(rows, knob("ADJ", kTuning.adjacent_rows));
  }
  rows = smaller<int>(rows, std::bit_floor<unsigned>(plan.capacity(context, problem.dtype)));
  rows = static_cast<int>(smaller<int64_t>(rows, across.extent));

  const Tiling tiling(problem, across_axis, rows, static_cast<int>(problem.length()));
  const auto threads = static_cast<int>(round_up(rows * team, kWarp));
  const cuda::Grid grid{tiling.tiles, threads, threads / team * plan.shared_bytes(problem.dtype)};
  dispatch_bits(problem.dtype, [&]<class Bits>(Bits) {
    auto kernel = plan.items == kFewItems    ? sort_tiles<Bits, kFewItems>
                        : plan.items == kSomeItems ? sort_tiles<Bits, kSomeItems>
                                                   : sort_tiles<Bits, kManyItems>;
    if constexpr (sizeof(Bits) == 4) {
      if (plan.items == 8) kernel = sort_tiles<Bits, 8>;
      if (knob("ST", 0) == 1) kernel = plan.items == 16 ? sort_tiles<Bits, 16, 1> : sort_tiles<Bits, 32, 1>;
      if (knob("ST", 0) == 2) kernel = plan.items == 16 ? sort_tiles<Bits, 16, 2> : sort_tiles<Bits, 32, 2>;
    }
    cuda::launch(context, kernel, grid, tiling, plan, KeyOrder<Bits>(problem.dtype, problem.ordering));
  });
}

}  // namespace sorus::primitives::gpu
