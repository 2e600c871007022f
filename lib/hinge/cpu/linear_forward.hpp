// The forward pass with a linear layer, on the CPU: a tile goes through all the trees, and sums as it goes.
#pragma once

#include "hinge/cpu/router.hpp"

namespace sorus::hinge::cpu {

template <class Kind, class Real>
class LinearForward {
 public:
  explicit LinearForward(const Context& context)
      : context_(context),
        problem_(problem_of<Real>(context)),
        sizes_(problem_.sizes),
        layer_(context),
        lanes_(std::clamp<int64_t>(smaller(kSumsInCache / (layer_.outputs * sizes_.width),
                                           round_up(divide_up(sizes_.samples, context.threads()), 8)),
                                   1, kTileSamples)),
        tile_size_(lanes_ * layer_.outputs * sizes_.width),
        router_(context, problem_, sizes_.trees),
        sums_(context, context.threads() * tile_size_) {}

  void run() {
    const int64_t tile_work = (sizes_.trees + 1) * (lanes_ * sizes_.depth + tile_size_ / 4);
    context_.parallel_for(divide_up(sizes_.samples, lanes_), divide_up(kWorkPerThread, tile_work),
                          [&](int64_t begin, int64_t end, int worker) {
                            vectorized([&] {
                              for (int64_t i = begin; i < end; ++i)
                                sum_trees(Tile(i * lanes_, sizes_.samples, lanes_), worker);
                            });
                          });
  }

 private:
  static constexpr int64_t kSumsInCache = 32 << 10;

  // The sums are [output][lane][width].
  void sum_trees(Tile tile, int worker) {
    Real* sums = sums_.data() + worker * tile_size_;
    std::fill_n(sums, tile_size_, Real{0});
    const typename Router<Kind, Real>::Walker walker(router_, worker, tile);
    for (int64_t tree = 0; tree < sizes_.trees; ++tree) {
      TileRoutes<Real> routes;
      walker.template route<Keep::kMagnitude>(tree, routes);
      problem_.weights.with_type([&](const auto* weights) {
        add_tree(tree, weights + sizes_.weight_row(tree, 0) * sizes_.width, routes, tile.count, sums);
      });
    }
    const TileStarts starts(sizes_, tile, layer_.outputs);
    context_.output(0).template reals<Real>().with_type([&](auto* y) {
      for (int64_t output = 0; output < layer_.outputs; ++output) {
        const Real bias = layer_.bias_of(output);
        for (int lane = 0; lane < tile.count; ++lane) {
          const Real* from = sums + (output * lanes_ + lane) * sizes_.width;
          auto* to = y + (starts.of[lane] + output * sizes_.positions) * sizes_.width;
          for (int64_t i = 0; i < sizes_.width; ++i) store(to + i, from[i] + bias);
        }
      }
    });
  }

  template <class Weight>
  void add_tree(int64_t tree, const Weight* __restrict leaves, TileRoutes<Real>& routes, int lanes,
                Real* __restrict sums) const {
    const int64_t width = sizes_.width;
    for (int lane = 0; lane < lanes; ++lane) {
      if (width == 1) {
        routes.margin[lane] *= Real(leaves[routes.leaf[lane]]);
      } else {
        __builtin_prefetch(leaves + routes.leaf[lane] * width);
      }
    }
    for (int64_t output = 0; output < layer_.outputs; ++output, sums += lanes_ * width) {
      const Real coefficient = layer_.linear[output * sizes_.trees + tree];
      if (width == 1) {
        for (int lane = 0; lane < lanes; ++lane) sums[lane] += coefficient * routes.margin[lane];
        continue;
      }
      for (int lane = 0; lane < lanes; ++lane) {
        const Weight* leaf = leaves + routes.leaf[lane] * width;
        const Real scale = coefficient * routes.margin[lane];
        for (int64_t i = 0; i < width; ++i) sums[lane * width + i] += scale * Real(leaf[i]);
      }
    }
  }

  const Context& context_;
  const Problem<Real> problem_;
  const Sizes& sizes_;
  const LinearLayer<Real> layer_;
  const int64_t lanes_;
  const int64_t tile_size_;
  Router<Kind, Real> router_;
  Scratch<Real> sums_;
};

template <class Kind>
void linear_forward(const Context& context) {
  if (context.output(0).count() == 0) return;
  dispatch_computed(context, [&]<class Real>(Real) { LinearForward<Kind, Real>(context).run(); });
}

}  // namespace sorus::hinge::cpu
