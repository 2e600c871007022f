// Where the CPU's backward pass adds up the parameters' gradients.
#pragma once

#include <cstring>
#include <utility>

#include "hinge/cpu/router.hpp"
#include "hinge/request.hpp"

namespace sorus::hinge::cpu {

// A parameter's gradient. Over many samples it is summed in two stages, because one long float32 sum
// would drift, and in the end stop growing.
template <class Real>
class ParameterSums {
 public:
  // With `zeroes_by_tree`, each tree's sums must go through start_tree, while they are about to be used.
  ParameterSums(const Context& context, Gradient which, bool two_stages, bool zeroes_by_tree)
      : context_(context),
        total_(context, dense_gradient(context, which)),
        recent_(context, two_stages ? total_.count() : 0) {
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

// The gradient of `linear`, in float64 and as [tree][output], so that threads share no cache line.
template <class Real>
class LinearSums {
 public:
  explicit LinearSums(const Context& context)
      : output_(dense_gradient(context, kDLinear)), sums_(context, output_.count()) {
    std::fill_n(sums_.data(), output_.count(), 0.0);
  }

  // Null if it is not needed.
  double* of_tree(int64_t tree) const {
    return sums_.data() ? sums_.data() + tree * output_.shape()[0] : nullptr;
  }

  void finish() const {
    if (!sums_.data()) return;
    output_.reals<Real>().with_type([&](auto* output) {
      for (int64_t row = 0; row < output_.shape()[0]; ++row) {
        for (int64_t tree = 0; tree < output_.shape()[1]; ++tree) store(output++, Real(of_tree(tree)[row]));
      }
    });
  }

 private:
  Tensor output_;
  Scratch<double> sums_;
};

template <class Real>
void sum_bias(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream) {
  const Tensor dbias = dense_gradient(context, kDBias);
  if (dbias.count() == 0) return;
  const int64_t length = sizes.positions * sizes.width;
  const int64_t batch = length > 0 ? context.input(kGrad).shape()[0] : 0;
  const auto sum_row = [&](int64_t row) {
    double sum = 0;
    upstream.grad.with_type([&](const auto* grad) {
      for (int64_t item = 0; item < batch; ++item) {
        const auto* run = grad + (item * upstream.rows + row) * length;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < length; ++i) sum += Real(run[i]);
      }
    });
    dbias.reals<Real>().with_type([&](auto* output) { store(output + row, Real(sum)); });
  };
  context.parallel_for(upstream.rows, divide_up(4 * kWorkPerThread, batch * length + 1),
                       [&](int64_t begin, int64_t end, int) {
                         vectorized([&] {
                           for (int64_t row = begin; row < end; ++row) sum_row(row);
                         });
                       });
}

}  // namespace sorus::hinge::cpu
