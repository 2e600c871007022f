// Inspection on the CPU.
#include "hinge/cpu/router.hpp"
#include "hinge/inspect/inspection.hpp"

namespace sorus::hinge::inspect {
namespace {

using cpu::kTileSamples;

struct Range {
  int64_t begin;
  int64_t end;
};

// A sound walk through a tree adds to that tree's counts, unless an unsound one has spoiled them.
void count(int64_t* counts, int64_t leaves, uint32_t leaf, bool is_sound) {
  if (counts[leaf] == kUnknownCount) return;
  if (is_sound) {
    ++counts[leaf];
  } else {
    std::fill_n(counts, leaves, kUnknownCount);
  }
}

template <class Kind, class Real>
void walk_block(const Inspection<Real>& inspection, cpu::Router<Kind, Real>& router, int worker, Range tiles,
                Range trees) {
  const Sizes& sizes = inspection.problem.sizes;
  for (int64_t index = tiles.begin; index < tiles.end; ++index) {
    const cpu::Tile tile(index * kTileSamples, sizes.samples);
    const typename cpu::Router<Kind, Real>::Walker walker(router, worker, tile);
    const cpu::TileStarts starts(sizes, tile, sizes.trees);
    for (int64_t tree = trees.begin; tree < trees.end; ++tree) {
      cpu::TileRoutes<Real> routes;
      vectorized([&] { walker.template route<Keep::kNode>(tree, routes); });
      for (int lane = 0; lane < tile.count; ++lane) {
        const int64_t walk = starts.of[lane] + tree * sizes.positions;
        const bool is_sound = inspection.template record<Kind>(walk, tree, routes, lane);
        if (!inspection.counts) continue;
        count(inspection.counts + sizes.weight_row(tree, 0), sizes.leaves(), routes.leaf[lane], is_sound);
      }
    }
  }
}

}  // namespace

template <class Kind, class Real>
void run_on_cpu(const Context& context, const Inspection<Real>& inspection) {
  const Sizes& sizes = inspection.problem.sizes;
  if (inspection.counts) std::fill_n(inspection.counts, sizes.trees * sizes.leaves(), 0);
  if (sizes.walks() == 0) return;
  const int64_t tiles = divide_up(sizes.samples, kTileSamples);
  const int64_t threads =
      std::clamp<int64_t>(sizes.walks() * sizes.depth / cpu::kWorkPerThread, 1, context.threads());
  // Threads that count own whole trees, so that they share no sum.
  const bool shares_trees = inspection.counts || tiles < threads;
  const int64_t shares = shares_trees ? std::min(threads, sizes.trees) : threads;
  cpu::Router<Kind, Real> router(context, inspection.problem, sizes.trees / (shares_trees ? shares : 1));
  context.parallel_for(shares, 1, [&](int64_t begin, int64_t end, int worker) {
    const auto share_of = [&](int64_t all, bool is_shared) {
      return is_shared ? Range{all * begin / shares, all * end / shares} : Range{0, all};
    };
    walk_block(inspection, router, worker, share_of(tiles, !shares_trees),
               share_of(sizes.trees, shares_trees));
  });
}

template void run_on_cpu<Tree>(const Context&, const Inspection<float>&);
template void run_on_cpu<Tree>(const Context&, const Inspection<double>&);
template void run_on_cpu<Fern>(const Context&, const Inspection<float>&);
template void run_on_cpu<Fern>(const Context&, const Inspection<double>&);

}  // namespace sorus::hinge::inspect
