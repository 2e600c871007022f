// The forward pass on the CPU.
#pragma once

#include "hinge/cpu/router.hpp"

namespace sorus::hinge::cpu {

template <class Real, class Weight, class Data>
void write_rows(const Sizes& sizes, const Weight* __restrict leaves, const TileRoutes<Real>& routes,
                int lanes, const TileStarts& starts, Data* __restrict y) {
  const int64_t width = sizes.width;
  if (width == 1) {
    for (int lane = 0; lane < lanes; ++lane) {
      store(y + starts.of[lane], routes.margin[lane] * Real(leaves[routes.leaf[lane]]));
    }
    return;
  }
  for (int lane = 0; lane < lanes; ++lane) __builtin_prefetch(leaves + routes.leaf[lane] * width);
  for (int lane = 0; lane < lanes; ++lane) {
    const Weight* leaf = leaves + routes.leaf[lane] * width;
    Data* row = y + starts.of[lane] * width;
    for (int64_t i = 0; i < width; ++i) store(row + i, routes.margin[lane] * Real(leaf[i]));
  }
}

template <class Kind, class Real>
void forward_in(const Context& context) {
  const Problem<Real> problem = problem_of<Real>(context);
  const Sizes& sizes = problem.sizes;
  const RealArray<Real> y = context.output(0).reals<Real>();
  if (context.output(0).count() == 0) return;
  const int64_t tiles = divide_up(sizes.samples, kTileSamples);
  Router<Kind, Real> router(context, problem, std::min(sizes.trees, tiles * sizes.trees / context.threads()));

  // An item is one tile through one tree.
  const auto run = [&](int64_t item, int64_t end, int worker) {
    while (item < end) {
      const Tile tile(item / sizes.trees * kTileSamples, sizes.samples);
      const typename Router<Kind, Real>::Walker walker(router, worker, tile);
      const TileStarts starts(sizes, tile, sizes.trees);
      for (int64_t tree = item % sizes.trees; tree < sizes.trees && item < end; ++tree, ++item) {
        TileRoutes<Real> routes;
        walker.template route<Keep::kMagnitude>(tree, routes);
        dispatch_stored(problem.weights, y, [&](const auto* weights, auto* rows) {
          write_rows(sizes, weights + sizes.weight_row(tree, 0) * sizes.width, routes, tile.count, starts,
                     rows + tree * sizes.positions * sizes.width);
        });
      }
    }
  };
  const int64_t item_work = std::min<int64_t>(sizes.samples, kTileSamples) * (sizes.depth + sizes.width / 4);
  context.parallel_for(
      tiles * sizes.trees, divide_up(kWorkPerThread, item_work),
      [&](int64_t begin, int64_t end, int worker) { vectorized([&] { run(begin, end, worker); }); });
}

template <class Kind>
void forward(const Context& context) {
  dispatch_computed(context, [&]<class Real>(Real) { forward_in<Kind, Real>(context); });
}

}  // namespace sorus::hinge::cpu
