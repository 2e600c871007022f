// Walking on the CPU: a tile of samples goes through one tree at a time.
#pragma once

#include <algorithm>
#include <atomic>

#include "hinge/problem.hpp"

namespace sorus::hinge::cpu {

inline constexpr int kTileSamples = 64;
// About what a thread does in the time that waking one takes, in steps of a walk or elements of a row.
inline constexpr int64_t kWorkPerThread = 16 << 10;

template <class Real>
using TileRoutes = Routes<Real, kTileSamples>;

struct Tile {
  int64_t first;
  int count;

  Tile(int64_t first_sample, int64_t end_sample, int64_t most = kTileSamples)
      : first(first_sample), count(static_cast<int>(std::min(most, end_sample - first_sample))) {}
};

// Where each sample of a tile starts in a compact [batch, rows, position] tensor.
struct TileStarts {
  int64_t of[kTileSamples];
  bool adjacent;

  TileStarts(const Sizes& sizes, Tile tile, int64_t rows) {
    int64_t start = sizes.start_of(tile.first, rows);
    int64_t position = sizes.positions > 1 ? tile.first % sizes.positions : 0;
    adjacent = position + tile.count <= sizes.positions;
    for (int lane = 0; lane < tile.count; ++lane) {
      of[lane] = start++;
      if (++position < sizes.positions) continue;
      position = 0;
      start += (rows - 1) * sizes.positions;
    }
  }
};

// Shared by a call's threads. With enough work to repay it, the nodes are packed and each thread lays its
// tile out as [channel][sample], so that a fern's step, and a tree's first, is a vector load.
template <class Kind, class Real>
class Router {
 public:
  using PackedNode = Node<Real, uint32_t>;

  // A thread takes each of its tiles through about `trees_per_tile` trees.
  Router(const Context& context, const Problem<Real>& problem, int64_t trees_per_tile)
      : problem_(problem),
        packed_(context, repays_packing(problem.sizes) ? problem.sizes.threshold_count() : 0),
        tiles_(context, packed_.data() && 2 * trees_per_tile * problem.sizes.depth >= problem.sizes.channels
                            ? context.threads() * problem.sizes.channels * kTileSamples
                            : 0) {
    if (!packed_.data()) return;
    may_be_bad_ = false;
    context.parallel_for(problem.sizes.threshold_count(), kWorkPerThread,
                         [&](int64_t begin, int64_t end, int) { pack(begin, end); });
  }

  int64_t channel(int64_t tree, uint32_t node) const {
    const int64_t at = tree * problem_.sizes.nodes + node;
    return packed_.data() ? packed_.data()[at].channel : problem_.nodes[at].channel;
  }

  // One thread's view of the tile that it is working on.
  class Walker {
   public:
    Walker(Router& router, int worker, Tile tile) : router_(router), problem_(router.problem_), tile_(tile) {
      for (int lane = 0; lane < tile.count; ++lane) offsets_[lane] = problem_.x.offset_of(tile.first + lane);
      if (!router.tiles_.data()) return;
      features_ = router.tiles_.data() + worker * problem_.sizes.channels * kTileSamples;
      problem_.x.values.with_type([&](const auto* x) { lay_out(x); });
    }

    template <Keep kKeep>
    void route(int64_t tree, TileRoutes<Real>& routes) const {
      const int64_t root = tree * problem_.sizes.nodes;
      const PackedNode* packed = router_.packed_.data();
      if (features_) {
        route_laid_out<kKeep>(packed + root, routes);
      } else if (packed) {
        route_in_place<kKeep>([nodes = packed + root](int64_t at) { return nodes[at]; }, routes);
      } else {
        route_in_place<kKeep>([nodes = problem_.nodes, root](int64_t at) { return nodes[root + at]; },
                              routes);
      }
      if (router_.may_be_bad_.load(std::memory_order_relaxed)) look_for_bad_ordinals(tree, routes);
    }

   private:
    template <class Stored>
    void lay_out(const Stored* x) {
      const auto inner = problem_.x.samples.innermost();
      const bool adjacent = inner.stride[0] == 1 && tile_.first % inner.extent + tile_.count <= inner.extent;
      for (int64_t channel = 0; channel < problem_.sizes.channels; ++channel) {
        const Stored* from = x + channel * problem_.x.channel_stride;
        Real* to = features_ + channel * kTileSamples;
        if (adjacent) {
          for (int lane = 0; lane < tile_.count; ++lane) to[lane] = Real(from[offsets_[0] + lane]);
        } else {
          for (int lane = 0; lane < tile_.count; ++lane) to[lane] = Real(from[offsets_[lane]]);
        }
      }
    }

    template <Keep kKeep>
    void route_laid_out(const PackedNode* __restrict nodes, TileRoutes<Real>& routes) const {
      const Real* __restrict features = features_;
      const auto margin_at = [=](int lane, int64_t at) {
        return features[size_t{nodes[at].channel} * kTileSamples + lane] - nodes[at].threshold;
      };
      // A constant count lets the compiler drop the remainder loops.
      if (tile_.count == kTileSamples)
        return walk<Kind, kKeep>(problem_.sizes.depth, kTileSamples, margin_at, routes);
      walk<Kind, kKeep>(problem_.sizes.depth, tile_.count, margin_at, routes);
    }

    template <Keep kKeep, class NodeAt>
    void route_in_place(const NodeAt& node_at, TileRoutes<Real>& routes) const {
      problem_.x.values.with_type([&](const auto* x) {
        const auto margin_at = [&, stride = problem_.x.channel_stride](int lane, int64_t at) {
          const auto node = node_at(at);
          return Real(x[offsets_[lane] + node.channel * stride]) - node.threshold;
        };
        walk<Kind, kKeep>(problem_.sizes.depth, tile_.count, margin_at, routes);
      });
    }

    void look_for_bad_ordinals(int64_t tree, const TileRoutes<Real>& routes) const {
      for (int lane = 0; lane < tile_.count; ++lane) {
        if (std::isnan(routes.margin[lane]) && report_bad_ordinal<Kind>(problem_, tree, routes.leaf[lane])) {
          router_.may_be_bad_ = false;  // one report is all that a call makes
          return;
        }
      }
    }

    Router& router_;
    const Problem<Real>& problem_;
    Tile tile_;
    Real* features_ = nullptr;
    int64_t offsets_[kTileSamples];
  };

 private:
  static bool repays_packing(const Sizes& sizes) {
    constexpr int64_t kFewestSamples = 16;
    return sizes.samples >= kFewestSamples && sizes.samples * sizes.depth >= 2 * sizes.nodes &&
           sizes.channels <= UINT32_MAX;
  }

  void pack(int64_t begin, int64_t end) {
    const StoredNodes<Real> stored = problem_.nodes;
    bool all_valid = true;
    for (int64_t at = begin; at < end; ++at) {
      packed_.data()[at] = {stored[at].threshold, static_cast<uint32_t>(stored[at].channel)};
      all_valid &= stored.is_valid(at);
    }
    if (!all_valid) may_be_bad_ = true;
  }

  const Problem<Real>& problem_;
  Scratch<PackedNode> packed_;
  Scratch<Real> tiles_;
  std::atomic<bool> may_be_bad_ = true;
};

}  // namespace sorus::hinge::cpu
