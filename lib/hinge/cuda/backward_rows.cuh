// The backward pass from records: each walk's row of grad meets its leaf's row of weights.
#pragma once

#include "hinge/cuda/gradients.cuh"
#include "hinge/cuda/records.cuh"

namespace sorus::hinge::gpu {

// Offsets count vectors.
template <class Real>
struct alignas(16) RowJob {
  int64_t leaf;
  Real magnitude;
  Real dot;
};

struct RowShape {
  int64_t row;    // vectors
  int lane_bits;  // a row has 4 to 32 lanes
  int walks;      // that a warp takes at once
  int prefetch;
};

inline constexpr int kRowsAtOnce = 4;

// Sums each of four values over a row's lanes. Lane i of the row's first four gets the i-th sum.
template <class Real>
__device__ Real sum_four(const Real (&values)[kRowsAtOnce], int lane, int lane_bits) {
  const auto merge = [&](Real even, Real odd, int bit) {
    return (lane & bit ? odd : even) + __shfl_xor_sync(kAllLanes, lane & bit ? even : odd, bit);
  };
  Real sum = merge(merge(values[0], values[1], 1), merge(values[2], values[3], 1), 2);
  for (int bit = 2; bit < lane_bits; ++bit) sum += __shfl_xor_sync(kAllLanes, sum, 1 << bit);
  return sum;
}

// By one warp, for `count` jobs. grad_of(i) gives a job's row of grad; add(leaf offset, vector) adds to
// the gradient of the weights.
template <class Real, class Weight, int Length, class GradOf, class Add>
__device__ __forceinline__ void visit_rows(RowShape shape, RowJob<Real>* jobs, int count, const Vector<Weight, Length>* weights,
                                           bool needs_dots, const GradOf& grad_of, const Add& add) {
  const int lane = threadIdx.x % kWarp;
  const int lanes = 1 << shape.lane_bits;
  const int teams = kWarp >> shape.lane_bits;
  const int team = lane >> shape.lane_bits;
  const int member = lane & (lanes - 1);
  for (int first = 0; first < count; first += kRowsAtOnce * teams) {
    Real dots[kRowsAtOnce] = {};
    int64_t leaves[kRowsAtOnce];
    Real magnitudes[kRowsAtOnce];
    decltype(grad_of(0)) rows[kRowsAtOnce];
#pragma unroll
    for (int i = 0; i < kRowsAtOnce; ++i) {
      const int job = smaller(first + i * teams + team, count - 1);
      const RowJob<Real> loaded = jobs[job];
      leaves[i] = loaded.leaf;
      magnitudes[i] = loaded.magnitude;
      rows[i] = grad_of(job);
    }
#pragma unroll 1
    for (int64_t at = member; at < shape.row; at += lanes) {
      std::remove_cvref_t<decltype(*rows[0])> upstream[kRowsAtOnce];
      Vector<Weight, Length> leaf[kRowsAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        upstream[i] = load_streaming(rows[i] + at);
        if (needs_dots) leaf[i] = load_constant(weights + leaves[i] + at);
      }
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        Vector<Real, Length> scaled;
#pragma unroll
        for (int j = 0; j < Length; ++j) {
          scaled.of[j] = magnitudes[i] * Real(upstream[i].of[j]);
          dots[i] += Real(leaf[i].of[j]) * Real(upstream[i].of[j]);
        }
        if (first + i * teams + team < count) add(leaves[i], at, scaled);
      }
    }
    const Real dot = sum_four(dots, lane, shape.lane_bits);
    __syncwarp();
    const int job = first + member * teams + team;
    if (member < kRowsAtOnce && job < count) jobs[job].dot = dot;
  }
  __syncwarp();
}

template <class T>
__device__ void prefetch_row(const T* row, int64_t count) {
  const int bytes = static_cast<int>(smaller<int64_t>(count * sizeof(T), 512));
  for (int at = 0; at < bytes; at += 64) asm volatile("prefetch.global.L2 [%0];" ::"l"(reinterpret_cast<const char*>(row) + at));
}

template <class Real>
__device__ void add_to_dx(const Sizes& sizes, const StoredNodes<Real>& nodes, Real* dx, Walk which,
                          const Record<Real, Keep::kNode>& record, Real slope) {
  const int64_t channel =
      sizes.channels <= UINT32_MAX ? record.channel : nodes[which.tree * sizes.nodes + record.node].channel;
  atomicAdd(dx + sizes.start_of(which.sample, sizes.channels) + channel * sizes.positions, slope);
}

// Takes walks in the order of grad, and adds to the gradients in memory.
template <class Real, class Weight, class Data, int Length>
__global__ void __launch_bounds__(256)
    scatter_rows(Sizes sizes, StoredNodes<Real> nodes, RowShape shape, const Record<Real, Keep::kNode>* records,
                 const Vector<Weight, Length>* weights, const Vector<Data, Length>* grad, Gradients<Real> gradients) {
  const int lane = threadIdx.x % kWarp;
  RowJob<Real>* jobs = shared_memory<RowJob<Real>>() + threadIdx.x - lane;
  const int64_t first = first_item() / kWarp * shape.walks;
  if (first >= sizes.walks()) return;
  const int count = static_cast<int>(smaller<int64_t>(sizes.walks() - first, shape.walks));
  grad += first * shape.row;
  const int own = smaller(lane, count - 1);
  if (shape.prefetch) prefetch_row(grad + own * shape.row, shape.row);
  const Walk which = Walk::numbered(sizes, first + own);
  const auto record = records[which.record(sizes)];
  jobs[lane] = {sizes.weight_row(which.tree, record.leaf) * shape.row, abs(record.margin), 0};
  __syncwarp();
  auto* dweights = reinterpret_cast<Vector<Real, Length>*>(gradients.weights);
  visit_rows(
      shape, jobs, count, weights, gradients.needs_slopes(), [&](int job) { return grad + job * shape.row; },
      [&](int64_t leaf, int64_t at, const Vector<Real, Length>& value) {
        if (dweights) atomic_add(dweights + leaf + at, value);
      });
  if (lane >= count) return;
  const Real slope = slope_of(record.margin, jobs[lane].dot);
  if (gradients.thresholds) atomicAdd(gradients.thresholds + which.tree * sizes.nodes + record.node, -slope);
  if (gradients.x) add_to_dx(sizes, nodes, gradients.x, which, record, slope);
}

// A block takes a slice of the samples through one tree, whose gradients it sums in shared memory.
template <class Real, class Weight, class Data, int Length>
__global__ void __launch_bounds__(1024)
    gather_rows(Sizes sizes, StoredNodes<Real> nodes, RowShape shape, int64_t slice, const Record<Real, Keep::kNode>* records,
                const Vector<Weight, Length>* weights, const Vector<Data, Length>* grad, Gradients<Real> gradients) {
  const int lane = threadIdx.x % kWarp;
  RowJob<Real>* jobs = shared_memory<RowJob<Real>>() + threadIdx.x - lane;
  auto* all_starts = reinterpret_cast<int64_t*>(shared_memory<RowJob<Real>>() + blockDim.x);
  int64_t* starts = all_starts + threadIdx.x - lane;
  Real* leaf_sums = reinterpret_cast<Real*>(all_starts + blockDim.x);
  const int vectors = static_cast<int>(sizes.leaves() * shape.row);
  Real* node_sums = leaf_sums + vectors * Length;
  for (int i = threadIdx.x; i < vectors * Length + sizes.nodes; i += blockDim.x) leaf_sums[i] = 0;
  __syncthreads();

  const int64_t tree = blockIdx.x % static_cast<unsigned>(sizes.trees);
  const int64_t begin = blockIdx.x / static_cast<unsigned>(sizes.trees) * slice;
  const int64_t end = smaller(begin + slice, sizes.samples);
  weights += tree * vectors;
  for (int64_t first = begin + threadIdx.x - lane; first < end; first += blockDim.x) {
    const int count = static_cast<int>(smaller<int64_t>(end - first, kWarp));
    const Walk which = {first + smaller(lane, count - 1), tree};
    const int64_t start = (sizes.start_of(which.sample, sizes.trees) + tree * sizes.positions) * shape.row;
    if (shape.prefetch) prefetch_row(grad + start, shape.row);
    const auto record = records[which.record(sizes)];
    jobs[lane] = {record.leaf * shape.row, abs(record.margin), 0};
    starts[lane] = start;
    __syncwarp();
    visit_rows(
        shape, jobs, count, weights, gradients.needs_slopes(), [&](int job) { return grad + starts[job]; },
        [&](int64_t leaf, int64_t at, const Vector<Real, Length>& value) {
#pragma unroll
          for (int j = 0; j < Length; ++j) atomicAdd(leaf_sums + j * vectors + static_cast<int>(leaf + at), value.of[j]);
        });
    if (lane < count) {
      const Real slope = slope_of(record.margin, jobs[lane].dot);
      if (gradients.thresholds) atomicAdd(node_sums + record.node, -slope);
      if (gradients.x) add_to_dx(sizes, nodes, gradients.x, which, record, slope);
    }
    __syncwarp();
  }
  __syncthreads();
  auto* dweights = reinterpret_cast<Vector<Real, Length>*>(gradients.weights) + tree * vectors;
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) {
    Vector<Real, Length> sum;
#pragma unroll
    for (int j = 0; j < Length; ++j) sum.of[j] = leaf_sums[j * vectors + i];
    atomic_add(dweights + i, sum);
  }
  if (!gradients.thresholds) return;
  for (int i = threadIdx.x; i < sizes.nodes; i += blockDim.x) atomicAdd(gradients.thresholds + tree * sizes.nodes + i, node_sums[i]);
}

template <class Kind, class Real>
void backward_rows(const Context& context, const Problem<Real>& problem, RealArray<Real> grad, Gradients<Real> gradients) {
  const Sizes& sizes = problem.sizes;
  const Records<Kind, Keep::kNode, Real> records(context, problem, gradients.zeroing(sizes));
  dispatch_stored(problem.weights, grad, [&]<class Weight, class Data>(const Weight* weights, const Data* rows) {
    const auto run = [&](auto length) {
      RowShape shape = {sizes.width / length, 2, kWarp, (int)TUNE("PREFETCH", 1)};
      while (shape.lane_bits < 5 && 1 << shape.lane_bits < shape.row) ++shape.lane_bits;
      const auto* weight_vectors = reinterpret_cast<const Vector<Weight, length>*>(weights);
      const auto* grad_vectors = reinterpret_cast<const Vector<Data, length>*>(rows);
      if (const int threads = TUNE("GATHER", 0); threads && gradients.weights) {
        const int64_t bytes = threads * (sizeof(RowJob<Real>) + 8) + (sizes.leaves() * sizes.width + sizes.nodes) * sizeof(Real);
        const int64_t slice = round_up(divide_up(sizes.samples, TUNE("SLICES", 4)), kWarp);
        if (bytes <= context.device().shared_memory_bytes)
        return cuda::launch(context, gather_rows<Real, Weight, Data, length>, {sizes.trees * divide_up(sizes.samples, slice), threads, bytes},
                     sizes, problem.nodes, shape, slice, records.data(), weight_vectors, grad_vectors, gradients);
      }
      while (shape.walks > (kRowsAtOnce * kWarp >> shape.lane_bits) && sizes.walks() < shape.walks * 32 * context.device().processors) shape.walks /= 2;
      const int threads = TUNE("SCATTER", 128);
      const cuda::Grid grid = {divide_up(sizes.walks(), shape.walks * threads / kWarp), threads, threads * int64_t{sizeof(RowJob<Real>)}};
      cuda::launch(context, scatter_rows<Real, Weight, Data, length>, grid, sizes, problem.nodes, shape, records.data(),
                   weight_vectors, grad_vectors, gradients);
    };
    dispatch_vector<Real>(sizes.width, run, weights, rows, gradients.weights);
  });
}

}  // namespace sorus::hinge::gpu
