// Rows of any length, spread over the whole card: one kernel counts every digit, and one pass for each
// digit moves the elements, from the lowest digit up.
#include "primitives/cuda/radix_pass.cuh"
#include "primitives/cuda/tuning.hpp"

namespace sorus::primitives::gpu {
namespace {

constexpr int kCountingThreads = kDigits;
constexpr int kCountingBatch = 16;

template <class Bits>
struct Counting {
  KeyOrder<Bits> order;
  const Bits* input;
  int passes;
  uint32_t row_count;
  int64_t length;
  uint32_t piece_length;
  uint32_t pieces_per_row;
  uint32_t* totals;  // for each pass, row and digit
  RowLayout rows;
};

template <class Bits>
__global__ void __launch_bounds__(kCountingThreads) count_digits(const __grid_constant__ Counting<Bits> job) {
  constexpr int kMostPasses = sizeof(Bits);
  __shared__ uint32_t counts[kMostPasses][kDigits];
  for (auto& of_pass : counts) of_pass[threadIdx.x] = 0;
  __syncthreads();
  cuda::let_next_kernel_start();

  const uint32_t row = blockIdx.x / job.pieces_per_row;
  const int64_t begin = int64_t{blockIdx.x % job.pieces_per_row} * job.piece_length;
  const Bits* source = job.input + job.rows.offsets(row).of[kInput] + begin + threadIdx.x;
  constexpr int kStep = kCountingBatch * kCountingThreads;
  for (int64_t left = smaller<int64_t>(job.piece_length, job.length - begin) - threadIdx.x; left > 0;
       left -= kStep, source += kStep) {
    const auto remaining = static_cast<int>(smaller<int64_t>(left, kStep));
    Bits elements[kCountingBatch];
#pragma unroll
    for (int i = 0; i < kCountingBatch; ++i) {
      elements[i] = i * kCountingThreads < remaining ? source[i * kCountingThreads] : Bits{};
    }
#pragma unroll
    for (int i = 0; i < kCountingBatch; ++i) {
      if (i * kCountingThreads >= remaining) break;
      const Bits key = job.order.key(elements[i]);
#pragma unroll
      for (int pass = 0; pass < kMostPasses; ++pass) {
        atomicAdd(&counts[pass][(key >> pass * kDigitBits) % kDigits], 1);
      }
    }
  }
  __syncthreads();
  for (int pass = 0; pass < job.passes; ++pass) {
    const uint32_t count = counts[pass][threadIdx.x];
    if (count > 0) {
      atomicAdd(&job.totals[(int64_t{job.row_count} * pass + row) * kDigits + threadIdx.x], count);
    }
  }
}

template <class Bits>
void count_all_digits(const Context& context, const RowSort& problem, int passes, uint32_t* totals) {
  const int64_t wanted_blocks =
      int64_t{context.device().processors} * kTuning.counting_blocks_per_multiprocessor;
  const int64_t wanted_pieces = larger<int64_t>(wanted_blocks / problem.row_count(), 1);
  const int64_t piece_length = smaller<int64_t>(
      round_up(divide_up(problem.length(), wanted_pieces), kCountingBatch * kCountingThreads), 1 << 30);
  const int64_t pieces = divide_up(problem.length(), piece_length);
  cuda::launch(context, count_digits<Bits>, {problem.row_count() * pieces, kCountingThreads},
               {.order = {problem.dtype, problem.ordering},
                .input = static_cast<const Bits*>(problem.input),
                .passes = passes,
                .row_count = static_cast<uint32_t>(problem.row_count()),
                .length = problem.length(),
                .piece_length = static_cast<uint32_t>(piece_length),
                .pieces_per_row = static_cast<uint32_t>(pieces),
                .totals = totals,
                .rows = problem.rows});
}

// kBlocks is how many blocks of a pass should fit in a multiprocessor's registers.
template <class Bits, int kItems, int kBlocks>
void sort_by_digits(const Context& context, const RowSort& problem, Buffers spare) {
  const auto passes = static_cast<int>(divide_up(problem.key_bits, kDigitBits));
  const int64_t rows = problem.row_count();
  const int64_t tiles_per_row = divide_up(problem.length(), kDigits * kItems);

  // The passes alternate between two buffers so that the last reads `apart`. The other can then be the
  // outputs' memory, unless the first pass would write there while it reads the input from there.
  Buffers borrowed = problem.borrow_outputs();
  if (passes % 2 == 1 && borrowed.keys == problem.input) borrowed.keys = nullptr;
  const auto complete = [&](Buffers offered, bool is_used) {
    const int64_t count = is_used ? problem.count() : 0;
    return CompletedBuffers(context, offered, count * sizeof(Bits), problem.indices.data ? count : 0);
  };
  const CompletedBuffers apart = complete(spare, passes > 1);
  const CompletedBuffers other = complete(borrowed, passes > 2);

  const int64_t report_count = rows * tiles_per_row * kDigits;
  const int64_t total_count = passes * rows * kDigits;
  const int64_t words = report_count + total_count / 2;
  const Scratch<uint64_t> ledger(context, words);
  cuda::check(cudaMemsetAsync(ledger.data(), 0, words * sizeof(uint64_t), cuda::stream_of(context)),
              "clearing scratch");
  auto* const totals = reinterpret_cast<uint32_t*>(ledger.data() + report_count);
  count_all_digits<Bits>(context, problem, passes, totals);

  RadixPass<Bits> pass{.order = {problem.dtype, problem.ordering},
                       .length = static_cast<uint32_t>(problem.length()),
                       .tiles_per_row = static_cast<uint32_t>(tiles_per_row),
                       .source = static_cast<const Bits*>(problem.input),
                       .reports = ledger.data(),
                       .rows = problem.rows};
  for (; pass.number < passes; ++pass.number) {
    const Buffers& buffers = (passes - pass.number) % 2 == 0 ? apart : other;
    pass.is_last = pass.number == passes - 1;
    pass.target = static_cast<Bits*>(pass.is_last ? problem.values : buffers.keys);
    pass.target_positions = pass.is_last ? problem.indices : IndexOutput{buffers.positions};
    pass.numbering_step = pass.is_last ? problem.along.stride[kNumbering] : 1;
    pass.totals = totals + pass.number * rows * kDigits;
    launch_in_chain(context, radix_pass<Bits, kItems, kBlocks>,
                    {rows * tiles_per_row, kDigits, sizeof(PassMemory<Bits, kItems>)}, pass);
    pass.source = pass.target;
    pass.source_positions = buffers.positions;
  }
}

}  // namespace

void radix_sort(const Context& context, const RowSort& problem, Buffers spare) {
  dispatch_bits(problem.dtype.bits, [&]<class Bits>(Bits) {
    constexpr int kLarge = sizeof(Bits) == 8 ? kTuning.large_tile_items_of_64_bits : kTuning.large_tile_items;
    constexpr int kSmall = kTuning.small_tile_items;
    const SorusDeviceInfo& device = context.device();
    const bool fits_twice =
        2 * sizeof(PassMemory<Bits, kLarge>) <= static_cast<size_t>(device.shared_memory_bytes);
    const int64_t small_tiles = divide_up(problem.count(), kSmall * kDigits);
    const bool fills_card = small_tiles > int64_t{device.processors} * kTuning.small_tiles_per_multiprocessor;
    if (fits_twice && fills_card && problem.length() >= kLarge * kDigits) {
      return sort_by_digits<Bits, kLarge, 2>(context, problem, spare);
    }
    sort_by_digits<Bits, kSmall, 3>(context, problem, spare);
  });
}

}  // namespace sorus::primitives::gpu
