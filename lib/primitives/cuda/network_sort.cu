// Rows that fit in shared memory. A network is fastest on 32-bit words, where a comparison is one minimum
// and one maximum. So each word holds a digit of a key above the key's rank so far, which makes the network
// stable, and the digits are sorted from the lowest up: two rounds for 32-bit keys, one for narrower ones.
#include <bit>
#include <utility>

#include "primitives/cuda/methods.hpp"
#include "primitives/cuda/network.cuh"
#include "primitives/cuda/tiles.cuh"
#include "primitives/cuda/tuning.hpp"

namespace sorus::primitives::gpu {
namespace {

using cuda::kWarp;
using Origin = uint16_t;  // the position that an element came from

constexpr int kMostThreads = 1024;

// The numbers of items that a thread can hold. More choices waste less on padding, and take longer to build.
template <class Bits>
using ItemChoices = std::conditional_t<sizeof(Bits) == 2 || sizeof(Bits) == 4,
                                       std::integer_sequence<int, 4, 8, 12, 16, 20, 24, 28, 32>,
                                       std::integer_sequence<int, 4, 16, 24, 32>>;

template <int... kItems, class Visit>
void for_each_choice(std::integer_sequence<int, kItems...> /*choices*/, Visit visit) {
  (visit(std::integral_constant<int, kItems>{}), ...);
}

constexpr int origins_per_store(int items) { return items % 8 == 0 ? 8 : 4; }

// A row's share of a block.
struct RowPlan {
  int items;  // for each thread
  Divider team;
  int rank_bits;
  int key_bits;
  int element_pitch;
  int origin_pitch;

  RowPlan(const RowSort& problem, int items_per_thread)
      : items(items_per_thread), key_bits(problem.key_bits) {
    const auto threads = static_cast<unsigned>(divide_up(problem.length(), items));
    team = Divider(static_cast<int>(threads <= kWarp ? std::bit_ceil(threads) : round_up(threads, kWarp)));
    const int padded = team.divisor * items;
    rank_bits = std::bit_width(static_cast<unsigned>(padded - 1));
    // These put neighbouring rows in different banks.
    element_pitch = padded + (team.divisor < kWarp ? team.divisor : 2);
    origin_pitch = (padded / origins_per_store(items) | 1) * origins_per_store(items);
  }

  int64_t shared_bytes(DLDataType dtype) const {
    return element_pitch * size_of(dtype) + origin_pitch * int64_t{sizeof(Origin)} +
           (team.divisor > kWarp ? team.divisor * kExchangeBytes : 0);
  }

  int capacity(const Context& context, DLDataType dtype) const {
    return static_cast<int>(smaller<int64_t>(kMostThreads / team.divisor,
                                             context.device().shared_memory_bytes / shared_bytes(dtype)));
  }
};

template <int kItems>
__device__ void store_origins(const uint32_t (&origins)[kItems], Origin* target) {
  const auto pair = [&](int first) { return __byte_perm(origins[first], origins[first + 1], 0x5410); };
#pragma unroll
  for (int i = 0; i < kItems; i += origins_per_store(kItems)) {
    if constexpr (origins_per_store(kItems) == 4) {
      *reinterpret_cast<uint2*>(target + i) = {pair(i), pair(i + 2)};
    } else {
      *reinterpret_cast<uint4*>(target + i) = {pair(i), pair(i + 2), pair(i + 4), pair(i + 6)};
    }
  }
}

// Leaves in `origins` the position in `elements` of each element of the sorted row.
template <int kItems, class Bits>
__device__ void sort_row(const Bits* elements, Origin* origins, const Team& team, const RowPlan& plan,
                         const KeyOrder<Bits>& order) {
  const uint32_t ranks = 1U << plan.rank_bits;
  const int digit_bits = 32 - plan.rank_bits;
  // A digit has at least 16 bits, so narrow keys need no code for a second round.
  const int key_bits = sizeof(Bits) > 2 ? plan.key_bits : INT32_MIN;
  const auto word_of = [&](int origin, int shift, int rank) {
    return static_cast<uint32_t>(order.key(elements[origin]) >> shift) * ranks + rank;
  };
  Network<kItems> network;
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
    team.synchronize();
    if (team.size < kWarp / 2) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) words[i] = word_of(words[i], sorted_bits, first_rank + i);
    } else {
      // The ranks are dealt out anew: after a round that moved nothing, lanes would all read from one bank.
      const int step = computed_here(team.size);
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const int rank = team.member + i * step;
        words[i] = word_of(origins[rank], sorted_bits, rank);
      }
    }
  }
}

template <class Bits, int kItems>
__global__ void __launch_bounds__(kMostThreads)
    sort_tiles(const __grid_constant__ Tiling tiling, const RowPlan plan, const KeyOrder<Bits> order) {
  extern __shared__ uint4 shared[];
  const int teams = plan.team.quotient(blockDim.x);
  const int row = plan.team.quotient(threadIdx.x);
  const Team team{plan.team.divisor, static_cast<int>(threadIdx.x) - row * plan.team.divisor, shared};
  auto* const origins = reinterpret_cast<Origin*>(
      shared + (team.size > kWarp ? blockDim.x * kExchangeBytes / sizeof(uint4) : 0));
  auto* const elements = reinterpret_cast<Bits*>(origins + teams * plan.origin_pitch);

  constexpr int kBatch = kItems <= 20 ? kItems : kItems / 2;
  Bits* const own_elements = elements + row * plan.element_pitch;
  Tile(tiling).load<kBatch>(static_cast<const Bits*>(tiling.input), elements, plan.element_pitch);
#pragma unroll 1
  for (int column = tiling.tile_columns + team.member; column < team.size * kItems; column += team.size) {
    own_elements[column] = order.last();
  }
  __syncthreads();
  // Teams past the last row sort whatever the memory holds, which is harmless.
  sort_row<kItems>(own_elements, origins + row * plan.origin_pitch, team, plan, order);
  __syncthreads();
  Tile(tiling).store<Bits>([&](int at_row, int column) {
    const Origin origin = origins[at_row * plan.origin_pitch + column];
    return SortedElement<Bits>{elements[at_row * plan.element_pitch + origin], origin};
  });
}

// Many items for each thread need the least work, and few let a small problem use more of the card.
RowPlan plan_rows(const Context& context, const RowSort& problem) {
  const auto cost = [&](const RowPlan& plan) {
    if (plan.capacity(context, problem.dtype) == 0) return INT64_MAX;
    const int team = plan.team.divisor;
    const int64_t busiest_threads = larger<int64_t>(problem.row_count() * team / context.device().processors,
                                                    larger(team, kTuning.threads_to_fill_multiprocessor));
    const int merges = std::bit_width(static_cast<unsigned>(team - 1));
    return busiest_threads * (plan.items + kTuning.overhead_in_items) * (merges + kTuning.overhead_in_merges);
  };
  RowPlan best(problem, 32);
  dispatch_bits(problem.dtype.bits, [&]<class Bits>(Bits) {
    for_each_choice(ItemChoices<Bits>{}, [&](int items) {
      const RowPlan plan(problem, items);
      if (cost(plan) < cost(best)) best = plan;
    });
  });
  return best;
}

}  // namespace

int network_capacity(const Context& context, const RowSort& problem) {
  return plan_rows(context, problem).capacity(context, problem.dtype);
}

void network_sort(const Context& context, const RowSort& problem) {
  const RowPlan plan = plan_rows(context, problem);
  const int team = plan.team.divisor;
  int rows = larger((team < kWarp ? 1 : 2) * kTuning.network_threads / team, 1);
  const int across_axis = axis_across(problem.rows, larger(rows, kTuning.adjacent_rows));
  const RowLayout::Axis across = axis_or_unit(problem.rows, across_axis);
  if (interleaves(across, problem.along, kInput) || interleaves(across, problem.along, kIndices)) {
    rows = larger(rows, team > kWarp ? kTuning.adjacent_rows / 2 : kTuning.adjacent_rows);
  }
  rows = smaller<int>(rows, std::bit_floor<unsigned>(plan.capacity(context, problem.dtype)));
  rows = static_cast<int>(smaller<int64_t>(rows, across.extent));

  const Tiling tiling(problem, across_axis, rows, static_cast<int>(problem.length()));
  const auto threads = static_cast<int>(round_up(rows * team, kWarp));
  const cuda::Grid grid{tiling.tiles, threads, threads / team * plan.shared_bytes(problem.dtype)};
  dispatch_bits(problem.dtype.bits, [&]<class Bits>(Bits) {
    for_each_choice(ItemChoices<Bits>{}, [&]<int kItems>(std::integral_constant<int, kItems>) {
      if (kItems != plan.items) return;
      cuda::launch(context, sort_tiles<Bits, kItems>, grid, tiling, plan, {problem.dtype, problem.ordering});
    });
  });
}

}  // namespace sorus::primitives::gpu
