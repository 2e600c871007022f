// The forward pass for leaves of several outputs: y is one flat array, written in aligned pieces.
#pragma once

#include "hinge/cuda/records.cuh"

namespace sorus::hinge::gpu {

inline constexpr int kRowThreads = 256;
inline constexpr int kVectorsPerThread = 8;
inline constexpr int kPiece = kRowThreads * kVectorsPerThread;

template <class Real>
struct alignas(16) RowSource {
  int64_t shift;  // from a vector's place in the piece to its place in the weights
  Real magnitude;
};

// A block writes one piece of y, whatever rows that holds. `row` counts vectors.
template <class Real, class Weight, class Data, int Length>
__global__ void __launch_bounds__(kRowThreads)
    scale_rows(Sizes sizes, int64_t row, const Record<Real, Keep::kMagnitude>* records,
               const Vector<Weight, Length>* weights, Vector<Data, Length>* y) {
  auto* sources = shared_memory<RowSource<Real>>();
  const int64_t start = blockIdx.x * int64_t{kPiece};
  const int count = static_cast<int>(smaller<int64_t>(sizes.walks() * row - start, kPiece));
  const int64_t first_walk = start / row;
  const int64_t lead = start - first_walk * row;

  // A row longer than the piece counts as one of its length, so that a 32-bit multiplication can divide.
  const auto short_row = static_cast<uint32_t>(smaller<int64_t>(row, kPiece));
  const auto short_lead = static_cast<uint32_t>(larger<int64_t>(lead - (row - short_row), 0));
  const uint32_t inverse = ((1U << 24) + short_row - 1) / short_row;
  static_assert(2 * kPiece * kPiece <= 1 << 24);
  const auto row_of = [&](uint32_t at) { return __umulhi((short_lead + at) << 8, inverse); };

  for (uint32_t i = threadIdx.x; i <= row_of(count - 1); i += kRowThreads) {
    const Walk which = Walk::numbered(sizes, first_walk + i);
    const auto record = load_constant(records + which.record(sizes));
    sources[i] = {(sizes.weight_row(which.tree, record.leaf) - i) * row + lead, record.margin};
  }
  __syncthreads();

  Vector<Weight, Length> loaded[kVectorsPerThread];
  Real magnitudes[kVectorsPerThread];
#pragma unroll
  for (int i = 0; i < kVectorsPerThread; ++i) {
    const int at = smaller<int>(i * kRowThreads + threadIdx.x, count - 1);
    const RowSource<Real> source = sources[row_of(at)];
    loaded[i] = load_constant(weights + source.shift + at);
    magnitudes[i] = source.magnitude;
  }
#pragma unroll
  for (int i = 0; i < kVectorsPerThread; ++i) {
    Vector<Data, Length> scaled;
#pragma unroll
    for (int j = 0; j < Length; ++j) store(scaled.of + j, magnitudes[i] * Real(loaded[i].of[j]));
    const int at = i * kRowThreads + threadIdx.x;
    if (at < count) store_streaming(y + start + at, scaled);
  }
}

template <class Kind, class Real>
void forward_rows(const Context& context, const Problem<Real>& problem, RealArray<Real> y) {
  const Sizes& sizes = problem.sizes;
  const Records<Kind, Keep::kMagnitude, Real> records(context, problem, {});
  dispatch_stored(problem.weights, y, [&]<class Weight, class Data>(const Weight* weights, Data* rows) {
    const auto run = [&](auto length) {
      const int64_t row = sizes.width / length;
      const cuda::Grid grid = {divide_up(sizes.walks() * row, kPiece), kRowThreads,
                               (kPiece / row + 2) * int64_t{sizeof(RowSource<Real>)}};
      cuda::launch(context, scale_rows<Real, Weight, Data, length>, grid, sizes, row, records.data(),
                   reinterpret_cast<const Vector<Weight, length>*>(weights), reinterpret_cast<Vector<Data, length>*>(rows));
    };
    dispatch_vector<Real>(sizes.width, run, weights, rows);
  });
}

}  // namespace sorus::hinge::gpu
