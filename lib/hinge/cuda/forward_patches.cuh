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

// Division by one multiplication. It is exact while dividend * divisor < 2^31, and for a larger divisor 0.
class SmallDivision {
 public:
  explicit SmallDivision(int divisor)
      : inverse_(divisor > 1 << 15 ? 0 : static_cast<uint32_t>(divide_up(int64_t{1} << 31, divisor))) {}
  __device__ uint32_t operator()(uint32_t dividend) const { return __umulhi(2 * dividend, inverse_); }

 private:
  uint32_t inverse_;
};

// How a patch's runs are cut up for its warps. A piece is some thousands of vectors, or else a single row.
struct Pieces {
  int row;  // vectors
  int per_run;
  int rows;
  SmallDivision row_of;
  SmallDivision run_of;

  static Pieces of(const PatchPlan& plan, const Sizes& sizes, int length) {
    const auto row = static_cast<int>(sizes.width / length);
    const int64_t run_rows = plan.whole_items ? plan.trees * sizes.positions : plan.span;
    const int64_t rows_per_warp = divide_up(plan.trees * plan.span, plan.threads() / kWarp);
    const auto per_run = static_cast<int>(
        divide_up(run_rows, std::clamp<int64_t>(kTuning.piece_vectors / row, 1, rows_per_warp)));
    return {row, per_run, static_cast<int>(divide_up(run_rows, per_run)), SmallDivision(row),
            SmallDivision(per_run)};
  }
};

// By one warp: writes a piece of y as one flat array, in whole cache lines whatever the rows' length.
template <class Real, class Weight, class Data, int Length>
__device__ __forceinline__ void scale_rows(const OutputJob<Real>* jobs, int rows, int row,
                                           SmallDivision row_of, const Vector<Weight, Length>* weights,
                                           Vector<Data, Length>* y) {
  constexpr int kInFlight = 16 / Length;
  constexpr int kLine = smaller<int>(128 / sizeof(*y), kWarp);
  const int first =
      static_cast<int>(threadIdx.x % kWarp - reinterpret_cast<uintptr_t>(y) / sizeof(*y) % kLine);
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
      const auto* leaf =
          at_row<const Vector<Weight, Length>>(source, job.leaf + kMostPatchWalks - slot, row_bytes);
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
SORUS_INLINE int output_slots(const PatchPlan& plan) {
  return static_cast<int>(round_up(plan.walks() + larger(plan.span, plan.trees), 2));
}

template <class Kind, class Real, class Weight, class Data, int Length>
__global__ void __launch_bounds__(kMostPatchThreads, 4)
    forward_patches(const __grid_constant__ Problem<Real> problem, const __grid_constant__ PatchPlan plan,
                    PackedNodes<Real> packed, Pieces pieces, const Vector<Weight, Length>* weights,
                    Vector<Data, Length>* y) {
  const Patch<Weight, Data> patch(problem, plan);
  auto* jobs = shared_memory<OutputJob<Real>>();
  auto* sheet = reinterpret_cast<Real*>(jobs + output_slots(plan));
  patch.load_x(sheet);
  cuda::wait_for_last_kernel();
  const PatchRoutes<Real> routes = patch.template route<Kind, Keep::kMagnitude>(sheet, packed);
  const int pitch = patch.run_rows() | 1;
#pragma unroll
  for (int lane = 0; lane < kTreesPerThread; ++lane) {
    const auto place = patch.place(lane);
    if (patch.has(lane))
      jobs[place.run * pitch + place.row] = {routes.margin[lane], patch.leaf(routes, lane)};
  }
  __syncthreads();

  // Warps take pieces of the runs in turn.
  weights += problem.sizes.weight_row(patch.first_tree(), 0) * pieces.row;
  const int runs = patch.runs();
  for (int piece = threadIdx.x / kWarp; piece < runs * pieces.per_run; piece += blockDim.x / kWarp) {
    const int run = pieces.run_of(piece);
    const int first = (piece - run * pieces.per_run) * pieces.rows;
    if (first >= patch.run_rows()) continue;
    scale_rows(jobs + run * pitch + first, smaller(patch.run_rows() - first, pieces.rows), pieces.row,
               pieces.row_of, weights,
               y + (patch.first_walk() + run * patch.run_stride() + first) * pieces.row);
  }
}

template <class Kind, class Real>
void forward_by_patches(const Context& context, const Problem<Real>& problem, RealArray<Real> y) {
  const PatchPlan plan = PatchPlanner(problem, context.device(), Pass::kForward).plan();
  const Preparation<Real> prepared(context, problem, plan.packs, {});
  const cuda::Grid grid = {
      plan.blocks, plan.threads(),
      static_cast<int64_t>(output_slots(plan) * sizeof(OutputJob<Real>) + plan.x.size * sizeof(Real)),
      plan.shared_percent};

  dispatch_stored(problem.weights, y, [&]<class Weight, class Data>(const Weight* weights, Data* rows) {
    const auto launch = [&]<int Length>() {
      cuda::launch(context, forward_patches<Kind, Real, Weight, Data, Length>, prepared.overlapped(grid),
                   problem, plan, prepared.nodes(), Pieces::of(plan, problem.sizes, Length),
                   reinterpret_cast<const Vector<Weight, Length>*>(weights),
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
