// Walking on the GPU, with features read where they lie or from a tile in shared memory.
#pragma once

#include "hinge/cuda/prepare.cuh"
#include "hinge/cuda/vector.cuh"

namespace sorus::hinge::gpu {

// A bad ordinal shows as a NaN margin, so the walk itself spends nothing on checks.
template <class Kind>
class OrdinalWatch {
 public:
  template <class Real, int Lanes>
  __device__ __forceinline__ void see(const Problem<Real>& problem, int64_t tree, const Routes<Real, Lanes>& routes) {
    bool any_nan = false;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) any_nan |= isnan(routes.margin[lane]);
    if (!any_nan) return;
#pragma unroll 1
    for (int lane = 0; lane < Lanes && !reported_; ++lane) {
      uint32_t leaf = routes.leaf[0];
#pragma unroll
      for (int i = 1; i < Lanes; ++i) leaf = i == lane ? routes.leaf[i] : leaf;  // keeps the array in registers
      reported_ = report_bad_ordinal<Kind>(problem, tree, leaf);
    }
  }

 private:
  bool reported_ = false;
};

// Calls visit(node_at), where node_at(n) gives a node of one tree. Under kPackedOnly, they must be packed.
template <bool kPackedOnly = false, class Real, class Visit>
__device__ __forceinline__ void with_nodes(const Problem<Real>& problem, PackedNodes<Real> packed, int64_t tree,
                                           const Visit& visit) {
  if (kPackedOnly || packed.data) {
    visit([nodes = packed.of_tree(problem.sizes, tree)](int64_t at) { return load_constant(nodes + at); });
  } else if constexpr (!kPackedOnly) {
    visit([&problem, root = tree * problem.sizes.nodes](int64_t at) { return problem.nodes[root + at]; });
  }
}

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

  // By the whole block.
  __device__ void load(const Features<Real>& x) const {
    const bool channels_are_closer = abs(x.channel_stride) < abs(x.samples.innermost().stride[0]);
    x.values.with_type([&](const auto* values) {
      if (channels_are_closer && channels_ >= kWarp / 2) {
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

  // By one warp: takes the tile through one tree.
  template <class Kind, Keep kKeep, class NodeAt>
  __device__ __forceinline__ Routes<Real, Runs> route(int depth, const NodeAt& node_at) const {
    auto own = static_cast<uint32_t>(__cvta_generic_to_shared(features_ + lane()));
    asm("" : "+r"(own));  // or the compiler takes the address apart, and spends a step more on every feature
    Routes<Real, Runs> routes;
    walk<Kind, kKeep>(
        depth, Runs,
        [&](int run, int64_t at) {
          const auto node = node_at(at);
          const uint32_t row = own + static_cast<uint32_t>(node.channel) * uint32_t{kSamples * sizeof(Real)};
          return static_cast<const Real*>(__cvta_shared_to_generic(row))[run * kWarp] - node.threshold;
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
      for (int i = 0; i < kSamplesAtOnce; ++i) rows[i] = values + __shfl_sync(kAllLanes, own_offset, turn + i);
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

template <class T>
__device__ T* shared_memory() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<T*>(shared_words);
}

// With one position, y and its gradient have trees side by side while lanes hold samples. They pass through
// this many rows of shared memory, one for each tree, padded so that columns are free of conflicts too.
inline constexpr int kStagedTrees = kWarp;
SORUS_INLINE constexpr int staged_pitch(int samples) { return samples + 1; }

}  // namespace sorus::hinge::gpu
