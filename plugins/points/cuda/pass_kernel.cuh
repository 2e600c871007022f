// A flex pass on the GPU. A tile's moments stay in shared memory, where they meet a band of outputs at a
// time.
#pragma once

#include "gather.cuh"
#include "warp_product.cuh"

namespace sorus::points::gpu {

enum class Task { kResults, kGradient, kSlopes };  // kGradient makes the results too, if they are given

// The most channels that a pass gathers, and the most outputs in a band.
__host__ __device__ constexpr int widest(Task task) {
  return task == Task::kResults ? kWidestResults : kTileSide;
}

__host__ __device__ constexpr int rows_of_tile(Task task) {
  return task == Task::kResults ? kResultRows : kTileSide;
}

template <class Real>
struct Launch {
  flex::Pass<Real> pass;
  int width;  // the source's channels, rounded up to 8
  int band;   // outputs, likewise
  uint32_t bands;
  uint32_t bands_per_block;
  uint32_t tiles;
  uint32_t parts;  // a block takes every parts-th tile
  const Real* weights = nullptr;
  const Real* runs = nullptr;
  Real* gradients = nullptr;  // [part, moment, width, all bands]

  __host__ __device__ int depth() const { return kMoments * width; }
};

// As [band, step, output, k within the step], so that a warp reads each step in one piece.
template <class Real>
struct PackWeights {
  int64_t count;
  flex::Weights<Real> weights;
  int width;
  int band;
  Real* packed;

  __device__ void operator()(int64_t at) const {
    constexpr int kDepth = Step<Real>::kDepth;
    const int band_size = kMoments * width * band;
    const auto within = static_cast<int>(at % band_size);
    const int k = within / (kDepth * band) * kDepth + within % kDepth;
    packed[at] = weights.get(k / width, k % width, at / band_size * band + within / kDepth % band);
  }
};

// Four warps share 32 rows of results, and each warp has 32 moments of the gradient.
template <class Real>
class PassBlock {
 public:
  using Gradient = WarpProduct<Real, kTileSide / kBlockColumns>;

  __device__ explicit PassBlock(const Launch<Real>& job) : job_(job), pass_(job.pass) {}

  __device__ Real* moments() const { return shared_memory<Real>(); }

  __device__ void load_own(Corner corner) const {
    const auto has_links = [&](uint32_t row) {
      return pass_.links.has_any(smaller(row, pass_.links.rows - 1));
    };
    pass_.own.template reals<Real>().with_type(
        [&](const auto* data) { load_tile(pass_.own, data, corner, own(), has_links); });
  }

  template <Task kTask, int kAhead>
  __device__ void write_results(Corner corner) const {
    with_count<widest(kTask) / kBlockColumns / kWarpsAcross>(block_count(), [&](auto across) {
      WarpProduct<Real, across> results;
      if (pass_.before) {
        visit_cells(pass_.before, corner, results,
                    [&](Real& sum, int64_t at) { sum = static_cast<const Real*>(pass_.before.data)[at]; });
      }
      multiply<kAhead>(results, corner, 0, job_.depth());
      pass_.after.template reals<Real>().with_type([&](auto* data) {
        visit_cells(pass_.after, corner, results, [&](Real sum, int64_t at) { store(data + at, sum); });
      });
    });
  }

  __device__ void add_gradient(Gradient& gradient) const {
    if (warp() * kWarpRows >= job_.depth()) return;
    const bool is_short = pass_.own.dtype.bits == 16;
    with_count<kTileSide / kBlockColumns, 2>(job_.band / kBlockColumns, [&](auto across) {
#pragma unroll 1
      for (int row = 0; row < kTileSide; row += kDepth) {
        const Factor<Real, false> left = {moments() + row * pitch() + warp() * kWarpRows, 1, pitch()};
        const Factor<Real, false> right = {&own()[0][row], kTilePitch};
        gradient.template add_step<across>(
            left, [&](int j) { return Step<Real>::fetch_right(right, j * kBlockColumns); }, is_short);
      }
    });
  }

  __device__ void write_gradient(Gradient& gradient, uint32_t part, uint32_t band) const {
    if (warp() * kWarpRows >= job_.depth()) return;
    const int64_t columns = int64_t{job_.bands} * job_.band;
    Real* const first =
        job_.gradients + (int64_t{part} * job_.depth() + warp() * kWarpRows) * columns + band * job_.band;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
#pragma unroll
      for (int j = 0; j < Gradient::kLaneColumns; j += 2) {
        if (gradient.column(j) >= job_.band) continue;
        *reinterpret_cast<Pair<Real>*>(first + gradient.row(i) * columns +
                                       gradient.column(j)) = {{gradient.at(i, j), gradient.at(i, j + 1)}};
      }
    }
  }

  // The warps' shares pass through the room of the moments that slopes do not use.
  __device__ void add_slopes(Corner corner) const {
    const auto shares = [&](int row, int axis) {
      return moments() + row * pitch() + job_.width + axis * kWarpsAcross;
    };
    for (int axis = 0; axis < flex::kLinkAxes; ++axis) {
      Real sums[kLaneRows] = {};
      with_count<kTileSide / kBlockColumns / kWarpsAcross>(block_count(), [&](auto across) {
        WarpProduct<Real, across> product;
        multiply<1>(product, corner, (1 + axis) * job_.width, job_.width);
#pragma unroll
        for (int at = 0; at < kLaneRows * product.kLaneColumns; ++at) {
          const int i = at % kLaneRows;
          const int j = at / kLaneRows;
          sums[i] +=
              product.at(i, j) * own()[first_column() + product.column(j)][first_row() + product.row(i)];
        }
      });
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) {
        sums[i] += __shfl_xor_sync(cuda::kAllLanes, sums[i], 1);
        sums[i] += __shfl_xor_sync(cuda::kAllLanes, sums[i], 2);
        if (lane_in_group() == 0) shares(first_row() + Gradient::row(i), axis)[warp_column()] = sums[i];
      }
    }
    __syncthreads();
    const int row = threadIdx.x / flex::kLinkAxes;
    const int axis = threadIdx.x % flex::kLinkAxes;
    if (row >= kTileSide || corner.row + row >= pass_.links.rows) return;
    Real sum = 0;
    for (int i = 0; i < kWarpsAcross; ++i) sum += shares(row, axis)[i];
    pass_.slopes[corner.row + row].along[axis] += sum;
  }

 private:
  static constexpr int kDepth = Step<Real>::kDepth;

  __device__ static int warp() { return threadIdx.x / cuda::kWarp; }
  __device__ static int first_row() { return warp() / kWarpsAcross * kWarpRows; }
  // Turned from one group of warps to the next, so that uneven shares even out over the tensor cores.
  __device__ static int warp_column() { return (warp() + warp() / kWarpsAcross + blockIdx.x) % kWarpsAcross; }
  __device__ int first_block(int column) const { return job_.band / kBlockColumns * column / kWarpsAcross; }
  __device__ int block_count() const { return first_block(warp_column() + 1) - first_block(warp_column()); }
  __device__ int first_column() const { return first_block(warp_column()) * kBlockColumns; }
  __device__ int pitch() const { return moments_pitch(job_.width); }
  __device__ Tile<Real>& own() const {
    return *reinterpret_cast<Tile<Real>*>(moments() + kTileSide * pitch());
  }

  // Adds the first `depth` moments times as many rows of the weights, which are fetched kAhead steps early.
  template <int kAhead, int kAcross>
  __device__ __forceinline__ void multiply(WarpProduct<Real, kAcross>& product, Corner corner,
                                           int first_weight, int depth) const {
    const bool is_short = pass_.weights.theta.dtype.bits == 16;
    const Real* const left = moments() + first_row() * pitch();
    const Real* weights = job_.weights + int64_t{corner.channel} * job_.depth() + first_weight * job_.band +
                          first_column() * kDepth;
    Pair<Real> ahead[kAhead][kAcross];
    const auto fetch = [&](int step) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        ahead[step][j] = Step<Real>::fetch_right(Factor<Real, true>{weights, kDepth}, j * kBlockColumns);
      }
      weights += kDepth * job_.band;
    };
#pragma unroll
    for (int step = 0; step < kAhead; ++step) fetch(step);
#pragma unroll 1
    for (int k = 0; k < depth; k += kAhead * kDepth) {
#pragma unroll
      for (int step = 0; step < kAhead; ++step) {
        product.add_step(
            Factor<Real, true>{left + k + step * kDepth, pitch()}, [&](int j) { return ahead[step][j]; },
            is_short);
        if (k + kAhead * kDepth < depth) fetch(step);
      }
    }
  }

  // Calls visit(sum, offset) on this lane's results that lie inside the table.
  template <int kAcross, class Visit>
  __device__ __forceinline__ void visit_cells(const Table& table, Corner corner,
                                              WarpProduct<Real, kAcross>& results, const Visit& visit) const {
    const uint32_t first = corner.channel + first_column() + results.column(0);
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const uint32_t row = corner.row + first_row() + results.row(i);
      const int left = row < table.rows() ? static_cast<int>(table.channels - first) : 0;
      const int64_t at = table.row_offset(row) + first * table.channel_stride;
#pragma unroll
      for (int j = 0; j < results.kLaneColumns; ++j) {
        const int further = j / 2 * kBlockColumns + j % 2;
        if (further < left) visit(results.at(i, j), at + further * table.channel_stride);
      }
    }
  }

  const Launch<Real>& job_;
  const flex::Pass<Real>& pass_;
};

template <class Real, Task kTask>
__global__ void __launch_bounds__(kTileThreads, sizeof(Real) == 4 ? kPassBlocks : 1)
    run_pass(const __grid_constant__ Launch<Real> job) {
  join_chain();
  const flex::Pass<Real>& pass = job.pass;
  const PassBlock<Real> block(job);
  constexpr int kRows = rows_of_tile(kTask);
  constexpr Lookahead kAhead = kTask == Task::kResults && sizeof(Real) == 4 ? kFarAhead : kNearAhead;
  const uint32_t blocks_per_part = gridDim.x / job.parts;
  const uint32_t part = blockIdx.x / blocks_per_part;
  const uint32_t first_band = blockIdx.x % blocks_per_part * job.bands_per_block;
  const uint32_t bands = kTask == Task::kGradient ? 1 : smaller(job.bands_per_block, job.bands - first_band);
  typename PassBlock<Real>::Gradient gradient;
  for (uint32_t tile = part; tile < job.tiles; tile += job.parts) {
    Corner corner = {tile * kRows, first_band * job.band};
    prefetch_sources(pass, corner.row, kRows);
    if constexpr (kTask == Task::kGradient) block.load_own(corner);
    with_rows<Real>(pass.source, pass.has_quads, [&](const auto* data, auto has_quads) {
      gather_tile<kAhead.links, has_quads>(pass, data, job.runs, corner.row, kRows, job.width,
                                           block.moments());
    });
    if constexpr (kTask != Task::kSlopes) __syncthreads();
    for (uint32_t band = 0; band < bands; ++band, corner.channel += job.band) {
      if constexpr (kTask == Task::kSlopes) {
        block.load_own(corner);
        __syncthreads();
        block.add_slopes(corner);
      } else if (pass.after) {
        block.template write_results<kTask, kAhead.steps>(corner);
      }
    }
    if constexpr (kTask != Task::kGradient) break;
    block.add_gradient(gradient);
    __syncthreads();
  }
  if constexpr (kTask == Task::kGradient) block.write_gradient(gradient, part, first_band);
}

}  // namespace sorus::points::gpu
