#include "hinge/setup/operations.hpp"

#include "hinge/checks.hpp"
#include "hinge/setup/forest.hpp"

namespace sorus::hinge::setup {
namespace {

// The consistency operations have no x, so their thresholds come first.
constexpr int kBareThresholds = 0;
constexpr int kLabels = kOrdinals + 1;
constexpr int kSeed = 0;

// The ordinals are the input after the thresholds.
template <class Kind>
Forest forest_of(const Context& context, int thresholds, HostTensor::Access to_ordinals = HostTensor::kView) {
  const Extents shape = context.input(thresholds).shape();
  return {.is_tree = std::is_same_v<Kind, Tree>,
          .depth = checked_depth<Kind>(context.input(thresholds)),
          .trees = shape[0],
          .nodes = shape[1],
          .thresholds = {context, thresholds, HostTensor::kCopy},
          .ordinals = {context, thresholds + 1, to_ordinals}};
}

Rows rows_of(const Context& context) {
  const Extents shape = context.input(kX).shape();
  const int64_t positions = product(shape.subspan(2));
  return {shape[0] * positions, shape[1], positions, {context, kX, HostTensor::kView}};
}

void set_like(SorusShape& output, const Tensor& input) { set_shape(output, input.dtype(), {input.shape()}); }

template <class Kind>
void infer_check(const Arguments& arguments, SorusShape* flags) {
  const Tensor thresholds = arguments.input(kBareThresholds);
  const Tensor ordinals = arguments.input(kBareThresholds + 1);
  thresholds.require_real();
  checked_depth<Kind>(thresholds);
  ordinals.require_index();
  ordinals.require_extents(thresholds.shape());
  set_shape(*flags, dtype_of<bool>(), {thresholds.shape().first(1)});
}

template <class Kind>
void run_check(const Context& context) {
  Forest forest = forest_of<Kind>(context, kBareThresholds);
  std::vector<uint8_t> flags = fix_thresholds(context, forest);
  for (uint8_t& flag : flags) flag ^= 1;
  write_output(context, 0, flags.data());
}

template <class Kind>
void infer_fix(const Arguments& arguments, SorusShape* outputs) {
  infer_check<Kind>(arguments, &outputs[1]);
  set_like(outputs[0], arguments.input(kBareThresholds));
}

template <class Kind>
void run_fix(const Context& context) {
  Forest forest = forest_of<Kind>(context, kBareThresholds);
  const std::vector<uint8_t> changed = fix_thresholds(context, forest);
  write_output(context, 0, forest.thresholds.data());
  write_output(context, 1, changed.data());
}

template <class Kind>
void infer_medians(const Arguments& arguments, SorusShape* thresholds) {
  check_routing<Kind>(arguments);
  set_like(*thresholds, arguments.input(kThresholds));
}

template <class Kind>
void run_medians(const Context& context) {
  Forest forest = forest_of<Kind>(context, kThresholds);
  if (init_medians(context, forest, rows_of(context)))
    return write_output(context, 0, forest.thresholds.data());
  // The core hands the output on after a fault too.
  write_output(context, 0, HostTensor(context, kThresholds, HostTensor::kCopy).data());
}

template <class Kind>
void infer_greedy(const Arguments& arguments, SorusShape* outputs) {
  infer_medians<Kind>(arguments, &outputs[0]);
  const Tensor x = arguments.input(kX);
  const Tensor ordinals = arguments.input(kOrdinals);
  const Tensor labels = arguments.input(kLabels);
  ordinals.require_dtype(ordinals.indices().wide || x.shape()[1] <= INT32_MAX, "int64, for ", x.shape()[1],
                         " channels");
  SorusShape rows;
  set_shape(rows, labels.dtype(), {x.shape().first(1), x.shape().subspan(2)});
  labels.require_index();
  labels.require_extents(extents_of(rows));
  set_like(outputs[1], ordinals);
}

template <class Kind>
void run_greedy(const Context& context) {
  Forest forest = forest_of<Kind>(context, kThresholds, HostTensor::kCopy);
  const HostTensor labels(context, kLabels, HostTensor::kView);
  init_greedy(context, forest, rows_of(context), labels.indices(), context.integer(kSeed));
  write_output(context, 0, forest.thresholds.data());
  write_output(context, 1, forest.ordinals.data());
}

constexpr Argument replacing(const char* name, int input) { return {name, 0, 1U << input}; }

}  // namespace

template <class Kind>
Operation check_operation() {
  return {.name = join(Kind::kName, ".check_thresholds"),
          .summary = join("Whether each ", Kind::kName, "'s thresholds agree with those above them."),
          .inputs = {{"thresholds"}, {"ordinals"}},
          .outputs = {{"consistent"}},
          .infer = infer_check<Kind>,
          .cpu = run_check<Kind>,
          .cuda = SORUS_IF_CUDA(run_check<Kind>)};
}

template <class Kind>
Operation fix_operation() {
  return {.name = join(Kind::kName, ".fix_thresholds"),
          .summary = "Moves each threshold into the range that those above it leave.",
          .inputs = {{"thresholds"}, {"ordinals"}},
          .outputs = {replacing("thresholds", kBareThresholds), {"changed"}},
          .infer = infer_fix<Kind>,
          .cpu = run_fix<Kind>,
          .cuda = SORUS_IF_CUDA(run_fix<Kind>)};
}

template <class Kind>
Operation medians_operation() {
  return {.name = join(Kind::kName, ".init_medians"),
          .summary = "Thresholds that halve the samples that reach them.",
          .inputs = {{"x"}, {"thresholds"}, {"ordinals"}},
          .outputs = {replacing("thresholds", kThresholds)},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer_medians<Kind>,
          .cpu = run_medians<Kind>,
          .cuda = SORUS_IF_CUDA(run_medians<Kind>)};
}

template <class Kind>
Operation greedy_operation() {
  return {.name = join(Kind::kName, ".init_greedy"),
          .summary = "Thresholds and ordinals that separate the classes of labelled samples.",
          .inputs = {{"x"}, {"thresholds"}, {"ordinals"}, {"labels"}},
          .outputs = {replacing("thresholds", kThresholds), replacing("ordinals", kOrdinals)},
          .options = {int_option("seed", 0)},
          .infer = infer_greedy<Kind>,
          .cpu = run_greedy<Kind>,
          .cuda = SORUS_IF_CUDA(run_greedy<Kind>)};
}

template Operation check_operation<Tree>();
template Operation check_operation<Fern>();
template Operation fix_operation<Tree>();
template Operation fix_operation<Fern>();
template Operation medians_operation<Tree>();
template Operation medians_operation<Fern>();
template Operation greedy_operation<Tree>();
template Operation greedy_operation<Fern>();

}  // namespace sorus::hinge::setup
