// Tiles: the scheme for leaves of one output and few channels, where the walk is all the work.
#pragma once

#include "hinge/cuda/access.cuh"
#include "hinge/cuda/prepare.cuh"

namespace sorus::hinge::gpu {

// How a grid of tiles divides the work: a block takes one tile of samples through one group of trees.
struct TileGrid {
  int64_t groups;
  int64_t trees_per_group;
};

// 32 * Runs samples in shared memory, as [channel][sample]. A lane takes one sample of each run of 32, so
// it always reads its own bank, whatever channel its walk asks for.
template <class Real, int Runs>
class Tile {
 public:
  static constexpr int kSamples = kWarp * Runs;

  __device__ Tile(const Sizes& sizes, TileGrid grid, Real* features)
      : features_(features),
        channels_(static_cast<int>(sizes.channels)),
        first_(blockIdx.x / static_cast<unsigned>(grid.groups) * int64_t{kSamples}),
        count_(static_cast<int>(smaller<int64_t>(sizes.samples - first_, kSamples))),
        first_tree_(blockIdx.x % static_cast<unsigned>(grid.groups) * grid.trees_per_group),
        trees_(static_cast<int>(smaller(sizes.trees - first_tree_, grid.trees_per_group))) {}

  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ static int warp() { return threadIdx.x / kWarp; }
  __device__ static int warps() { return blockDim.x / kWarp; }
  __device__ static int column(int run) { return run * kWarp + lane(); }

  __device__ int64_t first() const { return first_; }
  __device__ int count() const { return count_; }
  __device__ int64_t first_tree() const { return first_tree_; }
  __device__ int trees() const { return trees_; }
  // Columns past the end repeat the last sample.
  __device__ int64_t sample(int at) const { return first_ + smaller(at, count_ - 1); }

  // Where this lane's samples start in y.
  __device__ Vector<int64_t, Runs> first_walks(const Sizes& sizes) const {
    Vector<int64_t, Runs> walks;
#pragma unroll
    for (int run = 0; run < Runs; ++run) walks.of[run] = sizes.start_of(sample(column(run)), sizes.trees);
    return walks;
  }

  // By the whole block.
  __device__ void load(const Features<Real>& x) const {
    x.values.with_type([&](const auto* values) {
      if (x.has_closer_channels() && channels_ >= kWarp / 2) {
        load_along_channels(x, values);
      } else {
        load_along_samples(x, values);
      }
    });
    __syncthreads();
  }

  // Where lanes that run along channels put a value, so that they too use a bank each.
  __device__ static int skewed(int channel, int at) { return channel * kSamples + (at ^ (channel % kWarp)); }

  // Turns a skewed tile into a plain one, or back.
  __device__ void toggle_skew(Real* tile) const {
    __syncthreads();
    for (int channel = warp(); channel < channels_; channel += warps()) {
      Real values[Runs];
#pragma unroll
      for (int run = 0; run < Runs; ++run) values[run] = tile[channel * kSamples + column(run)];
      __syncwarp();
#pragma unroll
      for (int run = 0; run < Runs; ++run) tile[skewed(channel, column(run))] = values[run];
    }
  }

  // By one warp: brings the top of a tree that it will walk later into the L1 cache. The prefetch instruction
  // stops at L2, so these are real loads, whose result must go to `keep` when the warp can afford to wait.
  __device__ uint2 prefetch(const Problem<Real>& problem, PackedNodes<Real> packed, int64_t tree) const {
    constexpr int kSector = 32;
    const auto touch = [&](const void* trees, uint32_t tree_bytes) -> unsigned {
      const auto* own = static_cast<const unsigned char*>(trees) + tree * tree_bytes + lane() * kSector;
      return lane() * kSector < tree_bytes ? __ldca(own) : 0;
    };
    if (tree >= first_tree_ + trees_ || problem.sizes.depth > 8) return {};
    return {touch(packed.data, (problem.sizes.nodes + 1) * sizeof(*packed.data)),
            touch(problem.weights.data, size_of(problem.weights.dtype) << problem.sizes.depth)};
  }

  __device__ void keep(uint2 prefetched, const Problem<Real>& problem) const {
    if ((prefetched.x | prefetched.y) == static_cast<unsigned>(-problem.sizes.depth))
      *features_ = 0;  // never so
  }

  // By one warp: takes the tile through one tree.
  template <class Kind, Keep kKeep, class NodeAt>
  __device__ __forceinline__ Routes<Real, Runs> route(int depth, const NodeAt& node_at) const {
    const SharedArray<Real> own(features_ + lane());
    Routes<Real, Runs> routes;
    walk<Kind, kKeep>(
        depth, Runs,
        [&](int run, int64_t at) {
          const auto node = node_at(at);
          return own.row(static_cast<uint32_t>(node.channel), kSamples)[run * kWarp] - node.threshold;
        },
        routes);
    return routes;
  }

 private:
  static constexpr int kLoadsInFlight = 8;

  template <class Stored>
  __device__ void load_along_samples(const Features<Real>& x, const Stored* values) const {
    const int at = threadIdx.x % kSamples;
    const int step = blockDim.x / kSamples;
    values += x.offset_of(sample(at));
    for (int first = threadIdx.x / kSamples; first < channels_; first += kLoadsInFlight * step) {
      Stored loaded[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (first + i * step < channels_) loaded[i] = values[(first + i * step) * x.channel_stride];
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (first + i * step < channels_) features_[(first + i * step) * kSamples + at] = Real(loaded[i]);
      }
    }
  }

  template <class Stored>
  __device__ void load_along_channels(const Features<Real>& x, const Stored* values) const {
    // A few samples of a warp's share at a time, and a few runs of channels of each.
    constexpr int kSamplesAtOnce = Runs;
    constexpr int kRunsAtOnce = kLoadsInFlight / kSamplesAtOnce;
    const int64_t own_offset = x.offset_of(sample(warp() + lane() * warps()));
    for (int turn = 0; turn * warps() < kSamples; turn += kSamplesAtOnce) {
      const Stored* rows[kSamplesAtOnce];
#pragma unroll
      for (int i = 0; i < kSamplesAtOnce; ++i)
        rows[i] = values + __shfl_sync(kAllLanes, own_offset, turn + i);
      for (int first = lane(); first < channels_; first += kRunsAtOnce * kWarp) {
        Stored loaded[kLoadsInFlight];
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
          const int channel = first + i / kSamplesAtOnce * kWarp;
          if (channel < channels_) loaded[i] = rows[i % kSamplesAtOnce][channel * x.channel_stride];
        }
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
          const int channel = first + i / kSamplesAtOnce * kWarp;
          const int at = warp() + (turn + i % kSamplesAtOnce) * warps();
          if (channel < channels_) features_[skewed(channel, at)] = Real(loaded[i]);
        }
      }
    }
    toggle_skew(features_);
  }

  Real* features_;
  int channels_;
  int64_t first_;
  int count_;
  int64_t first_tree_;
  int trees_;
};

// With one position, y and its gradient have trees side by side while lanes hold samples. They pass through
// this many rows of shared memory, one for each tree, padded so that columns are free of conflicts too.
inline constexpr int kStagedTrees = kWarp;
SORUS_INLINE constexpr int staged_pitch(int samples) { return samples + 1; }

}  // namespace sorus::hinge::gpu
