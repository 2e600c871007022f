// The forward pass by patches.
#pragma once

#include "hinge/cuda/patch.cuh"
#include "hinge/cuda/prepare.cuh"

namespace sorus::hinge::gpu {

template <class Real>
struct alignas(2 * sizeof(Real)) OutputJob {
  Real magnitude;
  uint32_t leaf;  // counted from the patch's first
};

// Finds the row of a place in a piece by one multiplication. That is exact while place * row < 2^31, and a
// piece that is longer than that allows is a single row.
class RowFinder {
 public:
  explicit RowFinder(int row) : inverse_(row > 1 << 15 ? 0 : static_cast<uint32_t>(divide_up(int64_t{1} << 31, row))) {}
  __device__ uint32_t operator()(uint32_t place) const { return __umulhi(2 * place, inverse_); }

 private:
  uint32_t inverse_;
};

// By one warp: writes a piece of y as one flat array, in whole cache lines whatever the rows' length.
template <class Real, class Weight, class Data, int Length>
__device__ __forceinline__ void scale_rows(const OutputJob<Real>* jobs, int rows, int row, RowFinder row_of,
                                           const Vector<Weight, Length>* weights, Vector<Data, Length>* y) {
  constexpr int kInFlight = Length == 4 ? 4 : Length == 2 ? 8 : FWDFLIGHT;
  constexpr int kLine = smaller<int>(128 / sizeof(*y), kWarp);
  const int first = static_cast<int>(threadIdx.x % kWarp - reinterpret_cast<uintptr_t>(y) / sizeof(*y) % kLine);
  const uint32_t count = rows * row;
  const uint32_t row_bytes = row * sizeof(*weights);
  // With this bias, a job's leaf less its place in the piece is never negative.
  const char* source = reinterpret_cast<const char*>(weights + first) - int64_t{kMostPatchWalks} * row_bytes;
  y += first;
#pragma unroll 1
  for (int at = first; at < static_cast<int>(count); at += kInFlight * kWarp) {
    source = opaque(source);
    const auto exists = [&](int i) { return static_cast<uint32_t>(at + i * kWarp) < count; };
    Vector<Weight, Length> leaves[kInFlight];
    Real magnitudes[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t slot = smaller<uint32_t>(row_of(at + i * kWarp), rows - 1);
      const OutputJob<Real> job = jobs[slot];
      magnitudes[i] = job.magnitude;
      const auto* leaf = at_row<const Vector<Weight, Length>>(source, job.leaf + kMostPatchWalks - slot, row_bytes);
      if (exists(i)) leaves[i] = load_constant(leaf + i * kWarp);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      Vector<Data, Length> scaled;
#pragma unroll
      for (int j = 0; j < Length; ++j) store(scaled.of + j, magnitudes[i] * Real(leaves[i].of[j]));
      if (exists(i)) store_streaming(y + i * kWarp, scaled);
    }
    source += kInFlight * kWarp * sizeof(*weights);
    y += kInFlight * kWarp;
  }
}

// Jobs lie in the order of y, a run to a line. An odd pitch spares the banks.
SORUS_INLINE int output_slots(const PatchPlan& plan) { return plan.walks() + larger(plan.span, plan.trees); }

template <class Kind, class Real, class Weight, class Data, int Length>
__global__ void __launch_bounds__(kMostPatchThreads, FWDB)
    forward_patches(const __grid_constant__ Problem<Real> problem, const __grid_constant__ PatchPlan plan,
                    PackedNodes<Real> packed, int row, RowFinder row_of, int piece_rows, const Vector<Weight, Length>* weights,
                    Vector<Data, Length>* y) {
  const Patch<Weight, Data> patch(problem, plan);
  auto* jobs = shared_memory<OutputJob<Real>>();
  auto* sheet = reinterpret_cast<Real*>(jobs + output_slots(plan));
  patch.load_x(sheet);
  const PatchRoutes<Real> routes = patch.template route<Kind, Keep::kMagnitude>(sheet, packed);
  const int pitch = patch.run_rows() | 1;
#pragma unroll
  for (int lane = 0; lane < kTreesPerThread; ++lane) {
    const auto place = patch.place(lane);
    if (patch.has(lane)) jobs[place.run * pitch + place.row] = {routes.margin[lane], patch.leaf(routes, lane)};
  }
  __syncthreads();

  // Warps take pieces of the runs in turn.
  weights += problem.sizes.weight_row(patch.first_tree(), 0) * row;
  const int pieces_per_run = (patch.run_rows() + piece_rows - 1) / piece_rows;
  const int rows = (patch.run_rows() + pieces_per_run - 1) / pieces_per_run;
  for (int piece = threadIdx.x / kWarp; piece < patch.runs() * pieces_per_run; piece += blockDim.x / kWarp) {
    const int run = piece / pieces_per_run;
    const int first = (piece - run * pieces_per_run) * rows;
    scale_rows(jobs + run * pitch + first, smaller(patch.run_rows() - first, rows), row, row_of, weights,
               y + (patch.first_walk() + run * patch.run_stride() + first) * row);
  }
}

template <class Kind, class Real>
void forward_by_patches(const Context& context, const Problem<Real>& problem, RealArray<Real> y) {
  const PatchPlan plan = plan_patches(problem, context.device(), Pass::kForward);
  const Preparation<Real> prepared(context, problem, plan.packs, {});
  const cuda::Grid grid = {plan.blocks, plan.threads(),
                           static_cast<int64_t>(output_slots(plan) * sizeof(OutputJob<Real>) + plan.x.size * sizeof(Real))};

  dispatch_stored(problem.weights, y, [&]<class Weight, class Data>(const Weight* weights, Data* rows) {
    const auto launch = [&]<int Length>() {
      const auto row = static_cast<int>(problem.sizes.width / Length);
      const int rows_per_warp = static_cast<int>(divide_up(plan.trees * plan.span, plan.threads() / kWarp));
      const int piece_rows = std::clamp<int>(TUNE("PIECE", 4096) / row, 1, rows_per_warp);
      cuda::launch(context, forward_patches<Kind, Real, Weight, Data, Length>, grid, problem, plan, prepared.nodes(), row,
                   RowFinder(row), piece_rows, reinterpret_cast<const Vector<Weight, Length>*>(weights),
                   reinterpret_cast<Vector<Data, Length>*>(rows));
    };
    if constexpr (sizeof(Real) == sizeof(float)) {
      if (fits_vectors(4, problem.sizes.width, weights, rows)) return launch.template operator()<4>();
      if (fits_vectors(2, problem.sizes.width, weights, rows)) return launch.template operator()<2>();
    }
    launch.template operator()<1>();
  });
}

}  // namespace sorus::hinge::gpu
