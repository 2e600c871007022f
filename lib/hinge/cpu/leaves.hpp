// The heart of the CPU's backward pass: a tile's rows of grad meet the leaves that it reached in one tree.
#pragma once

#include "hinge/cpu/router.hpp"
#include "hinge/request.hpp"
#include "primitives/cpu/loops.hpp"

namespace sorus::hinge::cpu {

template <class Real, class Weight, class Data>
class LeafVisit {
 public:
  // `starts` are among grad's rows. `sums` is the gradient of this tree's weights, or null.
  LeafVisit(const Sizes& sizes, const TileRoutes<Real>& routes, int lanes, const Weight* leaves,
            const Data* grad, const TileStarts& starts, Real* sums)
      : sizes_(sizes),
        routes_(routes),
        lanes_(lanes),
        leaves_(leaves),
        grad_(grad),
        starts_(starts),
        sums_(sums) {
    for (int lane = 0; lane < lanes; ++lane) scales[lane] = std::abs(routes.margin[lane]);
  }

  void pull_own_rows(int64_t tree) {
    if (sizes_.width != 1) return pull_rows(tree, 1, dots);
    Real upstream[kTileSamples];
    for (int lane = 0; lane < lanes_; ++lane) upstream[lane] = Real(*row_of(lane, tree));
    pull_scalars(upstream);
  }

  // `dlinear` is the gradient of this tree's column of `linear`, or null. For leaves of one output,
  // `laid_out` is the tile's grad as [row][lane].
  void pull_mixed_rows(const Upstream<Real>& from, int64_t tree, const Real* laid_out, double* dlinear) {
    const auto coefficient = [&](int64_t row) { return from.linear[row * sizes_.trees + tree]; };
    Real mixed[kTileSamples] = {};
    Real factors[kTileSamples];
    if (sizes_.width == 1) {
      for (int lane = 0; lane < lanes_; ++lane)
        factors[lane] = scales[lane] * Real(leaves_[routes_.leaf[lane]]);
      for (int64_t row = 0; row < from.rows; ++row, laid_out += kTileSamples) {
        add_scaled(mixed, coefficient(row), laid_out);
        if (dlinear) dlinear[row] += dot(factors, laid_out, lanes_);
      }
      return pull_scalars(mixed);
    }
    for (int64_t row = 0; row < from.rows; ++row) {
      pull_rows(row, coefficient(row), factors);
      add_scaled(mixed, coefficient(row), factors);
      if (dlinear) dlinear[row] += dot(scales, factors, lanes_);
    }
    std::copy_n(mixed, lanes_, dots);
  }

  Real dots[kTileSamples];    // of each walk's weights with its upstream row
  Real scales[kTileSamples];  // see Records

 private:
  template <class A, class B>
  static Real dot(const A* a, const B* b, int64_t count) {
    Real sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; ++i) sum += Real(a[i]) * Real(b[i]);
    return sum;
  }

  void add_scaled(Real* __restrict sums, Real factor, const Real* __restrict values) const {
    for (int lane = 0; lane < lanes_; ++lane) sums[lane] += factor * values[lane];
  }

  const Data* row_of(int lane, int64_t row) const {
    return grad_ + (starts_.of[lane] + row * sizes_.positions) * sizes_.width;
  }

  void pull_scalars(const Real* upstream) {
    for (int lane = 0; lane < lanes_; ++lane) {
      dots[lane] = Real(leaves_[routes_.leaf[lane]]) * upstream[lane];
      scales[lane] *= upstream[lane];
    }
    if (!sums_) return;
    for (int lane = 0; lane < lanes_; ++lane) sums_[routes_.leaf[lane]] += scales[lane];
  }

  void pull_rows(int64_t row, Real coefficient, Real* __restrict row_dots) const {
    const int64_t width = sizes_.width;
    const auto expect = [&](int lane) {
      primitives::prefetch_row(leaves_ + routes_.leaf[lane] * width, width * sizeof(Weight));
      primitives::prefetch_row(row_of(lane, row), width * sizeof(Data));
      if (sums_) primitives::prefetch_row(sums_ + routes_.leaf[lane] * width, width * sizeof(Real));
    };
    constexpr int kAhead = 8;  // about as many as the cache can be fetching at once
    for (int lane = 0; lane < smaller(kAhead, lanes_); ++lane) expect(lane);
    for (int lane = 0; lane < lanes_; ++lane) {
      if (lane + kAhead < lanes_) expect(lane + kAhead);
      const int64_t leaf = routes_.leaf[lane] * width;
      const Data* __restrict upstream = row_of(lane, row);
      row_dots[lane] = dot(leaves_ + leaf, upstream, width);
      if (!sums_) continue;
      const Real scale = scales[lane] * coefficient;
      Real* __restrict sums = sums_ + leaf;
      for (int64_t i = 0; i < width; ++i) sums[i] += scale * Real(upstream[i]);
    }
  }

  const Sizes& sizes_;
  const TileRoutes<Real>& routes_;
  const int lanes_;
  const Weight* leaves_;
  const Data* grad_;
  const TileStarts& starts_;
  Real* sums_;
};

}  // namespace sorus::hinge::cpu
