// The backward pass on the GPU, in all its forms. The walks either add to a gradient with atomics or, if it
// is sparse or must be deterministic, leave records that are then summed in a fixed order.
#pragma once

#include "hinge/cuda/backward_plan.cuh"
#include "hinge/cuda/kernels.hpp"
#include "hinge/cuda/ordered.cuh"
#include "hinge/sparse.hpp"

namespace sorus::hinge::gpu {

template <class Kind, class Real>
class Backward {
 public:
  explicit Backward(const Context& context)
      : context_(context),
        problem_(problem_of<Real>(context)),
        sizes_(problem_.sizes),
        upstream_(context),
        is_deterministic_(context.flag(kDeterministic)),
        has_sparse_(has_sparse_gradient(context)),
        dx_(sums_of(kDx)),
        dthresholds_(sums_of(kDThresholds)),
        dweights_(sums_of(kDWeights)),
        dlinear_(sums_of(kDLinear)),
        dbias_(context, dense_gradient(context, kDBias), Ordered<Real>::bias_copies(sizes_)) {}

  void run() const {
    const int64_t part_samples = is_deterministic_ && !has_sparse_ ? samples_of_part() : sizes_.samples;
    const RecordMemory<Real> memory(context_,
                                    is_deterministic_ || has_sparse_ ? part_samples * sizes_.trees : 0);
    const Targets<Real> targets = {Target<Real>::of(dx_), Target<Real>::of(dthresholds_),
                                   Target<Real>::of(dweights_), Target<Real>::of(dlinear_), memory.records()};
    if (is_deterministic_ || sizes_.walks() == 0) {
      const Preparation<Real> zeroed(context_, problem_, false, targets.zeroing(true));
      for (int64_t first = 0; first * sizes_.trees < sizes_.walks(); first += part_samples)
        add_in_order(first, smaller(part_samples, sizes_.samples - first), targets);
    } else {
      walk(problem_, upstream_, BackwardPlan(problem_, upstream_, context_.device(), targets), targets);
    }
    Ordered<Real>::sum_bias(context_, sizes_, upstream_, Target<Real>::of(dbias_));
    gather<Real>(context_, {&dx_, &dthresholds_, &dweights_, &dlinear_, &dbias_});
    if (may_be_sparse(context_))
      write_sparse_gradients<primitives::Gpu>(context_, sizes_, upstream_, targets.records);
  }

 private:
  Sums<Real> sums_of(Gradient which) const {
    const Tensor output = dense_gradient(context_, which);
    return {context_, output,
            is_deterministic_ ? Ordered<Real>::copies_of(which, sizes_)
                              : copies_of<Real>(which, output.count(), sizes_)};
  }

  // Whole batch items, as many as keep the records within a bound.
  int64_t samples_of_part() const {
    if (sizes_.walks() == 0) return 0;
    const int64_t walks = kTuning.recorded_walks / (1 + (upstream_.is_mixed ? upstream_.rows / 8 : 0));
    const int64_t batch = sizes_.samples / sizes_.positions;
    const int64_t parts = divide_up(batch, larger<int64_t>(walks / (sizes_.positions * sizes_.trees), 1));
    return divide_up(batch, parts) * sizes_.positions;
  }

  void add_in_order(int64_t first, int64_t samples, Targets<Real> targets) const {
    Problem<Real> part = problem_;
    part.sizes.samples = samples;
    part.x.values = part.x.values.advanced(part.x.offset_of(first));
    Upstream<Real> upstream = upstream_;
    upstream.grad = upstream.grad.advanced(first * upstream.rows * sizes_.width);
    if (targets.x.data) targets.x.data += first * sizes_.channels;

    // With a copy for each turn, no element of the gradient of `linear` gets two additions.
    const BackwardPlan plan(part, upstream, context_.device(), {});
    const Scratch<Real> turns(context_, plan.turns() * targets.linear.count);
    const Target<Real> linear = {turns.data(), targets.linear.count, static_cast<int>(plan.turns())};
    walk(part, upstream, plan, {.linear = linear, .records = targets.records});
    Ordered<Real>::fold(context_, linear, targets.linear);
    Ordered<Real>::add_records(context_, part.sizes, upstream, targets);
  }

  void walk(const Problem<Real>& problem, const Upstream<Real>& upstream, const BackwardPlan& plan,
            const Targets<Real>& targets) const {
    if (upstream.is_mixed) return walk_backward<Kind, true>(context_, problem, upstream, plan, targets);
    walk_backward<Kind, false>(context_, problem, upstream, plan, targets);
  }

  const Context& context_;
  const Problem<Real> problem_;
  const Sizes& sizes_;
  const Upstream<Real> upstream_;
  const bool is_deterministic_;
  const bool has_sparse_;
  const Sums<Real> dx_;
  const Sums<Real> dthresholds_;
  const Sums<Real> dweights_;
  const Sums<Real> dlinear_;
  const Sums<Real> dbias_;
};

template <class Kind>
void backward(const Context& context) {
  require_counts_for_buffers(context);
  dispatch_computed(context, [&]<class Real>(Real) { Backward<Kind, Real>(context).run(); });
}

}  // namespace sorus::hinge::gpu
