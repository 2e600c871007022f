// The sort plugin: checks a call's arguments, and describes them to the primitives as rows.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "primitives/row_sort.hpp"
#include "sorus/sdk.hpp"

namespace sorus::sort {
namespace {

using primitives::RowLayout;
using primitives::RowSort;

enum Output { kValues, kIndices };
enum Option { kAxis, kDescending, kIndexDtype, kNanLast, kSignedZeros, kFlatIndices };
constexpr std::array<const char*, 2> kIndexDtypes = {"int64", "int32"};

// A tensor with no axes counts as one with a single element on axis 0.
int checked_axis(const Arguments& arguments) {
  const int axes = larger(arguments.input(0).ndim(), 1);
  const int64_t axis = arguments.integer(kAxis);
  if (axis < -axes || axis >= axes) {
    fail(SORUS_ERROR_VALUE, "axis: expected ", -axes, " to ", axes - 1, " for x of shape ",
         list_text(arguments.input(0).shape(), arguments.raw().flags), ", found ", axis);
  }
  return static_cast<int>(axis < 0 ? axis + axes : axis);
}

void infer(const Arguments& arguments, SorusShape* outputs) {
  const Tensor x = arguments.input(0);
  const uint8_t code = x.dtype().code;
  x.require_dtype(is_real(x.dtype()) || code == kDLInt || code == kDLUInt || code == kDLBool,
                  "a real, integer or bool type");
  const int axis = checked_axis(arguments);
  const int64_t length = x.ndim() == 0 ? 1 : x.shape()[axis];
  x.require_shape(length <= primitives::kLongestRow, "at most ", primitives::kLongestRow,
                  " elements along the sorted axis");
  const bool wide = arguments.integer(kIndexDtype) == 0;
  const int64_t last_index =
      (arguments.flag(kFlatIndices) ? x.count() : length) - (arguments.raw().flags & SORUS_ONE_BASED ? 0 : 1);
  if (!wide && arguments.needs(kIndices) && last_index > INT32_MAX) {
    fail(SORUS_ERROR_VALUE, "index_dtype: expected int64 for indices up to ", last_index, ", found int32");
  }
  set_shape(outputs[kValues], x.dtype(), {x.shape()});
  set_shape(outputs[kIndices], wide ? dtype_of<int64_t>() : dtype_of<int32_t>(), {x.shape()});
}

void describe_axes(const Context& context, RowSort& problem) {
  const Tensor x = context.input(0);
  const Tensor values = context.output(context.output(kValues) ? kValues : kIndices);
  const Tensor indices = context.output(context.output(kIndices) ? kIndices : kValues);
  const int sorted_axis = checked_axis(context);
  const bool flat = context.flag(kFlatIndices);

  std::array<RowLayout::Axis, SORUS_MAX_AXES> others;
  auto* end = others.begin();
  int64_t inner_count = 1;
  for (int axis = x.ndim() - 1; axis >= 0; --axis) {
    const int64_t numbering = flat ? inner_count : int64_t{axis == sorted_axis};
    RowLayout::Axis& described = axis == sorted_axis ? problem.along : *end++;
    described = {x.shape()[axis],
                 {x.strides()[axis], values.strides()[axis], indices.strides()[axis], numbering}};
    inner_count *= x.shape()[axis];
  }
  std::sort(others.begin(), end, [](const RowLayout::Axis& a, const RowLayout::Axis& b) {
    return std::abs(a.stride[primitives::kIndices]) > std::abs(b.stride[primitives::kIndices]);
  });
  std::for_each(others.begin(), end, [&](const RowLayout::Axis& axis) { problem.rows.append(axis); });
}

template <void (*Sort)(const Context&, const RowSort&)>
void run(const Context& context) {
  const Tensor x = context.input(0);
  const Tensor values = context.output(kValues);
  const Tensor indices = context.output(kIndices);
  if (x.count() == 0 || (!values && !indices)) return;
  RowSort problem(x.data(), x.dtype(), 1);
  problem.ordering = {.descending = context.flag(kDescending),
                      .nan_last = context.flag(kNanLast),
                      .signed_zeros = context.flag(kSignedZeros)};
  if (values) problem.values = values.data();
  if (indices) problem.indices = {indices.data(), indices.indices().wide, indices.indices().base};
  describe_axes(context, problem);
  Sort(context, problem);
}

Operation operation() {
  return {.name = "sort",
          .summary = "Sorts stably along an axis, and tells where each element came from.",
          .inputs = {{"x", SORUS_STRIDED}},
          .outputs = {{"values", SORUS_STRIDED, 1}, {"indices", SORUS_STRIDED}},
          .options = {int_option("axis", -1), bool_option("descending", false),
                      choice_option("index_dtype", kIndexDtypes), bool_option("nan_last", false),
                      bool_option("signed_zeros", false), bool_option("flat_indices", false)},
          .infer = infer,
          .cpu = run<primitives::cpu::sort>,
          .cuda = SORUS_IF_CUDA(run<primitives::gpu::sort>)};
}

}  // namespace
}  // namespace sorus::sort

SORUS_PLUGIN("sort", sorus::sort::operation())
