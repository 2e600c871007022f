// The backward pass on the CPU, in two phases for each chunk of samples. First threads own trees, and
// so their parameters' gradients; then they own samples, and so those of x. No sum has two writers,
// and none takes its order from the number of threads, so every call is deterministic.
#pragma once

#include "hinge/cpu/leaves.hpp"
#include "hinge/cpu/sums.hpp"
#include "hinge/sparse.hpp"

namespace sorus::hinge::cpu {

// What a walk adds to the gradient of x.
template <class Real>
struct Slope {
  Real value;
  uint32_t node;
};

template <class Kind, class Real>
class Backward {
 public:
  explicit Backward(const Context& context)
      : context_(context),
        problem_(problem_of<Real>(context)),
        sizes_(problem_.sizes),
        upstream_(context),
        dx_(dense_gradient(context, kDx)),
        chunk_(std::min(sizes_.samples, chunk_samples(sizes_))),
        bank_after_(std::max(kSamplesPerSum, 16 * sizes_.leaves())),
        groups_(std::min<int64_t>(sizes_.trees, context.threads())),
        dx_lanes_(std::clamp<int64_t>(std::min(kDxTileElements / larger<int64_t>(sizes_.channels, 1), chunk_),
                                      1, kTileSamples)),
        zeroes_by_tree_(sizes_.samples > 0 && sizes_.trees >= 4 * int64_t{context.threads()}),
        dthresholds_(context, kDThresholds, sizes_.samples > bank_after_, zeroes_by_tree_),
        dweights_(context, kDWeights, sizes_.samples > bank_after_, zeroes_by_tree_),
        dlinear_(context),
        record_memory_(context, has_sparse_gradient(context) ? sizes_.walks() : 0),
        grad_tiles_(context, upstream_.is_mixed && sizes_.width == 1
                                 ? context.threads() * upstream_.rows * kTileSamples
                                 : 0),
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
    dlinear_.finish();
    sum_bias(context_, sizes_, upstream_);
    if (may_be_sparse(context_))
      write_sparse_gradients<primitives::Cpu>(context_, sizes_, upstream_, record_memory_.records());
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
    const int64_t row_work = sizes_.width * (upstream_.is_mixed ? upstream_.rows : 1) / 2;
    const int64_t group_work = sizes_.trees / groups_ * ((end - first) * (sizes_.depth + row_work) + zeroing);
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
      const TileStarts starts(sizes_, tile, upstream_.rows);
      const Real* laid_out = lay_out_grad(tile, starts, worker);
      for (int64_t tree = first_tree; tree < end_tree; ++tree) {
        if (zeroes_by_tree_ && sample == 0) {
          dthresholds_.start_tree(tree, sizes_.nodes);
          dweights_.start_tree(tree, sizes_.leaves() * sizes_.width);
        }
        TileRoutes<Real> routes;
        walker.template route<Keep::kNode>(tree, routes);
        const int64_t first_weight = sizes_.weight_row(tree, 0) * sizes_.width;
        dispatch_stored(problem_.weights, upstream_.grad, [&](const auto* weights, const auto* grad) {
          LeafVisit visit(sizes_, routes, tile.count, weights + first_weight, grad, starts,
                          dweights_.data() ? dweights_.data() + first_weight : nullptr);
          if (upstream_.is_mixed) {
            visit.pull_mixed_rows(upstream_, tree, laid_out, dlinear_.of_tree(tree));
          } else {
            visit.pull_own_rows(tree);
          }
          spread_slopes(tree, tile, first, routes, visit.dots, visit.scales);
        });
      }
    }
  }

  // As [row][lane], where every tree mixes the same scalars. Otherwise null.
  const Real* lay_out_grad(Tile tile, const TileStarts& starts, int worker) const {
    if (!grad_tiles_.data()) return nullptr;
    Real* rows = grad_tiles_.data() + worker * upstream_.rows * kTileSamples;
    for (int64_t row = 0; row < upstream_.rows; ++row) {
      for (int lane = 0; lane < tile.count; ++lane)
        rows[row * kTileSamples + lane] = upstream_.grad[starts.of[lane] + row * sizes_.positions];
    }
    return rows;
  }

  void spread_slopes(int64_t tree, Tile tile, int64_t chunk_start, const TileRoutes<Real>& routes,
                     const Real* dots, const Real* scales) const {
    Real slopes[kTileSamples];
    for (int lane = 0; lane < tile.count; ++lane) slopes[lane] = slope_of(routes.margin[lane], dots[lane]);
    if (Real* dthresholds = dthresholds_.data()) {
      dthresholds += tree * sizes_.nodes;
      for (int lane = 0; lane < tile.count; ++lane) dthresholds[routes.node[lane]] -= slopes[lane];
    }
    if (dx_) {
      Slope<Real>* kept = slopes_.data() + tree * chunk_ + (tile.first - chunk_start);
      for (int lane = 0; lane < tile.count; ++lane) kept[lane] = {slopes[lane], routes.node[lane]};
    }
    if (const Records<Real> records = record_memory_.records()) {
      for (int lane = 0; lane < tile.count; ++lane) {
        records.write(tree * sizes_.samples + tile.first + lane, slopes[lane], scales[lane],
                      routes.node[lane], routes.leaf[lane],
                      static_cast<uint32_t>(router_.channel(tree, routes.node[lane])));
      }
    }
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
      const Slope<Real>* kept = slopes_.data() + tree * chunk_ + (tile.first - chunk_start);
      for (int lane = 0; lane < tile.count; ++lane) {
        sums[router_.channel(tree, kept[lane].node) * channel_step + lane * lane_step] += kept[lane].value;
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
  const Upstream<Real> upstream_;
  Tensor dx_;
  int64_t chunk_;
  int64_t bank_after_;
  int64_t groups_;  // of trees
  int64_t dx_lanes_;
  bool zeroes_by_tree_;  // which leaves the sums in the cache of the thread that adds to them
  ParameterSums<Real> dthresholds_;
  ParameterSums<Real> dweights_;
  LinearSums<Real> dlinear_;
  RecordMemory<Real> record_memory_;
  Scratch<Real> grad_tiles_;
  Router<Kind, Real> router_;
  Scratch<Slope<Real>> slopes_;
  Scratch<Real> dx_tiles_;
};

template <class Kind>
void backward(const Context& context) {
  require_counts_for_buffers(context);
  dispatch_computed(context, [&]<class Real>(Real) { Backward<Kind, Real>(context).run(); });
}

}  // namespace sorus::hinge::cpu
