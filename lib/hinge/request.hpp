// What a backward call asks for, in any of its three forms, and where its sums go.
#pragma once

#include "hinge/problem.hpp"

namespace sorus::hinge {

// The forms share their places; the shorter ones end early.
enum Gradient { kDx, kDThresholds, kDWeights, kDLinear, kDBias };
inline constexpr Gradient kWalkedGradients[] = {kDx, kDThresholds, kDWeights};  // which may be sparse
inline constexpr int kFirstIndices = kDBias + 1;
inline constexpr int kCounts = kFirstIndices + 3;
enum BackwardOption { kDeterministic, kFirstDense };

inline Tensor linear_of(const Arguments& arguments) {
  return arguments.raw().operation->input_count > kLinear ? arguments.input(kLinear) : Tensor();
}

inline bool may_be_sparse(const Arguments& arguments) {
  return arguments.raw().operation->output_count > kFirstIndices;
}

inline bool is_sparse(const Arguments& arguments, Gradient which) {
  return which <= kDWeights && may_be_sparse(arguments) && !arguments.flag(kFirstDense + int{which}) &&
         arguments.needs(which);
}

inline bool has_sparse_gradient(const Arguments& arguments) {
  return std::ranges::any_of(kWalkedGradients, [&](Gradient each) { return is_sparse(arguments, each); });
}

// Absent if it is sparse or not needed.
inline Tensor dense_gradient(const Context& context, Gradient which) {
  const bool is_declared = which < context.raw().operation->output_count;
  return is_declared && !is_sparse(context, which) ? context.output(which) : Tensor();
}

// The gradient of the trees' outputs: grad itself or, with a linear layer, a mix of its rows.
template <class Real>
struct Upstream {
  RealArray<Real> grad;    // [batch, rows, position, width]
  RealArray<Real> linear;  // [rows, trees]
  int64_t rows;
  bool is_mixed;

  explicit Upstream(const Context& context)
      : grad(context.input(kGrad).reals<Real>()),
        linear(linear_of(context).reals<Real>()),
        rows(context.input(kGrad).shape()[1]),
        is_mixed(linear_of(context)) {}

  // `start` is the sample's, among grad's rows.
  SORUS_INLINE Real at(const Sizes& sizes, int64_t start, int64_t tree, int64_t column) const {
    if (!is_mixed) return grad[(start + tree * sizes.positions) * sizes.width + column];
    Real sum = 0;
    for (int64_t row = 0; row < rows; ++row)
      sum += linear[row * sizes.trees + tree] * grad[(start + row * sizes.positions) * sizes.width + column];
    return sum;
  }
};

// Where a result is summed: the output itself or, if that is 16-bit or several copies are wanted,
// scratch that is then added up and rounded into it once.
template <class Real>
class Sums {
 public:
  Sums(const Context& context, Tensor output, int copies = 1)
      : output_(output), copies_(copies), scratch_(context, is_apart() ? copies * count() : 0) {}

  // Null if the result is not needed.
  Real* data() const { return is_apart() ? scratch_.data() : output_.data<Real>(); }
  int64_t count() const { return output_.count(); }
  int copies() const { return copies_; }
  bool is_apart() const { return output_ && (copies_ > 1 || output_.dtype() != dtype_of<Real>()); }
  RealArray<Real> output() const { return output_.reals<Real>(); }

 private:
  Tensor output_;
  int copies_;
  Scratch<Real> scratch_;
};

}  // namespace sorus::hinge
