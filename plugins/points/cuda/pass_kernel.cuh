// A flex pass on the GPU. A tile's moments stay in shared memory, where they meet 64 outputs at a time: a
// band.
#pragma once

#include "gather.cuh"
#include "warp_product.cuh"

namespace sorus::points::gpu {

enum class Task { kResults, kGradient, kSlopes };  // kGradient makes the results too, if they are given

template <class Real>
struct Launch {
  flex::Pass<Real> pass;
  int width;  // the source's channels, rounded up to 8
  uint32_t tiles;
  uint32_t parts;  // a block takes every parts-th tile
  uint32_t bands;
  uint32_t bands_per_block;
  const Real* weights = nullptr;
  const Real* runs = nullptr;
  Real* gradients = nullptr;  // [part, moment, width, bands * 64]

  __host__ __device__ int depth() const { return kMoments * width; }
  __device__ const Real* weights_of(uint32_t band) const {
    return weights + int64_t{band} * depth() * kTileSide;
  }
};

// As [band, step, output, k within the step], so that a warp reads each step in one piece.
template <class Real>
struct PackWeights {
  int64_t count;
  flex::Weights<Real> weights;
  int width;
  Real* packed;

  __device__ void operator()(int64_t at) const {
    constexpr int kDepth = Step<Real>::kDepth;
    const int band_size = kMoments * width * kTileSide;
    const auto within = static_cast<int>(at % band_size);
    const int k = within / (kDepth * kTileSide) * kDepth + within % kDepth;
    packed[at] = weights.get(k / width, k % width, at / band_size * kTileSide + within / kDepth % kTileSide);
  }
};

template <class Real>
class PassBlock {
 public:
  // The eight warps split a tile's results two by four, and its gradient by the moments.
  using Results = WarpProduct<Real, 2, 2>;
  using Gradient = WarpProduct<Real, 2, kTileSide / kBlockColumns>;
  static constexpr int kWarpRows = 2 * kBlockRows;
  static constexpr int kWarpColumns = 2 * kBlockColumns;
  static constexpr int kWarpsAcross = kTileSide / kWarpColumns;
  static constexpr int kDepth = Step<Real>::kDepth;

  __device__ explicit PassBlock(const Launch<Real>& job) : job_(job), pass_(job.pass) {}

  __device__ Real* moments() const { return shared_memory<Real>(); }
  __device__ Tile<Real>& own() const {
    return *reinterpret_cast<Tile<Real>*>(moments() + kTileSide * pitch());
  }

  __device__ void load_own(Corner corner) const {
    pass_.own.template reals<Real>().with_type(
        [&](const auto* data) { load_tile(pass_.own, data, corner, own()); });
  }

  __device__ void write_results(Corner corner) const {
    if (corner.channel + first_column() >= pass_.weights.outputs) return;
    const Results results = multiply(job_.weights_of(corner.channel / kTileSide), job_.depth());
    const Table& before = pass_.before;
    const Table& after = pass_.after;
    after.reals<Real>().with_type([&](auto* data) {
      results.visit([&](int, int row, int column, Real sum) {
        const uint32_t at_row = corner.row + first_row() + row;
        const uint32_t channel = corner.channel + first_column() + column;
        const uint32_t cloud = at_row / after.points;
        const uint32_t point = at_row % after.points;
        if (cloud >= after.clouds || channel >= after.channels) return;
        if (before) sum += static_cast<const Real*>(before.data)[before.offset(cloud, channel, point)];
        store(data + after.offset(cloud, channel, point), sum);
      });
    });
  }

  __device__ void add_gradient(Gradient& gradient) const {
    if (warp() * kWarpRows >= job_.depth()) return;
    const bool is_short = pass_.own.dtype.bits == 16;
#pragma unroll 1
    for (int row = 0; row < kTileSide; row += kDepth) {
      gradient.template add_step<false>({moments() + row * pitch() + warp() * kWarpRows, 1, pitch()},
                                        {&own()[0][row], kTilePitch, 1}, is_short);
    }
  }

  __device__ void write_gradient(const Gradient& gradient, uint32_t part, uint32_t band) const {
    if (warp() * kWarpRows >= job_.depth()) return;
    const int64_t columns = int64_t{job_.bands} * kTileSide;
    Real* const first = job_.gradients + (int64_t{part} * job_.depth() + warp() * kWarpRows) * columns;
    gradient.visit(
        [&](int, int row, int column, Real sum) { first[row * columns + band * kTileSide + column] = sum; });
  }

  // Each warp's shares pass through the room of the moments that slopes do not use.
  __device__ void add_slopes(Corner corner) const {
    const auto share = [&](int row, int axis, int across) -> Real& {
      return moments()[row * pitch() + job_.width + axis * kWarpsAcross + across];
    };
    for (int axis = 0; axis < flex::kLinkAxes; ++axis) {
      const Real* const theta =
          job_.weights_of(corner.channel / kTileSide) + (1 + axis) * job_.width * kTileSide;
      Real sums[4] = {};
      multiply(theta, job_.width).visit([&](int line, int row, int column, Real sum) {
        sums[line] += sum * own()[first_column() + column][first_row() + row];
      });
#pragma unroll
      for (int line = 0; line < 4; ++line) {
        sums[line] += __shfl_xor_sync(cuda::kAllLanes, sums[line], 1);
        sums[line] += __shfl_xor_sync(cuda::kAllLanes, sums[line], 2);
        if (lane_in_group() == 0)
          share(first_row() + Results::row_of(line), axis, warp() % kWarpsAcross) = sums[line];
      }
    }
    __syncthreads();
    const int row = threadIdx.x / flex::kLinkAxes;
    const int axis = threadIdx.x % flex::kLinkAxes;
    if (row >= kTileSide || corner.row + row >= pass_.links.rows) return;
    Real sum = 0;
    for (int across = 0; across < kWarpsAcross; ++across) sum += share(row, axis, across);
    pass_.slopes[corner.row + row].along[axis] += sum;
  }

 private:
  __device__ static int warp() { return threadIdx.x / cuda::kWarp; }
  __device__ static int first_row() { return warp() / kWarpsAcross * kWarpRows; }
  __device__ static int first_column() { return warp() % kWarpsAcross * kWarpColumns; }
  __device__ int pitch() const { return moments_pitch(job_.width); }

  // This warp's part of the first `depth` moments times a band of packed weights.
  __device__ __forceinline__ Results multiply(const Real* weights, int depth) const {
    const bool is_short = pass_.weights.theta.dtype.bits == 16;
    const Real* const left = moments() + first_row() * pitch();
    weights += first_column() * kDepth;
    Results results;
#pragma unroll 4
    for (int k = 0; k < depth; k += kDepth) {
      results.template add_step<true>({left + k, pitch(), 1}, {weights + k * kTileSide, kDepth, 1}, is_short);
    }
    return results;
  }

  const Launch<Real>& job_;
  const flex::Pass<Real>& pass_;
};

template <class Real, Task kTask>
__global__ void __launch_bounds__(kTileThreads, sizeof(Real) == 4 ? kPassBlocks : 1)
    run_pass(const __grid_constant__ Launch<Real> job) {
  // The gradient's sums take half of the registers.
  constexpr int kBatch = kTask == Task::kResults && sizeof(Real) == 4 ? 8 : 4;
  const flex::Pass<Real>& pass = job.pass;
  const PassBlock<Real> block(job);
  const uint32_t blocks_per_part = gridDim.x / job.parts;
  const uint32_t part = blockIdx.x / blocks_per_part;
  const uint32_t first_band = blockIdx.x % blocks_per_part * job.bands_per_block;
  const uint32_t end_band =
      kTask == Task::kGradient ? first_band + 1 : smaller(first_band + job.bands_per_block, job.bands);
  typename PassBlock<Real>::Gradient gradient;
  for (uint32_t tile = part; tile < job.tiles; tile += job.parts) {
    const uint32_t first_row = tile * kTileSide;
    prefetch_sources(pass, first_row);
    if constexpr (kTask == Task::kGradient) block.load_own({first_row, first_band * kTileSide});
    with_rows<Real>(pass.source, pass.has_quads, [&](const auto* data, auto has_quads) {
      gather_tile<kBatch, has_quads>(pass, data, job.runs, first_row, job.width, block.moments());
    });
    if constexpr (kTask != Task::kSlopes) __syncthreads();
    for (uint32_t band = first_band; band < end_band; ++band) {
      const Corner corner = {first_row, band * kTileSide};
      if constexpr (kTask == Task::kSlopes) {
        block.load_own(corner);
        __syncthreads();
        block.add_slopes(corner);
      } else if (pass.after) {
        block.write_results(corner);
      }
    }
    if constexpr (kTask == Task::kGradient) block.add_gradient(gradient);
    __syncthreads();
  }
  if constexpr (kTask == Task::kGradient) block.write_gradient(gradient, part, first_band);
}

}  // namespace sorus::points::gpu
