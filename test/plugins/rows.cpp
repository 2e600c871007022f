// Reaches what the sort plugin does not: keys of a few bits, and the choices made for a smaller GPU.
#include "primitives/row_sort.hpp"
#include "sorus/sdk.hpp"

namespace {

using sorus::Context;
using sorus::primitives::RowSort;

enum Option { kAxis, kKeyBits, kProcessors, kSharedBytes };

// A call's context, but for the device's limits. The core's services still get the real one.
struct Disguise : SorusContext {
  const SorusContext* real;
  SorusDeviceInfo limits;
  SorusServices forwarding{};

  explicit Disguise(const Context& context)
      : SorusContext(context.raw()), real(&context.raw()), limits(context.device()) {
    limits.processors = static_cast<int32_t>(context.integer(kProcessors));
    limits.shared_memory_bytes =
        sorus::smaller(limits.shared_memory_bytes, static_cast<int>(context.integer(kSharedBytes)));
    forwarding.allocate = forward<&SorusServices::allocate>;
    forwarding.free = forward<&SorusServices::free>;
    forwarding.parallel_for = forward<&SorusServices::parallel_for>;
    device_info = &limits;
    services = &forwarding;
  }

  template <auto Service, class Result, class... Arguments>
  static Result forward(const SorusContext* context, Arguments... arguments) {
    const SorusContext* original = static_cast<const Disguise*>(context)->real;
    return (original->services->*Service)(original, arguments...);
  }
};

void infer(const sorus::Arguments& arguments, SorusShape* outputs) {
  const sorus::Tensor x = arguments.input(0);
  x.require_shape(x.ndim() == 2, "a matrix");
  sorus::set_shape(outputs[0], x.dtype(), {x.shape()});
  sorus::set_shape(outputs[1], sorus::dtype_of<int64_t>(), {x.shape()});
}

template <void (*Sort)(const Context&, const RowSort&)>
void run(const Context& context) {
  const sorus::Tensor x = context.input(0);
  const int64_t axis = context.integer(kAxis);
  const int64_t step = x.strides()[axis];
  const int64_t row_step = x.strides()[1 - axis];
  RowSort problem(x.data(), x.dtype(), x.shape()[axis]);
  problem.along = {x.shape()[axis], {step, step, step, 1}};
  problem.rows.append({x.shape()[1 - axis], {row_step, row_step, row_step, 0}});
  problem.key_bits = sorus::smaller(problem.key_bits, static_cast<int>(context.integer(kKeyBits)));
  if (context.output(0)) problem.values = context.output(0).data();
  if (context.output(1)) problem.indices = {context.output(1).data(), true};
  const Disguise disguise(context);
  Sort(Context(disguise), problem);
}

}  // namespace

SORUS_PLUGIN("rows",
             sorus::Operation{.name = "rows.sort",
                              .summary = "Sorts a compact matrix as if on a device with these limits.",
                              .inputs = {{"x"}},
                              .outputs = {{"values", 0, 1}, {"indices"}},
                              .options = {sorus::int_option("axis", 1), sorus::int_option("key_bits", 64),
                                          sorus::int_option("processors", 1),
                                          sorus::int_option("shared_bytes", INT32_MAX)},
                              .infer = infer,
                              .cpu = run<sorus::primitives::cpu::sort>,
                              .cuda = SORUS_IF_CUDA(run<sorus::primitives::gpu::sort>)})
