// The operations of the points plugin, and the checks of their arguments.
#include <array>

#include "arguments.hpp"

namespace sorus::points {
namespace {

constexpr uint32_t kStridedIfGiven = SORUS_STRIDED | SORUS_OPTIONAL;

void set_table(SorusShape& shape, DLDataType dtype, int64_t clouds, int64_t channels, int64_t points) {
  set_shape(shape, dtype, {std::array{clouds, channels, points}});
}

bool is_countable(int64_t a, int64_t b) { return larger(a, b) <= kMostItems && a * b <= kMostItems; }

// `middle` and `last` name the axes after the batch's.
void check_table(const Tensor& table, const char* middle, const char* last = "point") {
  table.require_shape(table.ndim() == 3, "a batch axis, a ", middle, " axis and a ", last, " axis");
  table.require_shape(is_countable(table.shape()[0], table.shape()[2]), "fewer than 2^31 on the batch and ",
                      last, " axes together");
  table.require_shape(table.shape()[1] <= kMostChannels, "at most 2^27 on the ", middle, " axis");
}

void require_batch(const Tensor& table, const Tensor& like) {
  table.require_shape(table.shape()[0] == like.shape()[0], "a batch of ", like.shape()[0], ", like ",
                      like.name());
}

void check_positions(const Tensor& positions) {
  positions.require_real();
  check_table(positions, "coordinate");
  positions.require_shape(positions.shape()[1] > 0, "at least one coordinate");
}

void check_neighborhoods(const Tensor& features, const Tensor& neighbors) {
  features.require_real();
  check_table(features, "channel");
  neighbors.require_index();
  check_table(neighbors, "neighbour", "query");
  require_batch(neighbors, features);
  neighbors.require_shape(neighbors.count() <= kMostItems, "fewer than 2^31 elements");
}

void require_like_or_wider(const Tensor& tensor, const Tensor& features) {
  const bool may_be_wider = features.dtype().bits == 16;
  tensor.require_dtype(
      tensor.dtype() == features.dtype() || (may_be_wider && tensor.dtype() == dtype_of<float>()),
      features.dtype(), ", like features", may_be_wider ? ", or float32" : "");
}

template <flex::Kind kKind>
void infer_flex(const Arguments& arguments, SorusShape* out) {
  const Tensor features = arguments.input(flex::kFeatures);
  const Tensor positions = arguments.input(flex::kPositions);
  const Tensor neighbors = arguments.input(flex::kNeighbors);
  const Tensor theta = arguments.input(flex::kTheta);
  check_neighborhoods(features, neighbors);
  require_like_or_wider(positions, features);
  check_positions(positions);
  require_batch(positions, features);
  const int64_t points = features.shape()[2];
  positions.require_shape(positions.shape()[2] == points, points, " points, like features");
  require_like_or_wider(theta, features);
  const int64_t axes = positions.shape()[1];
  const int64_t channels = features.shape()[1];
  theta.require_shape(theta.ndim() == 3 && theta.shape()[0] == axes && theta.shape()[1] == channels, axes,
                      " coordinates, like positions, ", channels,
                      " input channels, like features, and an axis of output channels");
  theta.require_shape(theta.shape()[2] <= kMostChannels, "at most 2^27 output channels");
  arguments.input(flex::kBias).require_like(theta.dtype(), theta.shape().subspan(1));
  set_table(*out, features.dtype(), features.shape()[0], theta.shape()[2],
            kKind == flex::Kind::kConv ? neighbors.shape()[2] : points);
}

template <flex::Kind kKind>
void infer_flex_backward(const Arguments& arguments, SorusShape* gradients) {
  SorusShape out;
  infer_flex<kKind>(arguments, &out);
  arguments.input(flex::kGrad).require_like(out.dtype, extents_of(out));
  const auto like = [&](flex::Gradient gradient, flex::Input input) {
    set_shape(gradients[gradient], arguments.input(input).dtype(), {arguments.input(input).shape()});
  };
  like(flex::kDFeatures, flex::kFeatures);
  like(flex::kDTheta, flex::kTheta);
  like(flex::kDBias, flex::kBias);
  like(flex::kDPositions, flex::kPositions);
}

void infer_pool(const Arguments& arguments, SorusShape* outputs) {
  const Tensor features = arguments.input(pool::kFeatures);
  const Tensor neighbors = arguments.input(pool::kNeighbors);
  check_neighborhoods(features, neighbors);
  const Extents shape = features.shape();
  set_table(outputs[pool::kValues], features.dtype(), shape[0], shape[1], neighbors.shape()[2]);
  set_table(outputs[pool::kWinners], neighbors.dtype(), shape[0], shape[1], neighbors.shape()[2]);
}

void infer_pool_backward(const Arguments& arguments, SorusShape* gradient) {
  const Tensor winners = arguments.input(pool::kGivenWinners);
  const Tensor grad = arguments.input(pool::kGrad);
  winners.require_index();
  check_table(winners, "channel", "query");
  grad.require_real();
  grad.require_extents(winners.shape());
  const int64_t given = arguments.integer(pool::kPointCount);
  if (given < -1 || !is_countable(grad.shape()[0], given)) {
    fail(SORUS_ERROR_VALUE, "n: expected the points of a cloud, fewer than 2^31 in all clouds, found ",
         given);
  }
  set_table(*gradient, grad.dtype(), grad.shape()[0], grad.shape()[1], given < 0 ? grad.shape()[2] : given);
}

void infer_knn(const Arguments& arguments, SorusShape* outputs) {
  const Tensor positions = arguments.input(knn::kPositions);
  const Tensor queries = arguments.input(knn::kQueries);
  check_positions(positions);
  const Extents shape = positions.shape();
  if (queries) {
    queries.require_dtype(queries.dtype() == positions.dtype(), positions.dtype(), ", like positions");
    check_table(queries, "coordinate", "query");
    require_batch(queries, positions);
    queries.require_shape(queries.shape()[1] == shape[1], shape[1], " coordinates, like positions");
  }
  if (knn::is_ragged(arguments)) {
    arguments.input(knn::kLengths).require_index();
    arguments.input(knn::kLengths).require_extents(shape.first(1));
  }
  const int64_t k = arguments.integer(knn::kCount);
  if (k < 0 || k > kMostChannels) fail(SORUS_ERROR_VALUE, "k: expected 0 to ", kMostChannels, ", found ", k);
  const int64_t count = (queries ? queries : positions).shape()[2];
  const DLDataType computed = positions.dtype().bits == 64 ? dtype_of<double>() : dtype_of<float>();
  set_table(outputs[knn::kNeighbors], dtype_of<int32_t>(), shape[0], k, count);
  set_table(outputs[knn::kDistances], computed, shape[0], k, count);
}

template <void (*Run)(const Context&, flex::Kind), flex::Kind kKind>
void run_flex(const Context& context) {
  Run(context, kKind);
}

template <flex::Kind kKind>
Operation flex_operation(const char* name, const char* summary) {
  Operation operation = {.name = name,
                         .summary = summary,
                         .inputs = {{"features", SORUS_STRIDED},
                                    {"positions", SORUS_STRIDED},
                                    {"neighbors", SORUS_STRIDED},
                                    {"theta"},
                                    {"bias"}},
                         .outputs = {{"out", SORUS_STRIDED}},
                         .flags = SORUS_CHECKS_INDICES,
                         .infer = infer_flex<kKind>,
                         .cpu = run_flex<cpu::flex_forward, kKind>,
                         .cuda = SORUS_IF_CUDA(run_flex<gpu::flex_forward, kKind>)};
  if (kKind == flex::Kind::kDeconv) operation.options = {bool_option("deterministic", false)};
  return operation;
}

template <flex::Kind kKind>
Operation flex_backward_operation(const char* forward_name) {
  std::vector<Argument> inputs = flex_operation<kKind>(forward_name, "").inputs;
  inputs.push_back({"grad", SORUS_STRIDED});
  return {.name = join(forward_name, "_backward"),
          .summary = join("The gradients of ", forward_name, "'s inputs, given that of its output."),
          .inputs = inputs,
          .outputs = {{"features", SORUS_STRIDED}, {"theta"}, {"bias"}, {"positions", kStridedIfGiven}},
          .options = {bool_option("deterministic", false)},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer_flex_backward<kKind>,
          .cpu = run_flex<cpu::flex_backward, kKind>,
          .cuda = SORUS_IF_CUDA(run_flex<gpu::flex_backward, kKind>)};
}

Operation pool_operation() {
  return {.name = "points.flex_pool",
          .summary = "The largest of each channel in each neighbourhood, and the point that has it.",
          .inputs = {{"features", SORUS_STRIDED}, {"neighbors", SORUS_STRIDED}},
          .outputs = {{"values", SORUS_STRIDED}, {"winners", SORUS_STRIDED}},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer_pool,
          .cpu = cpu::pool_forward,
          .cuda = SORUS_IF_CUDA(gpu::pool_forward)};
}

Operation pool_backward_operation() {
  return {.name = "points.flex_pool_backward",
          .summary = "The gradient of points.flex_pool's features, given that of its values.",
          .inputs = {{"winners", SORUS_STRIDED}, {"grad", SORUS_STRIDED}},
          .outputs = {{"features", SORUS_STRIDED}},
          .options = {int_option("n", -1), bool_option("deterministic", false)},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer_pool_backward,
          .cpu = cpu::pool_backward,
          .cuda = SORUS_IF_CUDA(gpu::pool_backward)};
}

Operation knn_operation() {
  return {.name = "points.knn",
          .summary = "The k nearest points to each query, or to each point, and their squared distances.",
          .inputs = {{"positions", SORUS_STRIDED}, {"queries", kStridedIfGiven}},
          .outputs = {{"neighbors", SORUS_STRIDED}, {"distances", SORUS_STRIDED}},
          .options = {int_option("k", 1)},
          .infer = infer_knn,
          .cpu = cpu::find_nearest,
          .cuda = SORUS_IF_CUDA(gpu::find_nearest)};
}

// Apart from points.knn, which has nothing to check and so never waits.
Operation ragged_knn_operation() {
  Operation operation = knn_operation();
  operation.name = "points.knn_ragged";
  operation.summary = "points.knn among the first `lengths` points of each cloud.";
  operation.inputs.push_back({"lengths"});
  operation.flags = SORUS_CHECKS_INDICES;
  return operation;
}

std::vector<Operation> operations() {
  using enum flex::Kind;
  return {knn_operation(),
          ragged_knn_operation(),
          flex_operation<kConv>("points.flex_conv",
                                "Sums each neighbourhood's features, with weights linear in their offsets."),
          flex_backward_operation<kConv>("points.flex_conv"),
          flex_operation<kDeconv>("points.flex_deconv",
                                  "Sends each centre's features to its neighbours, with weights linear in "
                                  "their offsets."),
          flex_backward_operation<kDeconv>("points.flex_deconv"),
          pool_operation(),
          pool_backward_operation()};
}

}  // namespace
}  // namespace sorus::points

SORUS_PLUGIN("points", sorus::points::operations())
