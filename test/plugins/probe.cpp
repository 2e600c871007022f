// A plugin for the tests of the core and the bindings. Each operation uses a few features of the API.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <sorus/sdk.hpp>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

using sorus::Arguments;
using sorus::Context;
using sorus::dtype_of;
using sorus::Operation;
using sorus::set_shape;
using sorus::Tensor;

// Calls visit(float{}) or visit(double{}).
template <class Visit>
void with_real(const Tensor& tensor, Visit visit) {
  tensor.dtype().bits == 32 ? visit(float{}) : visit(double{});
}

Tensor real_input(const Arguments& arguments, int index) {
  const Tensor tensor = arguments.input(index);
  tensor.require_dtype(sorus::is_real(tensor.dtype()) && tensor.dtype().bits >= 32, "float32 or float64");
  return tensor;
}

Tensor real_vector(const Arguments& arguments, int index) {
  const Tensor tensor = real_input(arguments, index);
  tensor.require_shape(tensor.ndim() == 1, "one axis");
  return tensor;
}

namespace affine {

enum Option : uint8_t { kScale, kOffset, kNegate, kMode };
enum Mode : uint8_t { kPlain, kAbs, kSquare };
constexpr const char* kModes[] = {"plain", "abs", "square"};

void infer(const Arguments& arguments, SorusShape* outputs) {
  const Tensor x = real_input(arguments, 0);
  if (const Tensor shift = arguments.input(1)) shift.require_like(x.dtype(), x.shape());
  set_shape(outputs[0], x.dtype(), {x.shape()});
  set_shape(outputs[1], dtype_of<double>(), {});
}

void kernel(const Context& context) {
  const Tensor x = context.input(0);
  const Tensor shift = context.input(1);
  const int64_t mode = context.integer(kMode);
  double total = 0;
  with_real(x, [&]<class Real>(Real) {
    for (int64_t i = 0; i < x.count(); ++i) {
      double value = x.data<Real>()[i];
      if (mode != kPlain) value = mode == kAbs ? std::abs(value) : value * value;
      value = context.real(kScale) * value + static_cast<double>(context.integer(kOffset));
      if (shift) value += shift.data<Real>()[i];
      if (context.flag(kNegate)) value = -value;
      if (const Tensor y = context.output(0)) y.data<Real>()[i] = static_cast<Real>(value);
      total += value;
    }
  });
  if (const Tensor output = context.output(1)) *output.data<double>() = total;
}

Operation declare() {
  return {.name = "probe.affine",
          .summary = "y = scale * mode(x) + offset + shift, perhaps negated, and its float64 total.",
          .inputs = {{"x"}, {"shift", SORUS_OPTIONAL}},
          .outputs = {{"y", 0, 1U << 0}, {"total", SORUS_OPTIONAL}},
          .options = {sorus::real_option("scale", 1), sorus::int_option("offset", 0),
                      sorus::bool_option("negate", false), sorus::choice_option("mode", kModes)},
          .infer = infer,
          .cpu = kernel};
}

}  // namespace affine

Operation declare_fill() {
  return {.name = "probe.fill",
          .summary = "A float64 tensor of the given shape, full of one value.",
          .inputs = {},
          .outputs = {{"filled"}},
          .options = {sorus::ints_option("shape"), sorus::real_option("value", 0.5)},
          .infer =
              [](const Arguments& arguments, SorusShape* outputs) {
                set_shape(outputs[0], dtype_of<double>(), {arguments.integers(0)});
              },
          .cpu =
              [](const Context& context) {
                const Tensor filled = context.output(0);
                if (filled) std::fill_n(filled.data<double>(), filled.count(), context.real(1));
              }};
}

namespace positive {

void infer(const Arguments& arguments, SorusShape* outputs) {
  const Tensor x = real_vector(arguments, 0);
  set_shape(outputs[0], x.dtype(), {x.shape()});
  outputs[0].dynamic_axis = 0;
  set_shape(outputs[1], dtype_of<int64_t>(), {});
}

void kernel(const Context& context) {
  const Tensor x = context.input(0);
  with_real(x, [&]<class Real>(Real) {
    const sorus::Scratch<Real> kept(context, x.count());
    const Real* first = x.data<Real>();
    const int64_t found =
        std::copy_if(first, first + x.count(), kept.data(), [](Real value) { return value > 0; }) -
        kept.data();
    if (context.is_unsized(0)) context.allocate_output(0, context.read(&found));
    if (const Tensor values = context.output(0)) std::copy_n(kept.data(), found, values.data<Real>());
    if (const Tensor count = context.output(1)) *count.data<int64_t>() = found;
  });
}

Operation declare() {
  return {.name = "probe.positive",
          .summary = "The positive entries of a vector, and how many there are. It gathers them in scratch.",
          .inputs = {{"x"}},
          .outputs = {{"values"}, {"count", SORUS_OPTIONAL}},
          .infer = infer,
          .cpu = kernel};
}

}  // namespace positive

namespace gather {

void infer(const Arguments& arguments, SorusShape* outputs) {
  const Tensor indices = arguments.input(1);
  indices.require_index();
  indices.require_shape(indices.ndim() == 1, "one axis");
  set_shape(outputs[0], real_vector(arguments, 0).dtype(), {indices.shape()});
}

void kernel(const Context& context) {
  const Tensor source = context.input(0);
  const sorus::IndexArray indices = context.input(1).indices();
  const Tensor values = context.output(0);
  with_real(source, [&]<class Real>(Real) {
    for (int64_t i = 0; i < values.count(); ++i) {
      const bool valid = indices[i] < static_cast<uint64_t>(source.count());
      if (!valid) context.faults().report(1, {1, {i}}, indices.stored(i), source.count());
      values.data<Real>()[i] =
          valid ? source.data<Real>()[static_cast<int64_t>(indices[i]) * source.strides()[0]] : NAN;
    }
  });
}

Operation declare() {
  return {.name = "probe.gather",
          .summary = "values[i] = source[indices[i]].",
          .inputs = {{"source", SORUS_STRIDED}, {"indices"}},
          .outputs = {{"values"}},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer,
          .cpu = kernel};
}

}  // namespace gather

namespace inspect {

void infer(const Arguments& arguments, SorusShape* outputs) {
  constexpr int64_t kFacts[] = {4};
  set_shape(outputs[0], dtype_of<int64_t>(), {kFacts});
  set_shape(outputs[1], dtype_of<int64_t>(), {std::array<int64_t, 1>{arguments.input(0).ndim()}});
}

void kernel(const Context& context) {
  const auto address = [](const Tensor& tensor) { return reinterpret_cast<int64_t>(tensor.data()); };
  const Tensor strided = context.input(0);
  if (const Tensor facts = context.output(0)) {
    const int64_t seen[] = {address(strided), address(context.input(1)), address(facts), strided.count()};
    std::ranges::copy(seen, facts.data<int64_t>());
  }
  if (const Tensor strides = context.output(1)) std::ranges::copy(strided.strides(), strides.data<int64_t>());
}

Operation declare() {
  return {.name = "probe.inspect",
          .summary =
              "What a kernel sees: the addresses of both inputs and of `facts`, then the count of the "
              "first input; and its strides.",
          .inputs = {{"strided", SORUS_STRIDED}, {"packed", SORUS_OPTIONAL}},
          .outputs = {{"facts"}, {"strides", SORUS_OPTIONAL}},
          .infer = infer,
          .cpu = kernel};
}

}  // namespace inspect

namespace parallel {

enum Option : uint8_t { kCount, kGrain, kQuorum };

void infer(const Arguments& arguments, SorusShape* outputs) {
  if (const Tensor gate = arguments.input(0)) gate.require_like(dtype_of<int32_t>(), {});
  set_shape(outputs[0], dtype_of<int32_t>(), {std::array{arguments.integer(kCount)}});
}

void kernel(const Context& context) {
  const Tensor gate = context.input(0);
  const Tensor workers = context.output(0);
  std::vector<std::atomic<bool>> busy(context.threads());
  std::atomic<int64_t> arrived = 0;
  std::atomic<int64_t> done = 0;
  const int64_t grain = context.integer(kGrain);
  context.parallel_for(workers.count(), grain, [&](int64_t begin, int64_t end, int32_t worker) {
    if (busy.at(worker).exchange(true)) throw std::logic_error("two tasks share a worker");
    if (end - begin < std::min(grain, workers.count())) throw std::logic_error("a piece is below the grain");
    for (int64_t i = begin; i < end; ++i) std::atomic_ref(workers.data<int32_t>()[i]) = worker;
    done += end - begin;
    ++arrived;
    while (arrived < context.integer(kQuorum) || (gate && std::atomic_ref(*gate.data<int32_t>()) == 0)) {
      std::this_thread::yield();
    }
    busy[worker] = false;
  });
  if (done != workers.count()) throw std::logic_error("the pieces do not add up");
}

Operation declare() {
  return {.name = "probe.parallel",
          .summary =
              "Which worker did each item of a parallel loop. No piece ends until `quorum` have begun "
              "and `gate` is not 0.",
          .inputs = {{"gate", SORUS_OPTIONAL}},
          .outputs = {{"workers"}},
          .options = {sorus::int_option("count", 1000), sorus::int_option("grain", 1),
                      sorus::int_option("quorum", 1)},
          .infer = infer,
          .cpu = kernel};
}

}  // namespace parallel

namespace fail {

enum Option : uint8_t { kWhat, kWhere };
enum Where : uint8_t { kInKernel, kInInfer, kInTask };
constexpr const char* kWhats[] = {"standard", "value", "memory", "unknown"};
constexpr const char* kWheres[] = {"kernel", "infer", "task"};

void throw_if(const Arguments& arguments, Where here) {
  if (arguments.integer(kWhere) != here) return;
  const std::string_view what = kWhats[arguments.integer(kWhat)];
  if (what == "standard") throw std::runtime_error("thrown on request");
  if (what == "value") sorus::fail(SORUS_ERROR_VALUE, "x: expected anything else, found this");
  if (what == "memory") throw std::bad_alloc();
  throw 42;
}

void infer(const Arguments& arguments, SorusShape* outputs) {
  throw_if(arguments, kInInfer);
  set_shape(outputs[0], arguments.input(0).dtype(), {arguments.input(0).shape()});
}

void kernel(const Context& context) {
  const sorus::Scratch<char> must_not_leak(context, 1 << 20);
  throw_if(context, kInKernel);
  context.parallel_for(1000, 1, [&](int64_t, int64_t, int32_t) { throw_if(context, kInTask); });
}

Operation declare() {
  return {.name = "probe.throw",
          .summary = "Always throws.",
          .inputs = {{"x"}},
          .outputs = {{"y"}},
          .options = {sorus::choice_option("what", kWhats), sorus::choice_option("where", kWheres)},
          .infer = infer,
          .cpu = kernel};
}

}  // namespace fail
}  // namespace

SORUS_PLUGIN("probe", affine::declare(), declare_fill(), positive::declare(), gather::declare(),
             inspect::declare(), parallel::declare(), fail::declare())
