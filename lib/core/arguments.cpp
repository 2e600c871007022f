#include "core/arguments.hpp"

#include "core/overlap.hpp"

namespace sorus::core {
namespace {

constexpr uint32_t kKnownFlags = SORUS_ONE_BASED | SORUS_REVERSED_AXES;

void check_call(const SorusOperation& operation, const SorusCall& call) {
  if (call.size < sizeof call) {
    fail(SORUS_ERROR_VALUE, "call.size: expected at least ", sizeof call, ", found ", call.size);
  }
  if (call.input_count < 0 || call.input_count > operation.input_count) {
    fail(SORUS_ERROR_TYPE, "expected at most ", operation.input_count, " inputs, found ", call.input_count);
  }
  if (call.output_count < 0 || call.output_count > operation.output_count) {
    fail(SORUS_ERROR_TYPE, "expected at most ", operation.output_count, " outputs, found ",
         call.output_count);
  }
  if (call.input_count > 0 && !call.inputs)
    fail(SORUS_ERROR_VALUE, "call.inputs: expected an array, found NULL");
  if (call.options_given && !call.options)
    fail(SORUS_ERROR_VALUE, "call.options: expected an array, found NULL");
  if (call.options_given >> operation.option_count) {
    fail(SORUS_ERROR_VALUE, "call.options_given: expected bits for ", operation.option_count,
         " options, found ", call.options_given);
  }
  if ((call.needs & ~SORUS_NEEDS_NOTHING) >> call.output_count) {
    fail(SORUS_ERROR_VALUE, "call.needs: expected bits for ", call.output_count, " outputs, found ",
         call.needs);
  }
  if (call.flags & ~kKnownFlags)
    fail(SORUS_ERROR_VALUE, "call.flags: expected known flags, found ", call.flags);
}

void check_option(const SorusOption& option, const SorusValue& value) {
  const auto require_up_to = [&](int64_t most, const char* what) {
    if (value.integer < 0 || value.integer > most) {
      fail(SORUS_ERROR_VALUE, option.name, ": expected ", what, " from 0 to ", most, ", found ",
           value.integer);
    }
  };
  if (option.kind == SORUS_OPTION_BOOL) require_up_to(1, "a bool");
  if (option.kind == SORUS_OPTION_CHOICE) require_up_to(option.choice_count - 1, "a choice");
  if (option.kind == SORUS_OPTION_INTS) {
    require_up_to(SORUS_MAX_AXES, "a list with a length");
    if (value.integer > 0 && !value.list)
      fail(SORUS_ERROR_VALUE, option.name, ": expected a list, found NULL");
  }
}

bool is_managed(const SorusTensor& tensor) { return tensor.dl_tensor.device.device_type == kDLCUDAManaged; }

}  // namespace

CheckedCall::CheckedCall(const SorusOperation& called, const SorusCall& request)
    : operation(called), call(request), context{} {  // NOLINT(*-enum-default-*): the device is set later
  check_call(operation, call);
  context.size = sizeof context;
  context.operation = &operation;
  context.inputs = inputs;
  context.options = options;
  context.flags = call.flags;
  context.needs = needed_outputs();
  accept_inputs();
  accept_options();
  infer_shapes();
}

void CheckedCall::accept_inputs() {
  // Any GPU can use managed memory, so that chooses the device only if nothing else does.
  const SorusTensor* leader = nullptr;
  for (int i = 0; i < operation.input_count; ++i) {
    const SorusArgument& declared = operation.inputs[i];
    const SorusTensor* tensor = i < call.input_count ? call.inputs[i] : nullptr;
    if (!tensor && !(declared.flags & SORUS_OPTIONAL)) {
      fail(SORUS_ERROR_TYPE, declared.name, ": expected a tensor, found none");
    }
    inputs[i] = tensor ? check_tensor(*tensor, declared.name, input_geometry[i]) : kAbsent;
    if (tensor && (!leader || (is_managed(*leader) && tensor->dl_tensor.device.device_type == kDLCUDA))) {
      leader = tensor;
    }
  }
  for (int i = 0; !leader && i < call.output_count; ++i) leader = given_output(i);
  context.device = leader ? executing_device(leader->dl_tensor.device) : DLDevice{kDLCPU, 0};
  for (int i = 0; i < call.input_count; ++i) {
    if (call.inputs[i]) require_device(*call.inputs[i], operation.inputs[i].name);
  }
}

void CheckedCall::require_device(const SorusTensor& tensor, const char* name) const {
  const DLDevice device = executing_device(tensor.dl_tensor.device);
  if (device == context.device || (is_managed(tensor) && context.device.device_type == kDLCUDA)) return;
  fail(SORUS_ERROR_VALUE, name, ": expected the device of the other tensors, ", context.device, ", found ",
       device);
}

void CheckedCall::accept_options() {
  for (int i = 0; i < operation.option_count; ++i) {
    options[i] = call.options_given >> i & 1 ? call.options[i] : operation.options[i].default_value;
    check_option(operation.options[i], options[i]);
  }
}

uint32_t CheckedCall::needed_outputs() const {
  if (call.needs != 0) return call.needs & ~SORUS_NEEDS_NOTHING;
  uint32_t needs = 0;
  for (int i = 0; i < call.output_count; ++i) {
    if (given_output(i) || !(operation.outputs[i].flags & SORUS_OPTIONAL)) needs |= 1U << i;
  }
  return needs;
}

void CheckedCall::infer_shapes() {
  for (int i = 0; i < operation.output_count; ++i) shapes[i].ndim = shapes[i].dynamic_axis = -1;
  checked(operation.implementation->infer, &context, shapes);
  for (int i = 0; i < operation.output_count; ++i) {
    SorusShape& shape = shapes[i];
    if (!(context.needs >> i & 1)) shape.ndim = shape.dynamic_axis = -1;
    if (!computes(i)) continue;
    check_prototype({nullptr, context.device, shape.ndim, shape.dtype, shape.shape, nullptr, 0},
                    operation.outputs[i].name);
    if (shape.dynamic_axis >= shape.ndim)
      fail(SORUS_ERROR_INTERNAL, "the plugin named an axis that does not exist");
  }
}

void CheckedCall::accept_given_outputs() {
  for (int i = 0; i < operation.output_count; ++i) {
    outputs[i] = kAbsent;
    const SorusTensor* tensor = given_output(i);
    if (!tensor || !(context.needs >> i & 1)) continue;
    if (!computes(i)) {
      fail(SORUS_ERROR_VALUE, operation.outputs[i].name,
           ": these inputs give no such output, but one was given");
    }
    accept_output(i, *tensor);
    require_apart(i);
  }
}

void CheckedCall::accept_output(int index, const SorusTensor& tensor) {
  const char* name = operation.outputs[index].name;
  const SorusView& view = outputs[index] = check_tensor(tensor, name, output_geometry[index]);
  SorusShape& shape = shapes[index];
  if (shape.dynamic_axis >= 0 && view.ndim == shape.ndim) {  // a buffer may be longer than the bound
    int64_t& length = shape.shape[shape.dynamic_axis];
    length = larger(length, view.shape[shape.dynamic_axis]);
  }
  try {
    require_device(tensor, name);
    Tensor(view, name, call.flags).require_like(shape.dtype, extents_of(shape));
  } catch (const Error& error) {  // gradients are named after inputs
    fail(static_cast<SorusCode>(error.record.code), "output ", error.what());
  }
  require_writable(tensor, {name, view, output_geometry[index]});
}

void CheckedCall::require_apart(int output) const {
  const Operand written{operation.outputs[output].name, outputs[output], output_geometry[output]};
  for (int i = 0; i < operation.input_count; ++i) {
    if (inputs[i].ndim < 0 || !ranges_meet(written.geometry, input_geometry[i])) continue;
    const Operand read{operation.inputs[i].name, inputs[i], input_geometry[i]};
    if (!(operation.outputs[output].in_place >> i & 1) || !is_identical(written, read)) {
      require_interleaved(written, read);
    }
  }
  for (int i = 0; i < output; ++i) {
    if (outputs[i].ndim < 0 || !ranges_meet(written.geometry, output_geometry[i])) continue;
    require_interleaved(written, {operation.outputs[i].name, outputs[i], output_geometry[i]});
  }
}

}  // namespace sorus::core
