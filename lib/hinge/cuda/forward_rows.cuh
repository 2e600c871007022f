// The forward pass by patches.
#pragma once

#include "hinge/cuda/patch.cuh"
#include "hinge/cuda/prepare.cuh"

namespace sorus::hinge::gpu {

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
__device__ __forceinline__ void scale_rows(const RowJob<Real>* jobs, int rows, int row, RowFinder row_of,
                                           const Vector<Weight, Length>* weights, Vector<Data, Length>* y) {
  constexpr int kInFlight = Length == 4 ? 4 : 8;
  constexpr int kLine = smaller<int>(128 / sizeof(*y), kWarp);
  const int first = static_cast<int>(threadIdx.x % kWarp - reinterpret_cast<uintptr_t>(y) / sizeof(*y) % kLine);
  const uint32_t count = rows * row;
  const uint32_t row_bytes = row * sizeof(*weights);
  // With this bias, a job's leaf less its place in the piece is never negative.
  const char* source = reinterpret_cast<const char*>(weights + first) - int64_t{kStageWalks} * row_bytes;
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
      const RowJob<Real> job = jobs[slot];
      magnitudes[i] = job.margin;
      const auto* leaf = at_row<const Vector<Weight, Length>>(source, job.leaf + kStageWalks - slot, row_bytes);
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

template <class Kind, class Real, class Weight, class Data, int Length>
__global__ void __launch_bounds__(kPatchThreads, 4)
    forward_patches(const __grid_constant__ Problem<Real> problem, const __grid_constant__ PatchPlan plan,
                    PackedNodes<Real> packed, RowFinder row_of, const Vector<Weight, Length>* weights, Vector<Data, Length>* y) {
  const Patch<Weight, Data> patch(problem, plan);
  patch.load_x();
  OrdinalWatch<Kind> watch;
  for (int64_t tree = patch.first_tree(); tree < patch.end_tree(); tree += plan.stage_trees) {
    const typename Patch<Weight, Data>::Stage stage(patch, tree);
    if (tree > patch.first_tree()) __syncthreads();
    stage.template route<Kind, Keep::kMagnitude>(packed, watch);
    __syncthreads();
    stage.for_pieces([&](Piece piece) {
      scale_rows(patch.jobs() + piece.first_slot, piece.rows, plan.row, row_of,
                 weights + problem.sizes.weight_row(tree, 0) * plan.row, y + piece.first_walk * plan.row);
    });
  }
}

template <class Kind, class Real>
void forward_by_patches(const Context& context, const Problem<Real>& problem, RealArray<Real> y) {
  const int length = longest_vector<Real>(problem.sizes.width, {problem.weights, y});
  const PatchPlan plan = plan_patches(problem, context.device(), length, false);
  const Preparation<Real> prepared(context, problem, plan.packs, {});
  dispatch_vectors(problem.weights, y, length, [&]<class Weight, class Data, int Length>(const Vector<Weight, Length>* weights, Vector<Data, Length>* rows) {
    const cuda::Grid grid = {plan.blocks, kPatchThreads, Patch<Weight, Data>::shared_bytes(plan)};
    cuda::launch(context, forward_patches<Kind, Real, Weight, Data, Length>, grid, problem, plan, prepared.nodes(),
                 RowFinder(plan.row), weights, rows);
  });
}

}  // namespace sorus::hinge::gpu
