#include "hinge/inspect/operations.hpp"

#include "hinge/checks.hpp"
#include "hinge/inspect/inspection.hpp"

namespace sorus::hinge::inspect {
namespace {

template <class Kind, Question kQuestion>
void infer(const Arguments& arguments, SorusShape* outputs) {
  const int64_t depth = check_routing<Kind>(arguments);
  const Tensor x = arguments.input(kX);
  const Extents trees = arguments.input(kThresholds).shape().first(1);
  const auto for_each_walk = [&](SorusShape& output, DLDataType dtype, Extents inner = {}) {
    set_shape(output, dtype, {x.shape().first(1), trees, x.shape().subspan(2), inner});
  };
  const int64_t leaves = int64_t{1} << depth;
  switch (kQuestion) {
    case Question::kLeaves:
      return for_each_walk(outputs[0], dtype_of<int64_t>());
    case Question::kMargins:
      for_each_walk(outputs[0], x.dtype());
      return for_each_walk(outputs[1], dtype_of<int64_t>());
    case Question::kPaths:
      return for_each_walk(outputs[0], dtype_of<int64_t>(), {&depth, 1});
    case Question::kLeafCounts:
      return set_shape(outputs[0], dtype_of<int64_t>(), {trees, {&leaves, 1}});
  }
}

template <class Real>
Inspection<Real> inspection_of(const Context& context, int depth, Question question) {
  Inspection<Real> inspection = {.problem = routing_of<Real>(context, depth)};
  const Tensor first = context.output(0);
  if (question == Question::kLeaves) inspection.leaves = first.data<int64_t>();
  if (question == Question::kPaths) inspection.paths = first.data<int64_t>();
  if (question == Question::kLeafCounts) inspection.counts = first.data<int64_t>();
  if (question == Question::kMargins) {
    inspection.margins = first.reals<Real>();
    inspection.channels = context.output(1).data<int64_t>();
  }
  return inspection;
}

template <class Kind, Question kQuestion, bool kOnGpu>
void run(const Context& context) {
  dispatch_computed(context, [&]<class Real>(Real) {
    const auto inspection = inspection_of<Real>(context, check_routing<Kind>(context), kQuestion);
    if constexpr (kOnGpu) {
      run_on_gpu<Kind>(context, inspection);
    } else {
      run_on_cpu<Kind>(context, inspection);
    }
  });
}

template <class Kind, Question kQuestion>
Operation declare(const char* name, const char* summary, std::initializer_list<Argument> outputs) {
  return {.name = join(Kind::kName, ".", name),
          .summary = join(summary, Kind::kName, "."),
          .inputs = {{"x", SORUS_STRIDED}, {"thresholds"}, {"ordinals"}},
          .outputs = outputs,
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer<Kind, kQuestion>,
          .cpu = run<Kind, kQuestion, false>,
          .cuda = SORUS_IF_CUDA(run<Kind, kQuestion, true>)};
}

}  // namespace

template <class Kind>
Operation operation(Question question) {
  using enum Question;
  switch (question) {
    case kLeaves:
      return declare<Kind, kLeaves>("leaves", "The leaf that each sample reaches in each ", {{"leaves"}});
    case kMargins:
      return declare<Kind, kMargins>("margins", "Each sample's nearest margin, and its channel, in each ",
                                     {{"margins"}, {"channels"}});
    case kPaths:
      return declare<Kind, kPaths>("paths", "The channels that each sample is tested on in each ",
                                   {{"paths"}});
    default:
      return declare<Kind, kLeafCounts>("leaf_counts", "How many samples reach each leaf of each ",
                                        {{"counts"}});
  }
}

template Operation operation<Tree>(Question);
template Operation operation<Fern>(Question);

}  // namespace sorus::hinge::inspect
