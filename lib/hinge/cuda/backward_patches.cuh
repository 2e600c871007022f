// The backward pass by patches.
#pragma once

#include "hinge/cuda/gradients.cuh"
#include "hinge/cuda/mixed_patch.cuh"

namespace sorus::hinge::gpu {

// By the whole block, with counters that start at zero: numbers the walks so that those of one leaf are
// consecutive.
template <class Patch, class Real>
__device__ __forceinline__ void sort_by_leaf(const Patch& patch, const PatchRoutes<Real>& routes,
                                             int* counters, int (&jobs)[kTreesPerThread]) {
#pragma unroll
  for (int lane = 0; lane < kTreesPerThread; ++lane) {
    jobs[lane] = patch.has(lane) ? atomicAdd(counters + patch.leaf(routes, lane), 1) : -1;
  }
  __syncthreads();
  // The order of the leaves is free, so each one's first walk just claims a range for all of them.
#pragma unroll
  for (int lane = 0; lane < kTreesPerThread; ++lane) {
    int& counter = counters[patch.leaf(routes, lane)];
    if (jobs[lane] == 0) counter = atomicAdd(counters + kMostPatchWalks, counter);
  }
  __syncthreads();
#pragma unroll
  for (int lane = 0; lane < kTreesPerThread; ++lane) {
    if (patch.has(lane)) jobs[lane] += counters[patch.leaf(routes, lane)];
  }
}

// By the whole block: adds each walk's slope to the gradients of x and of the thresholds.
template <class Weight, class Data, class Real>
__device__ __forceinline__ void spread_slopes(const Problem<Real>& problem, const PatchPlan& plan,
                                              PackedNodes<Real> packed, const int (&jobs)[kTreesPerThread],
                                              const Gradients<Real>& gradients,
                                              const Records<Real>& records) {
  const Sizes& sizes = problem.sizes;
  const Patch<Weight, Data> patch(problem, plan);
  const BackwardMemory<Real> memory(plan);
  Real* dthresholds = gradients.thresholds + patch.first_tree() * sizes.nodes;
  const bool has_dx_sheet = gradients.x && plan.dx.size > 0;

  if (patch.has(0)) {
    uint32_t nodes[kTreesPerThread];
    Real slopes[kTreesPerThread];
    int64_t channels[kTreesPerThread];
#pragma unroll
    for (int lane = 0; lane < kTreesPerThread; ++lane) {
      const int job = patch.has(lane) ? jobs[lane] : jobs[0];
      nodes[lane] = memory.jobs[padded(job)].node;
      slopes[lane] = slope_of(memory.jobs[padded(job)].margin, sizes.width > 0 ? memory.dots[job] : 0);
    }
    with_nodes<Weight>(problem, packed, patch.first_tree(), [&](const auto& nodes_of) {
#pragma unroll
      for (int lane = 0; lane < kTreesPerThread; ++lane)
        channels[lane] = nodes_of(patch.tree(lane))(nodes[lane]).channel;
    });
    Real* own_dx = gradients.x + sizes.start_of(patch.sample(), sizes.channels);
    Real* own_sheet = memory.sheet + patch.column() * plan.dx.column_pitch;
#pragma unroll
    for (int lane = 0; lane < kTreesPerThread; ++lane) {
      if (!patch.has(lane)) continue;
      if (records) {
        const GradientJob<Real> job = memory.jobs[padded(jobs[lane])];
        records.write((patch.first_tree() + patch.tree(lane)) * sizes.samples + patch.sample(), slopes[lane],
                      abs(job.margin), job.node, job.leaf & (static_cast<uint32_t>(sizes.leaves()) - 1),
                      static_cast<uint32_t>(channels[lane]));
      }
      if (gradients.thresholds && nodes[lane] >> plan.column_bits == 0) {
        atomicAdd(memory.bins + (patch.tree(lane) << plan.column_bits) + nodes[lane], -slopes[lane]);
      } else {
        add_if(gradients.thresholds, dthresholds + patch.tree(lane) * sizes.nodes + nodes[lane],
               -slopes[lane]);
      }
      if (has_dx_sheet) {
        atomicAdd(own_sheet + static_cast<int>(channels[lane]) * plan.dx.channel_pitch, slopes[lane]);
      } else {
        add_if(gradients.x, own_dx + channels[lane] * sizes.positions, slopes[lane]);
      }
    }
  }
  __syncthreads();

  for (int i = threadIdx.x; i < plan.walks(); i += blockDim.x) {
    add_if(memory.bins[i] != 0, dthresholds + (i >> plan.column_bits) * sizes.nodes + patch.column(),
           memory.bins[i]);
  }
  if (!has_dx_sheet) return;
  const auto share = patch.share_of(plan.dx);
  emit(gradients.x + sizes.start_of(share.sample, sizes.channels) + share.first_channel * sizes.positions,
       share.step * sizes.positions, share.cells, plan.groups > 1,
       [&](int i) { return memory.sheet[share.first_cell + i * share.cell_step]; });
}

template <class Kind, bool kMixed, class Real, class Weight, class Data, int Length, int Chunks>
__global__ void __launch_bounds__(kMostPatchThreads, 4)
    backward_patches(const __grid_constant__ Problem<Real> problem, const __grid_constant__ PatchPlan plan,
                     PackedNodes<Real> packed, Teams teams, const Vector<Weight, Length>* weights,
                     const __grid_constant__ Upstream<Real> upstream,
                     const __grid_constant__ Targets<Real> targets) {
  const Sizes& sizes = problem.sizes;
  const Patch<Weight, Data> patch(problem, plan);
  const BackwardMemory<Real> memory(plan);
  for (Real* sum = memory.dots + threadIdx.x; sum < memory.bins + plan.walks(); sum += blockDim.x) *sum = 0;
  patch.load_x(memory.sheet);
  if (packed.data) cuda::wait_for_last_kernel();
  const PatchRoutes<Real> routes = patch.template route<Kind, Keep::kNode>(memory.sheet, packed);

  int jobs[kTreesPerThread];
  if (plan.sorts) sort_by_leaf(patch, routes, reinterpret_cast<int*>(memory.dots), jobs);
#pragma unroll
  for (int lane = 0; lane < kTreesPerThread; ++lane) {
    const auto place = patch.place(lane);
    if (!plan.sorts) jobs[lane] = place.run * patch.run_rows() + place.row;
    if (!patch.has(lane)) continue;
    const auto row = kMixed ? patch.mixed_row(upstream.rows)
                            : static_cast<uint32_t>(place.run * patch.run_stride() + place.row);
    memory.jobs[padded(jobs[lane])] = {routes.margin[lane], patch.leaf(routes, lane), row, routes.node[lane]};
  }
  __syncthreads();

  cuda::wait_for_last_kernel();
  const Gradients<Real> gradients = targets.of_block(plan.groups);
  auto* words = reinterpret_cast<uint4*>(memory.sheet);
  for (int i = threadIdx.x; i < plan.dx.size * sizeof(Real) / sizeof(uint4); i += blockDim.x) words[i] = {};
  const int64_t first_leaf = sizes.weight_row(patch.first_tree(), 0);
  weights += first_leaf * teams.row;
  Real* dweights = gradients.weights ? gradients.weights + first_leaf * sizes.width : nullptr;
  if constexpr (kMixed) {
    visit_mixed_rows<Chunks, Real, Weight, Data>(problem, plan, jobs, teams, weights, upstream, dweights,
                                                 targets.linear);
  } else {
    const auto* grad = static_cast<const Vector<Data, Length>*>(upstream.grad.data);
    visit_rows<Chunks>(memory.jobs, memory.dots, patch.walks(), teams, weights,
                       grad + patch.first_walk() * teams.row, OwnRows{}, dweights);
  }
  if (!gradients.x && !gradients.thresholds && !targets.records) return;
  __syncthreads();
  spread_slopes<Weight, Data>(problem, plan, packed, jobs, gradients, targets.records);
}

// Patches record magnitudes, which for leaves of one output still lack their factor; see Records.
template <class Real>
__global__ void finish_scales(Sizes sizes, Upstream<Real> upstream, Real* scales) {
  for (int64_t at = first_item(); at < sizes.walks(); at += item_stride()) {
    const int64_t tree = at / sizes.samples;
    scales[at] *= upstream.at(sizes, sizes.start_of(at - tree * sizes.samples, upstream.rows), tree, 0);
  }
}

template <class Kind, bool kMixed, class Real>
void backward_by_patches(const Context& context, const Problem<Real>& problem, const Upstream<Real>& upstream,
                         const PatchPlan& plan, const Targets<Real>& targets) {
  const Sizes& sizes = problem.sizes;
  const bool writes_all_of_dx = plan.dx.size > 0 && plan.groups == 1;
  const Preparation<Real> prepared(context, problem, plan.packs, targets.zeroing(!writes_all_of_dx));
  const cuda::Grid grid = {plan.blocks, plan.threads(), BackwardMemory<Real>::bytes(plan, kMixed),
                           plan.shared_percent};

  dispatch_stored(
      problem.weights, upstream.grad, [&]<class Weight, class Data>(const Weight* weights, const Data* rows) {
        const auto launch = [&]<int Length, int Chunks>() {
          cuda::launch(context, backward_patches<Kind, kMixed, Real, Weight, Data, Length, Chunks>,
                       prepared.overlapped(grid), problem, plan, prepared.nodes(),
                       Teams(sizes.width / Length), reinterpret_cast<const Vector<Weight, Length>*>(weights),
                       upstream, targets);
        };
        if constexpr (sizeof(Real) == sizeof(float)) {
          if (fits_vectors(2, sizes.width, weights, rows, targets.weights.data))
            return launch.template operator()<2, 1>();
          if (sizes.width > kWarp) return launch.template operator()<1, 2>();
        }
        launch.template operator()<1, 1>();
      });
  if (targets.records && sizes.width == 1)
    cuda::launch(context, finish_scales<Real>, cuda::grid_over(sizes.walks()), sizes, upstream,
                 targets.records.scales);
}

}  // namespace sorus::hinge::gpu
