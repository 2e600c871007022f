// The backward pass on the CPU, in two phases for each chunk of samples. First threads own trees, and
// so their parameters' gradients; then they own samples, and so those of x. No sum has two writers.
#pragma once

#include <cstring>
#include <utility>

#include "hinge/cpu/router.hpp"

namespace sorus::hinge::cpu {

// What a walk adds to the gradient of x.
template <class Real>
struct Slope {
  Real value;
  uint32_t node;
};

// A parameter's gradient. Over many samples it is summed in two stages, because one long float32 sum
// would drift, and in the end stop growing.
template <class Real>
class ParameterSums {
 public:
  // With `zeroes_by_tree`, each tree's sums must go through start_tree, while they are about to be used.
  ParameterSums(const Context& context, Gradient which, bool two_stages, bool zeroes_by_tree)
      : context_(context), total_(context, which), recent_(context, two_stages ? total_.count() : 0) {
    for (Real* sums : {total_.data(), recent_.data()}) {
      if (!sums || (zeroes_by_tree && sums == data())) continue;
      for_ranges(
          [&](int64_t begin, int64_t end) { std::memset(sums + begin, 0, (end - begin) * sizeof(Real)); });
    }
  }

  void start_tree(int64_t tree, int64_t count) const {
    if (data()) std::memset(data() + tree * count, 0, count * sizeof(Real));
  }

  Real* data() const { return recent_.data() ? recent_.data() : total_.data(); }

  void bank() const {
    if (!recent_.data()) return;
    for_ranges([total = total_.data(), recent = recent_.data()](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) total[i] += std::exchange(recent[i], 0);
    });
  }

  void finish() const {
    bank();
    if (!total_.is_apart()) return;
    total_.output().with_type([&](auto* output) {
      for_ranges([output, total = total_.data()](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) store(output + i, total[i]);
      });
    });
  }

 private:
  template <class Body>
  void for_ranges(const Body& body) const {
    context_.parallel_for(total_.count(), 4 * kWorkPerThread,
                          [&](int64_t begin, int64_t end, int) { vectorized([&] { body(begin, end); }); });
  }

  const Context& context_;
  Sums<Real> total_;
  Scratch<Real> recent_;
};

template <class Kind, class Real>
class Backward {
 public:
  explicit Backward(const Context& context)
      : context_(context),
        problem_(problem_of<Real>(context)),
        sizes_(problem_.sizes),
        grad_(context.input(kGrad).reals<Real>()),
        dx_(context.output(kDx)),
        chunk_(std::min(sizes_.samples, chunk_samples(sizes_))),
        bank_after_(std::max(kSamplesPerSum, 16 * sizes_.leaves())),
        groups_(std::min<int64_t>(sizes_.trees, context.threads())),
        dx_lanes_(std::clamp<int64_t>(std::min(kDxTileElements / larger<int64_t>(sizes_.channels, 1), chunk_),
                                      1, kTileSamples)),
        zeroes_by_tree_(sizes_.samples > 0 && sizes_.trees >= 4 * int64_t{context.threads()}),
        dthresholds_(context, kDThresholds, sizes_.samples > bank_after_, zeroes_by_tree_),
        dweights_(context, kDWeights, sizes_.samples > bank_after_, zeroes_by_tree_),
        router_(context, problem_, sizes_.trees / larger<int64_t>(groups_, 1)),
        slopes_(context, dx_ ? chunk_ * sizes_.trees : 0),
        dx_tiles_(context, dx_.count() > 0 ? context.threads() * sizes_.channels * dx_lanes_ : 0) {}

  void run() {
    for (int64_t first = 0, unbanked = 0; first < sizes_.samples; first += chunk_) {
      const int64_t end = std::min(first + chunk_, sizes_.samples);
      if (sizes_.trees > 0) for_trees(first, end);
      if (dx_.count() > 0) for_samples(first, end);
      unbanked += end - first;
      if (unbanked < bank_after_) continue;
      dthresholds_.bank();
      dweights_.bank();
      unbanked = 0;
    }
    dthresholds_.finish();
    dweights_.finish();
  }

 private:
  static constexpr int64_t kSamplesPerSum = 4096;
  static constexpr int64_t kWalksPerChunk = 128 << 10;
  static constexpr int64_t kDxTileElements = 64 << 10;

  static int64_t chunk_samples(const Sizes& sizes) {
    return std::min(round_up(divide_up(kWalksPerChunk, larger<int64_t>(sizes.trees, 1)), kTileSamples),
                    kSamplesPerSum);
  }

  void for_trees(int64_t first, int64_t end) {
    const int64_t zeroing =
        zeroes_by_tree_ && first == 0 && dweights_.data() ? sizes_.leaves() * sizes_.width / 8 : 0;
    const int64_t group_work =
        sizes_.trees / groups_ * ((end - first) * (sizes_.depth + sizes_.width / 2) + zeroing);
    context_.parallel_for(
        groups_, divide_up(kWorkPerThread, group_work), [&](int64_t begin, int64_t stop, int worker) {
          vectorized([&] {
            walk_trees(begin * sizes_.trees / groups_, stop * sizes_.trees / groups_, first, end, worker);
          });
        });
  }

  void walk_trees(int64_t first_tree, int64_t end_tree, int64_t first, int64_t end, int worker) {
    for (int64_t sample = first; sample < end; sample += kTileSamples) {
      const Tile tile(sample, end);
      const typename Router<Kind, Real>::Walker walker(router_, worker, tile);
      const TileStarts starts(sizes_, tile, sizes_.trees);
      for (int64_t tree = first_tree; tree < end_tree; ++tree) {
        if (zeroes_by_tree_ && sample == 0) {
          dthresholds_.start_tree(tree, sizes_.nodes);
          dweights_.start_tree(tree, sizes_.leaves() * sizes_.width);
        }
        TileRoutes<Real> routes;
        walker.template route<Keep::kNode>(tree, routes);
        Real slopes[kTileSamples];
        dispatch_stored(problem_.weights, grad_, [&](const auto* weights, const auto* grad) {
          visit_leaves(weights, grad + tree * sizes_.positions * sizes_.width, starts, tree, routes,
                       tile.count, slopes);
        });
        if (Real* dthresholds = dthresholds_.data()) {
          dthresholds += tree * sizes_.nodes;
          for (int lane = 0; lane < tile.count; ++lane) dthresholds[routes.node[lane]] -= slopes[lane];
        }
        if (!dx_) continue;
        Slope<Real>* records = slopes_.data() + tree * chunk_ + (sample - first);
        for (int lane = 0; lane < tile.count; ++lane) {
          records[lane] = {slopes[lane], routes.node[lane]};
        }
      }
    }
  }

  // Adds to the gradient of the weights, and finds each walk's slope.
  template <class Weight, class Data>
  void visit_leaves(const Weight* weights, const Data* grad, const TileStarts& starts, int64_t tree,
                    const TileRoutes<Real>& routes, int lanes, Real* __restrict slopes) const {
    const int64_t first_weight = sizes_.weight_row(tree, 0) * sizes_.width;
    const Weight* __restrict leaves = weights + first_weight;
    Real* __restrict sums = dweights_.data() ? dweights_.data() + first_weight : nullptr;
    const auto visit = [&](auto width) {
      for (int lane = 0; lane < lanes; ++lane) {
        const int64_t leaf = int64_t{routes.leaf[lane]} * width;
        const Data* __restrict row = grad + starts.of[lane] * width;
        Real dot = 0;
#pragma omp simd reduction(+ : dot)
        for (int64_t i = 0; i < width; ++i) dot += Real(leaves[leaf + i]) * Real(row[i]);
        slopes[lane] = dot;
        if (!sums) continue;
        const Real magnitude = std::abs(routes.margin[lane]);
        for (int64_t i = 0; i < width; ++i) sums[leaf + i] += magnitude * Real(row[i]);
      }
    };
    if (sizes_.width == 1) {
      visit(std::integral_constant<int64_t, 1>{});
    } else {
      for (int lane = 0; lane < lanes; ++lane) {
        __builtin_prefetch(leaves + routes.leaf[lane] * sizes_.width);
        __builtin_prefetch(grad + starts.of[lane] * sizes_.width);
        if (sums) __builtin_prefetch(sums + routes.leaf[lane] * sizes_.width);
      }
      visit(sizes_.width);
    }
    for (int lane = 0; lane < lanes; ++lane) slopes[lane] = slope_of(routes.margin[lane], slopes[lane]);
  }

  void for_samples(int64_t first, int64_t end) {
    const int64_t grain = divide_up(kWorkPerThread, dx_lanes_ * (sizes_.trees + sizes_.channels));
    context_.parallel_for(divide_up(end - first, dx_lanes_), grain,
                          [&](int64_t begin, int64_t stop, int worker) {
                            vectorized([&] {
                              for (int64_t i = begin; i < stop; ++i)
                                sum_slopes(Tile(first + i * dx_lanes_, end, dx_lanes_), first, worker);
                            });
                          });
  }

  // Sums in a tile of its own: channels of dx may lie a power of two apart, where the cache holds few.
  void sum_slopes(Tile tile, int64_t chunk_start, int worker) const {
    const int64_t channels = sizes_.channels;
    const bool by_sample = sizes_.positions == 1;
    const int64_t channel_step = by_sample ? 1 : dx_lanes_;
    const int64_t lane_step = by_sample ? channels : 1;
    Real* __restrict sums = dx_tiles_.data() + worker * channels * dx_lanes_;
    std::fill_n(sums, channels * dx_lanes_, Real{0});
    for (int64_t tree = 0; tree < sizes_.trees; ++tree) {
      const Slope<Real>* records = slopes_.data() + tree * chunk_ + (tile.first - chunk_start);
      for (int lane = 0; lane < tile.count; ++lane) {
        sums[router_.channel(tree, records[lane].node) * channel_step + lane * lane_step] +=
            records[lane].value;
      }
    }
    const TileStarts starts(sizes_, tile, channels);
    dx_.reals<Real>().with_type([&](auto* __restrict dx) {
      if (by_sample) {
        for (int64_t i = 0; i < tile.count * channels; ++i) store(dx + starts.of[0] + i, sums[i]);
        return;
      }
      for (int64_t channel = 0; channel < channels; ++channel, dx += sizes_.positions) {
        const Real* row = sums + channel * dx_lanes_;
        if (starts.adjacent) {
          for (int lane = 0; lane < tile.count; ++lane) store(dx + starts.of[0] + lane, row[lane]);
        } else {
          for (int lane = 0; lane < tile.count; ++lane) store(dx + starts.of[lane], row[lane]);
        }
      }
    });
  }

  const Context& context_;
  const Problem<Real> problem_;
  const Sizes& sizes_;
  RealArray<Real> grad_;
  Tensor dx_;
  int64_t chunk_;
  int64_t bank_after_;
  int64_t groups_;  // of trees
  int64_t dx_lanes_;
  bool zeroes_by_tree_;  // which leaves the sums in the cache of the thread that adds to them
  ParameterSums<Real> dthresholds_;
  ParameterSums<Real> dweights_;
  Router<Kind, Real> router_;
  Scratch<Slope<Real>> slopes_;
  Scratch<Real> dx_tiles_;
};

template <class Kind>
void backward(const Context& context) {
  dispatch_computed(context, [&]<class Real>(Real) { Backward<Kind, Real>(context).run(); });
}

}  // namespace sorus::hinge::cpu
