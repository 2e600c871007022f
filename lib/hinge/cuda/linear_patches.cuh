// The forward pass with a linear layer, by patches. After the walks, a thread sums one vector of a sample's
// rows over the trees, for up to four outputs. If that leaves threads idle, they take slices of the trees.
#pragma once

#include "hinge/cuda/forward_patches.cuh"
#include "hinge/cuda/mixing.cuh"

namespace sorus::hinge::gpu {

struct MixPlan {
  int length;     // of a vector
  int row;        // vectors
  int at_once;    // outputs that a thread sums: 1 or kQuad
  int per_round;  // outputs whose coefficients are in shared memory together

  template <class Real>
  static MixPlan of(const PatchPlan& plan, int64_t width, int length, int64_t outputs) {
    const int at_once = outputs == 1 ? 1 : kQuad;
    const int64_t room = kTuning.coefficient_bytes / (plan.trees * int64_t{sizeof(Real)});
    // A round's items are numbered in 31 bits.
    const int64_t most = smaller(room, (int64_t{1} << 30) / (width << plan.column_bits));
    return {length, static_cast<int>(width / length), at_once,
            static_cast<int>(round_up(std::clamp<int64_t>(most, 1, outputs), at_once))};
  }

  SORUS_INLINE int coefficient_count(const PatchPlan& plan) const {
    return static_cast<int>(round_up(plan.trees * per_round, kQuad));
  }
};

template <class Weight, class Data, int Length, int Outputs>
class PatchMixer {
 public:
  using Real = Computed<Data>;

  __device__ PatchMixer(const Problem<Real>& problem, const Patch<Weight, Data>& patch, MixPlan mix)
      : problem_(problem), patch_(patch), mix_(mix) {}

  // By the whole block, for one round of outputs. Jobs are [column][tree], with an odd pitch.
  __device__ __forceinline__ void run(const OutputJob<Real>* jobs, const Real* coefficients,
                                      Real* slices_sums, const MixedOutput<Real>& out,
                                      int64_t first_output) const {
    const int outputs = static_cast<int>(smaller<int64_t>(out.layer.outputs - first_output, mix_.per_round));
    const unsigned quads = (outputs + Outputs - 1) / Outputs;
    const unsigned items = patch_.samples() * quads * mix_.row;
    const unsigned slices = larger(1U, smaller<unsigned>(blockDim.x / items, patch_.trees() / kInFlight));
    const unsigned slice = slices > 1 ? threadIdx.x / items : 0;
    unsigned item = threadIdx.x - slice * items;
    do {
      const unsigned vector = item % mix_.row;
      const unsigned quad = item / mix_.row % quads;
      const unsigned column = item / mix_.row / quads;
      const bool is_active = item < items && slice < slices;
      Sum sum = {};
      if (is_active) {
        add_trees(jobs + column * (patch_.trees() | 1), coefficients + quad * Outputs, vector,
                  slice * patch_.trees() / slices, (slice + 1) * patch_.trees() / slices, sum);
      }
      if (slices > 1) join_slices(slices_sums, items, slice, slices, sum);
      if (is_active && slice == 0) write(out, column, first_output + quad * Outputs, vector, sum);
      item += blockDim.x;
    } while (item < items);
  }

 private:
  static constexpr int kInFlight = Length * Outputs > 8 ? 4 : 8;
  using Sum = Real[Outputs][Length];
  using Row = Vector<Weight, Length>;

  __device__ __forceinline__ void add_trees(const OutputJob<Real>* jobs, const Real* coefficients,
                                            unsigned vector, int first, int end, Sum& sum) const {
    const Row* own = static_cast<const Row*>(problem_.weights.data) +
                     problem_.sizes.weight_row(patch_.first_tree(), 0) * mix_.row + vector;
    const auto add = [&]<int Trees>() {
#pragma unroll 1
      for (; first + Trees <= end; first += Trees) {
        Real magnitudes[Trees];
        Row leaves[Trees];
#pragma unroll
        for (int i = 0; i < Trees; ++i) {
          const OutputJob<Real> job = jobs[first + i];
          magnitudes[i] = job.magnitude;
          leaves[i] = load_constant(at_row<const Row>(own, job.leaf, mix_.row * sizeof(Row)));
        }
#pragma unroll
        for (int i = 0; i < Trees; ++i) {
          const auto quad =
              *reinterpret_cast<const Vector<Real, Outputs>*>(coefficients + (first + i) * mix_.per_round);
#pragma unroll
          for (int j = 0; j < Length; ++j) {
            const Real value = magnitudes[i] * Real(leaves[i].of[j]);
#pragma unroll
            for (int output = 0; output < Outputs; ++output) sum[output][j] += quad.of[output] * value;
          }
        }
      }
    };
    add.template operator()<kInFlight>();
    add.template operator()<2>();
    add.template operator()<1>();
  }

  // Leaves the total with slice 0.
  __device__ __forceinline__ static void join_slices(Real* shared, unsigned items, unsigned slice,
                                                     unsigned slices, Sum& sum) {
    shared += threadIdx.x;
#pragma unroll
    for (int i = 0; i < Outputs * Length; ++i) shared[i * kMostPatchThreads] = sum[i / Length][i % Length];
    __syncthreads();
    if (slice > 0) return;
    for (unsigned other = 1; other < slices; ++other) {
#pragma unroll
      for (int i = 0; i < Outputs * Length; ++i)
        sum[i / Length][i % Length] += shared[i * kMostPatchThreads + other * items];
    }
  }

  __device__ __forceinline__ void write(const MixedOutput<Real>& out, unsigned column, int64_t first_output,
                                        unsigned vector, const Sum& sum) const {
    const Sizes& sizes = problem_.sizes;
    const int64_t start = sizes.start_of(patch_.first_sample() + column, out.layer.outputs);
#pragma unroll
    for (int i = 0; i < Outputs; ++i) {
      const int64_t output = first_output + i;
      if (output >= out.layer.outputs) break;
      const int64_t at = (start + output * sizes.positions) * sizes.width + vector * Length;
#pragma unroll
      for (int j = 0; j < Length; ++j) out.write(patch_.group(), at + j, output, sum[i][j]);
    }
  }

  const Problem<Real>& problem_;
  const Patch<Weight, Data>& patch_;
  MixPlan mix_;
};

template <class Real>
int64_t linear_patch_bytes(const PatchPlan& plan, const MixPlan& mix) {
  const int slices_sums = mix.at_once * mix.length * kMostPatchThreads;
  return output_slots(plan) * sizeof(OutputJob<Real>) +
         (mix.coefficient_count(plan) + larger(plan.x.size, slices_sums)) * sizeof(Real);
}

template <class Kind, class Real, class Weight, class Data>
__global__ void __launch_bounds__(kMostPatchThreads, 4)
    linear_patches(const __grid_constant__ Problem<Real> problem, const __grid_constant__ PatchPlan plan,
                   PackedNodes<Real> packed, MixPlan mix, const __grid_constant__ MixedOutput<Real> out) {
  const Patch<Weight, Data> patch(problem, plan);
  auto* jobs = shared_memory<OutputJob<Real>>();
  auto* coefficients = reinterpret_cast<Real*>(jobs + output_slots(plan));
  Real* sheet = coefficients + mix.coefficient_count(plan);  // of x, and then the slices' sums
  patch.load_x(sheet);
  cuda::wait_for_last_kernel();
  const PatchRoutes<Real> routes = patch.template route<Kind, Keep::kMagnitude>(sheet, packed);
#pragma unroll
  for (int lane = 0; lane < kTreesPerThread; ++lane) {
    if (patch.has(lane))
      jobs[patch.column() * (patch.trees() | 1) + patch.tree(lane)] = {routes.margin[lane],
                                                                       patch.leaf(routes, lane)};
  }

  for (int64_t first = 0; first < out.layer.outputs; first += mix.per_round) {
    if (first > 0) __syncthreads();
    load_coefficients(out.layer.linear, out.layer.outputs, problem.sizes.trees, first, mix.per_round,
                      patch.first_tree(), patch.trees(), coefficients);
    __syncthreads();
    const auto mix_by = [&]<int Length>() {
      if (mix.at_once == 1)
        return PatchMixer<Weight, Data, Length, 1>(problem, patch, mix)
            .run(jobs, coefficients, sheet, out, first);
      PatchMixer<Weight, Data, Length, kQuad>(problem, patch, mix).run(jobs, coefficients, sheet, out, first);
    };
    if constexpr (sizeof(Real) == sizeof(float)) {
      if (mix.length == 4) {
        mix_by.template operator()<4>();
        continue;
      }
      if (mix.length == 2) {
        mix_by.template operator()<2>();
        continue;
      }
    }
    mix_by.template operator()<1>();
  }
}

}  // namespace sorus::hinge::gpu
