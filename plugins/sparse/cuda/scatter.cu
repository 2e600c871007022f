// Kernels with a group of threads for each entry.
#include "keys.cuh"

namespace sorus::sparse {
namespace gpu {
namespace {

constexpr int kRows = 4;  // of each thread

// The entries of one thread, and its columns of them.
struct Share {
  int64_t first;
  int step;
  int64_t column;

  __device__ explicit Share(const RowGrid& grid)
      : first(grid.band(blockIdx.x) * kRows * grid.groups() + grid.group()),
        step(grid.groups()),
        column(grid.column(blockIdx.x)) {}

  __device__ int64_t entry(int i) const { return first + i * step; }
};

cuda::Grid blocks_for(int64_t entries, const RowGrid& grid) {
  return {divide_up(entries, kRows * grid.groups()) * grid.chunks(), kThreads};
}

__global__ void __launch_bounds__(kThreads)
    store_keys(const __grid_constant__ Coo coo, const __grid_constant__ Faults faults, KeyArray target,
               uint64_t bad_key) {
  join_chain();
  const int64_t first = int64_t{blockIdx.x} * kRows * kThreads + threadIdx.x;
  const int64_t end = coo.entries();
  const auto keys = read_keys<kRows>(coo, first, kThreads, end);
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int64_t entry = first + i * kThreads;
    if (target.data && entry < end) target.store(entry, keys.at[i] == kNoCell ? bad_key : keys.at[i]);
  }
  check_keys(coo, faults, keys, first, kThreads, end);
}

struct Scattering {
  Scatter scatter;
  Coo coo;
  Faults faults;
  RowGrid grid;
};

template <class Element, int kCount>
__global__ void __launch_bounds__(kThreads) scatter_distinct(const __grid_constant__ Scattering job) {
  using Part = Vector<Element, kCount>;
  join_chain();
  const Scatter& scatter = job.scatter;
  const Share share(job.grid);
  const bool in_row = share.column < scatter.type.width;
  Part terms[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (in_row && share.entry(i) < job.coo.capacity)
      terms[i] = scatter.read<Element, kCount>(share.entry(i), share.column);
  }
  const auto keys = read_keys<kRows>(job.coo, share.first, share.step, job.coo.capacity);
  Element* targets[kRows];
  Part old[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    targets[i] = in_row && keys.at[i] != kNoCell ? scatter.dense.at<Element, kCount>(keys.at[i], share.column)
                                                 : nullptr;
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (targets[i] && scatter.adds) old[i] = Part::load(targets[i]);
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (targets[i])
      (scatter.adds ? scatter.added(old[i], primitives::widen(terms[i])) : terms[i]).store(targets[i]);
  }
  if (share.column == 0) check_keys(job.coo, job.faults, keys, share.first, share.step, job.coo.capacity);
}

template <class Element>
__device__ void add_atomically(Element* target, Element term) {
  using Word = std::conditional_t<std::is_same_v<Element, uint64_t>, unsigned long long, Element>;
  atomicAdd(reinterpret_cast<Word*>(target), Word{term});
}

// Additions to one address queue up, so the lanes that share one first sum their terms.
template <class Element>
__global__ void __launch_bounds__(kThreads) scatter_atomically(const __grid_constant__ Scattering job) {
  join_chain();
  const Scatter& scatter = job.scatter;
  const Share share(job.grid);
  const bool in_row = share.column < scatter.type.width;
  Element terms[kRows]{};
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (in_row && share.entry(i) < job.coo.capacity)
      terms[i] = scatter.read<Element, 1>(share.entry(i), share.column).at[0];
  }
  const auto keys = read_keys<kRows>(job.coo, share.first, share.step, job.coo.capacity);
  const int lane = threadIdx.x % cuda::kWarp;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    Element* const target =
        in_row && keys.at[i] != kNoCell ? scatter.dense.at<Element>(keys.at[i], share.column) : nullptr;
    const uint32_t alike = __match_any_sync(cuda::kAllLanes, reinterpret_cast<unsigned long long>(target));
    const bool leads = target && __ffs(alike) - 1 == lane;
    auto sum = primitives::widen(terms[i]);
    for (uint32_t others = leads ? alike & (alike - 1) : 0; __any_sync(cuda::kAllLanes, others);
         others &= others - 1) {
      const Element other = __shfl_sync(cuda::kAllLanes, terms[i], __ffs(others) - 1);
      if (others) sum += other;
    }
    if (leads) add_atomically(target, primitives::narrow<Element>(scatter.alpha(sum)));
  }
  if (share.column == 0) check_keys(job.coo, job.faults, keys, share.first, share.step, job.coo.capacity);
}

template <class Word, int kCount>
__global__ void __launch_bounds__(kThreads)
    fetch_rows(const __grid_constant__ Fetch job, const RowGrid grid) {
  join_chain();
  const Share share(grid);
  if (share.column >= job.type.width) return;
  uint64_t cells[kRows];
  Vector<Word, kCount> parts[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) cells[i] = share.entry(i) < job.count ? job.cells[share.entry(i)] : kNoCell;
#pragma unroll
  for (int i = 0; i < kRows; ++i) parts[i] = job.read<Word, kCount>(cells[i], share.column);
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (share.entry(i) < job.count)
      parts[i].store(static_cast<Word*>(job.values) + share.entry(i) * job.type.width + share.column);
  }
}

}  // namespace
}  // namespace gpu

template <>
void Steps<Gpu>::read_keys(const Context& context, const Coo& coo, const Faults& faults, KeyArray keys,
                           uint64_t bad_key) {
  gpu::launch_in_chain(context, gpu::store_keys, gpu::blocks_for(coo.capacity, {1, 1}), coo, faults, keys,
                       bad_key);
}

template <>
void Steps<Gpu>::scatter_entries(const Context& context, const Scatter& job, const Coo& coo,
                                 const Faults& faults) {
  gpu::dispatch_vectors(job.type.dtype, gpu::allows_vectors(job.values, job.dense, job.type),
                        [&]<class Element>(Element, auto count) {
                          const gpu::RowGrid grid(job.type.width, count);
                          gpu::launch_in_chain(context, gpu::scatter_distinct<Element, count>,
                                               gpu::blocks_for(coo.capacity, grid), {job, coo, faults, grid});
                        });
}

template <>
void Steps<Gpu>::accumulate(const Context& context, const Scatter& job, const Coo& coo,
                            const Faults& faults) {
  dispatch_accumulated(job.type.dtype, [&]<class Element>(Element) {
    const gpu::RowGrid grid(job.type.width, 1);
    gpu::launch_in_chain(context, gpu::scatter_atomically<Element>, gpu::blocks_for(coo.capacity, grid),
                         {job, coo, faults, grid});
  });
}

template <>
void Steps<Gpu>::fetch(const Context& context, const Fetch& job) {
  dispatch_bits(job.type.dtype.bits, [&]<class Word>(Word) {
    constexpr int kLong = sizeof(Word) == 8 ? 1 : gpu::kVector;
    const bool is_long = gpu::allows_vectors(job.values, job.source, job.type);
    const gpu::RowGrid grid(job.type.width, is_long ? kLong : 1);
    gpu::launch_in_chain(context, is_long ? gpu::fetch_rows<Word, kLong> : gpu::fetch_rows<Word, 1>,
                         gpu::blocks_for(job.count, grid), job, grid);
  });
}

}  // namespace sorus::sparse
