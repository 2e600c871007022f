// One pass of Onesweep (Adinets and Merrill, arXiv 2206.01784), for many rows at once: each block orders a
// tile by one digit, and learns where each digit's run goes by looking back at the row's earlier tiles.
// Elements travel as they are and their keys are recomputed, so NaNs and zeros keep their bits.
#pragma once

#include "primitives/cuda/methods.hpp"
#include "primitives/cuda/pinned.cuh"
#include "sorus/cuda.cuh"

namespace sorus::primitives::gpu {

inline constexpr int kDigits = 1 << kDigitBits;

// What a tile tells later ones about one digit. The stage grows from pass to pass, so that memory which was
// cleared once serves them all.
struct Report {
  uint64_t word;

  __device__ static Report of(uint32_t stage, uint32_t count) { return {uint64_t{stage} << 32 | count}; }
  __device__ uint32_t stage() const { return word >> 32; }
  __device__ uint32_t count() const { return static_cast<uint32_t>(word); }
};

template <class Bits>
struct RadixPass {
  KeyOrder<Bits> order;
  int number = 0;
  bool is_last = false;
  uint32_t length;
  uint32_t row_count;
  uint32_t tiles_per_row;
  int ahead;
  int no_ticket;

  // The first pass reads the input and the last writes the outputs, through `rows`. Buffers are compact.
  const Bits* source;
  const Position* source_positions = nullptr;  // null in the first pass
  Bits* target = nullptr;
  IndexOutput target_positions = {};
  int64_t numbering_step = 1;

  const uint32_t* totals = nullptr;  // of each digit in each row
  uint32_t* tickets = nullptr;
  uint64_t* reports;  // for each row, tile and digit
  RowLayout rows;

  __device__ uint32_t digit_of(Bits element) const {
    return __byte_perm(static_cast<uint32_t>(order.key(element) >> number * kDigitBits), 0, 0x4440);
  }
  // A report holds first the tile's own count, and then where the digit's run ends after this tile.
  __device__ uint32_t counted_stage() const { return 2 * number + 1; }
  __device__ uint32_t placed_stage() const { return 2 * number + 2; }
};

// The lanes whose digit equals this one's. Eight votes are faster than the match instruction.
__device__ inline uint32_t lanes_with(uint32_t digit) {
  uint32_t lanes = cuda::kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) {
    uint32_t alike = 0;
    // In C++ this compiles to twice the instructions.
    asm volatile(
        "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, -1; @!set not.b32 %0, %0; }"
        : "=r"(alike)
        : "r"(digit & 1U << bit));
    lanes &= alike;
  }
  return lanes;
}

// Where this tile's run of a digit starts in the row. `own` is the tile's report on it.
template <int kWindow, class Bits>
__device__ uint32_t look_back(const RadixPass<Bits>& pass, const volatile uint64_t* own, int tile) {
  uint32_t start = 0;
  for (int nearest = 1;;) {
    // Several reports are fetched at once: a block would otherwise spend most of its time here.
    Report window[kWindow];
#pragma unroll
    for (int i = 0; i < kWindow; ++i) window[i].word = own[-smaller(nearest + i, tile) * kDigits];
#pragma unroll
    for (const Report& report : window) {
      if (report.stage() < pass.counted_stage()) break;
      start += report.count();
      if (report.stage() == pass.placed_stage()) return start;
      ++nearest;
    }
  }
}

// The sum of `value` over the lower of the first kDigits threads. Every thread of the block must come here.
__device__ inline uint64_t sum_over_lower_digits(uint64_t value, uint64_t* warp_sums) {
  const int lane = threadIdx.x % cuda::kWarp;
  const int warp = threadIdx.x / cuda::kWarp;
  uint64_t sum = value;
  if (threadIdx.x < kDigits) {
#pragma unroll
    for (int distance = 1; distance < cuda::kWarp; distance *= 2) {
      const uint64_t lower = __shfl_up_sync(cuda::kAllLanes, sum, distance);
      if (lane >= distance) sum += lower;
    }
    if (lane == cuda::kWarp - 1) warp_sums[warp] = sum;
  }
  __syncthreads();
  if (threadIdx.x < kDigits) {
#pragma unroll
    for (int lower = 0; lower < kDigits / cuda::kWarp - 1; ++lower) sum += lower < warp ? warp_sums[lower] : 0;
  }
  return sum - value;
}

template <class Bits, int kItems, int kThreads>
struct PassMemory {
  uint64_t warp_sums[kDigits / cuda::kWarp];
  Bits ordered[kItems * kThreads];
  Position ordered_positions[kItems * kThreads];
  uint32_t counters[kThreads / cuda::kWarp][kDigits];
  uint32_t row_minus_tile[kDigits];  // from a digit's slots in the ordered tile to its places in the row
  uint32_t ticket;
};

// Blocks have at least kDigits threads.
template <class Bits, int kItems, int kThreads, int kBlocks, int kWindow>
__global__ void __launch_bounds__(kThreads, kBlocks) radix_pass(const __grid_constant__ RadixPass<Bits> pass) {
  using cuda::kWarp;
  extern __shared__ uint64_t pass_shared[];
  constexpr int tile_size = kThreads * kItems;
  auto& shared = *reinterpret_cast<PassMemory<Bits, kItems, kThreads>*>(pass_shared);
  const int lane = threadIdx.x % kWarp;
  uint32_t* const warp_counters = shared.counters[threadIdx.x / kWarp];

  if (pass.ahead >= 0 && blockIdx.x + pass.ahead < gridDim.x) {
    const uint32_t later = blockIdx.x + pass.ahead;
    const uint32_t later_row = later / pass.tiles_per_row;
    const uint32_t begin = later % pass.tiles_per_row * tile_size;
    const int count = smaller<uint32_t>(tile_size, pass.length - begin);
    const int64_t at = (pass.number == 0 ? pass.rows.offsets(later_row).of[kInput] : int64_t{later_row} * pass.length) + begin;
    const auto prefetch = [&](const auto* data) {
      constexpr int kLine = 128 / sizeof *data;
      for (int i = threadIdx.x * kLine; i < count; i += kThreads * kLine) asm volatile("prefetch.global.L2 [%0];" ::"l"(data + at + i));
    };
    prefetch(pass.source);
    if (pass.source_positions) prefetch(pass.source_positions);
  }
  // Tiles are handed out in order, so a block waits only for blocks that have started.
  if (threadIdx.x == 0) shared.ticket = pass.no_ticket ? blockIdx.x : atomicAdd(pass.tickets, 1);
#pragma unroll
  for (int digit = 0; digit < kDigits; digit += kWarp) warp_counters[digit + lane] = 0;
  __syncthreads();
  const auto ticket = shared.ticket;
  const uint32_t row = ticket / pass.tiles_per_row;
  const uint32_t tile = ticket % pass.tiles_per_row;
  const int64_t buffer_row = int64_t{row} * pass.length;

  // A thread's item i is element first + i * kWarp of the tile, and exists if i * kWarp < remaining.
  const int first = threadIdx.x / kWarp * kWarp * kItems + lane;
  const Position first_position = tile * tile_size + first;
  const int remaining = static_cast<int>(smaller<uint32_t>(tile_size, pass.length - tile * tile_size)) - first;
  Bits elements[kItems];
  Position positions[kItems];
  const Bits* const source =
      pinned(pass.source + (pass.number == 0 ? pass.rows.offsets(row).of[kInput] : buffer_row) + first_position);
#pragma unroll
  for (int i = 0; i < kItems; ++i) elements[i] = i * kWarp < remaining ? (kWindow == 3 ? __ldcs(source + i * kWarp) : source[i * kWarp]) : Bits{};
#pragma unroll
  for (int i = 0; i < kItems; ++i) positions[i] = first_position + i * kWarp;
  if (pass.source_positions) {
    const Position* const carried = pinned(pass.source_positions + buffer_row + first_position);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i * kWarp < remaining) positions[i] = kWindow == 3 ? __ldcs(carried + i * kWarp) : carried[i * kWarp];
    }
  }

  // Missing items take the last digit, and so the last slots. No tile reads the last one's reports.
  uint32_t packed_digits[kItems / 4] = {};
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const uint32_t digit = pass.digit_of(elements[i]) | (i * kWarp < remaining ? 0 : kDigits - 1);
    atomicAdd(&warp_counters[digit], 1);
    packed_digits[i / 4] = packed_digits[i / 4] * kDigits + digit;
  }
  __syncthreads();

  // Each of the first threads looks after one digit. A row's first tile also sums the row's totals.
  const bool has_digit = threadIdx.x < kDigits;
  volatile uint64_t* const report = pass.reports + (int64_t{row} * pass.tiles_per_row + tile) * kDigits + threadIdx.x;
  uint32_t count = 0;
  uint32_t total = 0;
  if (has_digit) {
    if (tile == 0) total = pass.totals[int64_t{row} * kDigits + threadIdx.x];
#pragma unroll
    for (const auto& of_warp : shared.counters) count += of_warp[threadIdx.x];
    if (tile > 0) *report = Report::of(pass.counted_stage(), count).word;
  }
  const uint64_t starts = sum_over_lower_digits(uint64_t{total} << 32 | count, shared.warp_sums);
  const auto start_in_tile = static_cast<uint32_t>(starts);
  uint32_t start_in_row = starts >> 32;
  if (has_digit) {
    if (tile == 0) *report = Report::of(pass.placed_stage(), start_in_row + count).word;
    uint32_t slot = start_in_tile;
#pragma unroll
    for (auto& of_warp : shared.counters) {
      const uint32_t in_warp = of_warp[threadIdx.x];
      of_warp[threadIdx.x] = slot;
      slot += in_warp;
    }
  }
  __syncthreads();

  const uint32_t lower_lanes = (1U << lane) - 1;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const uint32_t digit = __byte_perm(packed_digits[i / 4], 0, 0x4443 - i % 4);
    const uint32_t alike = lanes_with(digit);
    const uint32_t slot = warp_counters[digit] + __popc(alike & lower_lanes);
    __syncwarp();
    if ((alike & ~lower_lanes << 1) == 0) warp_counters[digit] = slot + 1;
    __syncwarp();
    shared.ordered[slot] = elements[i];
    shared.ordered_positions[slot] = positions[i];
  }

  if (has_digit) {
    if (tile > 0) {
      start_in_row = look_back<kWindow>(pass, report, static_cast<int>(tile));
      *report = Report::of(pass.placed_stage(), start_in_row + count).word;
    }
    shared.row_minus_tile[threadIdx.x] = start_in_row - start_in_tile;
  }
  __syncthreads();

  const int remaining_values = pass.target ? remaining : 0;
  const int remaining_indices = pass.target_positions.data ? remaining : 0;
  const auto write = [&](Bits* target, auto* indices, auto index_of) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int slot = first + i * kWarp;
      const Bits element = shared.ordered[slot];
      const uint32_t place = shared.row_minus_tile[pass.digit_of(element)] + slot;
      const auto index = index_of(shared.ordered_positions[slot]);
      if (i * kWarp < remaining_values) target[place] = element;
      if (i * kWarp < remaining_indices) indices[place] = index;
    }
  };
  const RowLayout::Offsets at =
      pass.is_last ? pass.rows.offsets(row) : RowLayout::Offsets{{0, buffer_row, buffer_row, 0}};
  const int64_t first_index = at.of[kNumbering] + pass.target_positions.base;
  const auto write_as = [&]<class Index>(Index) {
    write(pinned(pass.target + at.of[kValues]), pinned(static_cast<Index*>(pass.target_positions.data) + at.of[kIndices]),
          [&](Position position) {
            return static_cast<Index>(first_index) + position * static_cast<Index>(pass.numbering_step);
          });
  };
  pass.target_positions.wide ? write_as(int64_t{}) : write_as(uint32_t{});
}

}  // namespace sorus::primitives::gpu
