// What flex pooling means, for both devices.
#pragma once

#include "point_indices.hpp"

namespace sorus::points::pool {

// Whether a later neighbour takes over: a tie goes to the earlier one, and the first NaN stays.
template <class Real>
SORUS_INLINE bool beats(Real value, Real best) {
  return !(value <= best) & (best == best);  // NOLINT(misc-redundant-expression)
}

// What a neighbourhood gives if it has no centre, or has a bad index.
template <class Real>
SORUS_INLINE Real value_without_winner(bool is_bad) {
  return is_bad ? Real(NAN) : Real(0);
}

// Winners are checked even if their clouds are empty.
inline bool has_backward_work(const Context& context) {
  return context.output(0) && (context.output(0).count() > 0 || context.input(kGrad).count() > 0);
}

// One element of the backward pass.
template <class Real>
struct Contribution {
  uint32_t point;  // or kNone
  Real value;
};

template <class Real>
struct Backward {
  Table grad;
  Table result;
  PointIndices winners;

  explicit Backward(const Context& context)
      : grad(context.input(kGrad)),
        result(context.output(0)),
        winners(context, kGivenWinners, result.points) {}

  // A bad winner sends NaN to point 0.
  SORUS_INLINE Contribution<Real> at(uint32_t cloud, uint32_t channel, uint32_t query) const {
    const uint32_t point = winners.at(cloud, channel, query);
    if (point != kBad) return {point, grad.reals<Real>()[grad.offset(cloud, channel, query)]};
    winners.report(cloud, channel, query);
    return {result.points > 0 ? 0 : kNone, Real(NAN)};
  }
};

}  // namespace sorus::points::pool
