// One pass of Onesweep (Adinets and Merrill, arXiv 2206.01784), for many rows at once: each block orders a
// tile by one digit, and learns where each digit's run goes by looking back at the row's earlier tiles.
// Elements travel as they are and their keys are recomputed, so NaNs and zeros keep their bits.
#pragma once

#include "primitives/cuda/loops.cuh"
#include "primitives/cuda/methods.hpp"
#include "primitives/cuda/steering.cuh"
#include "primitives/cuda/tuning.hpp"
#include "sorus/cuda.cuh"

namespace sorus::primitives::gpu {

// A block has a thread for each digit.
inline constexpr int kDigits = 1 << kDigitBits;
inline constexpr int kPassWarps = kDigits / cuda::kWarp;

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
  uint32_t tiles_per_row;

  // The first pass reads the input and the last writes the outputs, through `rows`. Buffers are compact.
  const Bits* source;
  const Position* source_positions = nullptr;  // null in the first pass
  Bits* target = nullptr;
  IndexOutput target_positions = {};
  int64_t numbering_step = 1;

  const uint32_t* totals = nullptr;  // of each digit in each row
  uint64_t* reports;                 // for each row, tile and digit
  RowLayout rows;

  __device__ uint32_t digit_of(Bits key) const {
    return __byte_perm(static_cast<uint32_t>(key >> number * kDigitBits), 0, 0x4440);
  }
  // A report holds first the tile's own count, and then where the digit's run ends after this tile.
  __device__ uint32_t counted_stage() const { return 2 * number + 1; }
  __device__ uint32_t placed_stage() const { return 2 * number + 2; }
};

// The lanes that agree with this one on whether `bit` is 0.
__device__ inline uint32_t lanes_agreeing(uint32_t bit) {
  uint32_t lanes = 0;
  asm volatile(
      "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, -1;"
      "@!set mad.lo.u32 %0, %0, %2, %2; }"  // the complement
      : "=&r"(lanes)
      : "r"(bit), "r"(-hidden_one()));
  return lanes;
}

// The lanes whose digit equals this one's.
__device__ inline uint32_t lanes_with(uint32_t digit) {
  uint32_t lanes = cuda::kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kDigitBits; bit += 2) {
    const uint32_t first = lanes_agreeing(digit & 1U << bit);
    const uint32_t second = lanes_agreeing(digit & 2U << bit);
    asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(lanes) : "r"(first), "r"(second));  // the and of all three
  }
  return lanes;
}

template <class Bits, int kItems>
struct PassMemory {
  uint64_t warp_sums[kPassWarps];
  Bits ordered[kItems * kDigits];
  Position ordered_positions[kItems * kDigits];
  uint32_t counters[kPassWarps][kDigits];
  uint32_t row_minus_tile[kDigits];  // from a digit's slots in the ordered tile to its places in the row
};

// A block's work in one pass. Each warp takes a stretch of the tile, with its lanes side by side.
template <class Bits, int kItems>
class PassTile {
 public:
  static constexpr int kSize = kItems * kDigits;

  __device__ PassTile(const RadixPass<Bits>& pass, PassMemory<Bits, kItems>& shared)
      : pass_(pass), shared_(shared), counters_(shared.counters[warp()]) {
#pragma unroll
    for (int digit = 0; digit < kDigits; digit += kWarp) counters_[digit + lane()] = 0;
    __syncwarp();
    // Blocks start in order, as CUB's scans also assume, so a block waits only for blocks that have started.
    row_ = blockIdx.x / pass.tiles_per_row;
    tile_ = blockIdx.x % pass.tiles_per_row;
    size_ = static_cast<int>(smaller<uint32_t>(kSize, pass.length - tile_ * kSize));
  }

  __device__ void run() {
    const int warp_size = size_ - warp() * kWarp * kItems;
    if (warp_size >= kWarp * kItems) {
      read_and_count([](int /*item*/) { return true; });
    } else if (warp_size > 0) {
      read_and_count([&](int item) { return item * kWarp < warp_size - lane(); });
    }
    __syncthreads();
    assign_slots();
    __syncthreads();
    // The vote shows the compiler that the warp stays together.
    if (__any_sync(cuda::kAllLanes, warp_size > 0)) order_items();
    if (tile_ > 0) {
      start_in_row_ = look_back();
      report(pass_.placed_stage(), start_in_row_ + count_);
    }
    shared_.row_minus_tile[threadIdx.x] = start_in_row_ - start_in_tile_;
    __syncthreads();
    pass_.target_positions.wide ? write<int64_t>() : write<uint32_t>();
  }

 private:
  static constexpr int kWarp = cuda::kWarp;

  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ static int warp() { return threadIdx.x / kWarp; }
  __device__ int64_t row_in_buffer() const { return int64_t{row_} * pass_.length; }

  // Missing items take the last digit, and so the last slots. No tile reads the last tile's reports.
  template <class Exists>
  __device__ void read_and_count(Exists exists) {
    const Position first = tile_ * kSize + warp() * kWarp * kItems + lane();
    const int64_t row_start = pass_.number == 0 ? pass_.rows.offsets(row_).of[kInput] : row_in_buffer();
    const Bits* const source = pinned(pass_.source + row_start + first);
#pragma unroll
    for (int i = 0; i < kItems; ++i) elements_[i] = exists(i) ? source[i * kWarp] : Bits{};
    if (pass_.source_positions) {
      const Position* const carried = pinned(pass_.source_positions + row_in_buffer() + first);
#pragma unroll
      for (int i = 0; i < kItems; ++i) positions_[i] = exists(i) ? carried[i * kWarp] : 0;
    } else {
#pragma unroll
      for (int i = 0; i < kItems; ++i) positions_[i] = first + i * kWarp;
    }
    pass_.order.with_key([&](auto key) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const uint32_t digit = pass_.digit_of(key(elements_[i])) | (exists(i) ? 0 : kDigits - 1);
        atomicAdd(&counters_[digit], 1);
        packed_digits_[i / 4] = (i % 4 == 0 ? 0 : packed_digits_[i / 4] * kDigits) + digit;
      }
    });
  }

  __device__ volatile uint64_t* own_report() const {
    return pass_.reports + (int64_t{row_} * pass_.tiles_per_row + tile_) * kDigits + threadIdx.x;
  }
  __device__ void report(uint32_t stage, uint32_t count) const {
    *own_report() = Report::of(stage, count).word;
  }

  __device__ uint64_t sum_over_lower_threads(uint64_t value) const {
    uint64_t sum = value;
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const uint64_t lower = __shfl_up_sync(cuda::kAllLanes, sum, distance);
      if (lane() >= distance) sum += lower;
    }
    if (lane() == kWarp - 1) shared_.warp_sums[warp()] = sum;
    __syncthreads();
#pragma unroll
    for (int lower = 0; lower < kPassWarps - 1; ++lower) sum += lower < warp() ? shared_.warp_sums[lower] : 0;
    return sum - value;
  }

  // Turns each warp's count of this thread's digit into its first slot. A row's first tile also finds where
  // the digit starts in the row, in the upper half of the same sum.
  __device__ void assign_slots() {
    const uint32_t total = tile_ == 0 ? pass_.totals[int64_t{row_} * kDigits + threadIdx.x] : 0;
    count_ = 0;
#pragma unroll
    for (const auto& of_warp : shared_.counters) count_ += of_warp[threadIdx.x];
    if (tile_ > 0) report(pass_.counted_stage(), count_);
    const uint64_t starts = sum_over_lower_threads(uint64_t{total} << 32 | count_);
    start_in_tile_ = static_cast<uint32_t>(starts);
    start_in_row_ = starts >> 32;
    if (tile_ == 0) report(pass_.placed_stage(), start_in_row_ + count_);
    uint32_t slot = start_in_tile_;
#pragma unroll
    for (auto& of_warp : shared_.counters) {
      const uint32_t in_warp = of_warp[threadIdx.x];
      of_warp[threadIdx.x] = slot;
      slot += in_warp;
    }
  }

  __device__ void order_items() {
    const uint32_t lower_lanes = (1U << lane()) - 1;
    const uint32_t higher_lanes = ~lower_lanes << 1;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const uint32_t digit = __byte_perm(packed_digits_[i / 4], 0, 0x4443 - i % 4);
      const uint32_t alike = lanes_with(digit);
      const uint32_t slot = counters_[digit] + __popc(alike & lower_lanes);
      __syncwarp();
      if ((alike & higher_lanes) == 0) counters_[digit] = slot + 1;
      __syncwarp();
      shared_.ordered[slot] = elements_[i];
      shared_.ordered_positions[slot] = positions_[i];
    }
  }

  // Where this tile's run of this thread's digit starts in the row.
  __device__ uint32_t look_back() const {
    constexpr int kWindow = kTuning.look_back_window;
    const volatile uint64_t* const own = own_report();
    uint32_t start = 0;
    for (int nearest = 1;;) {
      Report window[kWindow];
#pragma unroll
      for (int i = 0; i < kWindow; ++i) window[i].word = own[-smaller<int>(nearest + i, tile_) * kDigits];
#pragma unroll
      for (const Report& earlier : window) {
        if (earlier.stage() < pass_.counted_stage()) break;
        start += earlier.count();
        if (earlier.stage() == pass_.placed_stage()) return start;
        ++nearest;
      }
    }
  }

  template <class Index>
  __device__ void write() const {
    const RowLayout::Offsets at = pass_.is_last
                                      ? pass_.rows.offsets(row_)
                                      : RowLayout::Offsets{{0, row_in_buffer(), row_in_buffer(), 0}};
    Bits* const target = pinned(pass_.target + at.of[kValues]);
    Index* const indices = pinned(static_cast<Index*>(pass_.target_positions.data) + at.of[kIndices]);
    const auto first_index = static_cast<Index>(at.of[kNumbering] + pass_.target_positions.base);
    const auto step = static_cast<Index>(pass_.numbering_step);
    const bool has_values = pass_.target != nullptr;
    const bool has_indices = pass_.target_positions.data != nullptr;
    pass_.order.with_key([&](auto key) {
      const auto write_slot = [&](int slot) {
        const Bits element = shared_.ordered[slot];
        const Index index = computed_here<Index>(first_index + shared_.ordered_positions[slot] * step);
        const uint32_t place = shared_.row_minus_tile[pass_.digit_of(key(element))] + slot;
        if (has_values) target[place] = element;
        if (has_indices) indices[place] = index;
      };
      if (size_ == kSize) {
#pragma unroll
        for (int i = 0; i < kItems; ++i) write_slot(i * kDigits + threadIdx.x);
      } else {
#pragma unroll 4
        for (int slot = threadIdx.x; slot < size_; slot += kDigits) write_slot(slot);
      }
    });
  }

  const RadixPass<Bits>& pass_;
  PassMemory<Bits, kItems>& shared_;
  uint32_t* counters_;  // this warp's
  uint32_t row_;
  uint32_t tile_;
  int size_;

  Bits elements_[kItems];
  Position positions_[kItems];
  uint32_t packed_digits_[kItems / 4];

  // Of this thread's digit.
  uint32_t count_;
  uint32_t start_in_tile_;
  uint32_t start_in_row_;
};

template <class Bits, int kItems, int kBlocks>
__global__ void __launch_bounds__(kDigits, kBlocks) radix_pass(const __grid_constant__ RadixPass<Bits> pass) {
  extern __shared__ uint64_t pass_memory[];
  join_chain();
  PassTile<Bits, kItems>(pass, *reinterpret_cast<PassMemory<Bits, kItems>*>(pass_memory)).run();
}

}  // namespace sorus::primitives::gpu
