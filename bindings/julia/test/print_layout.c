/* Prints the sizes, offsets and constants that the Julia package repeats, for layout.jl to compare. */
#include <sorus.h>
#include <stdio.h>

#define SHOW(name, value) printf("%s %lld\n", name, (long long)(value))
#define CONSTANT(name) SHOW(#name, (intptr_t)(name))
#define STRUCT(type) SHOW(#type, sizeof(type))
#define FIELD(type, name)                                \
  SHOW(#type "." #name ".offset", offsetof(type, name)); \
  SHOW(#type "." #name ".size", sizeof(__typeof__(((type*)0)->name)))

/* clang-format off */
static void print_constants(void) {
  CONSTANT(SORUS_ABI_MAJOR); CONSTANT(SORUS_ABI_MINOR); CONSTANT(DLPACK_MAJOR_VERSION);
  CONSTANT(SORUS_MAX_AXES); CONSTANT(SORUS_MAX_ARGUMENTS); CONSTANT(SORUS_POSITION_AXES);
  CONSTANT(SORUS_OK); CONSTANT(SORUS_ERROR_VALUE); CONSTANT(SORUS_ERROR_TYPE); CONSTANT(SORUS_ERROR_INDEX);
  CONSTANT(SORUS_ERROR_MEMORY); CONSTANT(SORUS_ERROR_DEVICE); CONSTANT(SORUS_ERROR_PLUGIN);
  CONSTANT(SORUS_ERROR_INTERNAL); CONSTANT(SORUS_ERROR_STRUCTURE);
  CONSTANT(SORUS_OPTION_BOOL); CONSTANT(SORUS_OPTION_INT); CONSTANT(SORUS_OPTION_REAL);
  CONSTANT(SORUS_OPTION_CHOICE); CONSTANT(SORUS_OPTION_INTS);
  CONSTANT(SORUS_OPTIONAL); CONSTANT(SORUS_ONE_BASED); CONSTANT(SORUS_REVERSED_AXES);
  CONSTANT(SORUS_NEEDS_NOTHING);
  CONSTANT(SORUS_ALL_STREAMS); /* NOLINT(bugprone-casting-through-void): it is a pointer that holds a number */
  CONSTANT(kDLCPU); CONSTANT(kDLCUDA);
  CONSTANT(kDLInt); CONSTANT(kDLUInt); CONSTANT(kDLFloat); CONSTANT(kDLBfloat); CONSTANT(kDLComplex);
  CONSTANT(kDLBool);
}

static void print_tensors(void) {
  STRUCT(DLPackVersion); FIELD(DLPackVersion, major); FIELD(DLPackVersion, minor);

  STRUCT(DLDevice); FIELD(DLDevice, device_type); FIELD(DLDevice, device_id);

  STRUCT(DLDataType); FIELD(DLDataType, code); FIELD(DLDataType, bits); FIELD(DLDataType, lanes);

  STRUCT(DLTensor); FIELD(DLTensor, data); FIELD(DLTensor, device); FIELD(DLTensor, ndim);
  FIELD(DLTensor, dtype); FIELD(DLTensor, shape); FIELD(DLTensor, strides); FIELD(DLTensor, byte_offset);

  STRUCT(SorusTensor); FIELD(SorusTensor, version); FIELD(SorusTensor, manager_ctx);
  FIELD(SorusTensor, deleter); FIELD(SorusTensor, flags); FIELD(SorusTensor, dl_tensor);

  STRUCT(SorusShape); FIELD(SorusShape, dtype); FIELD(SorusShape, ndim); FIELD(SorusShape, dynamic_axis);
  FIELD(SorusShape, shape);
}

static void print_declarations(void) {
  STRUCT(SorusArgument); FIELD(SorusArgument, name); FIELD(SorusArgument, flags);
  FIELD(SorusArgument, in_place);

  STRUCT(SorusOption); FIELD(SorusOption, name); FIELD(SorusOption, kind); FIELD(SorusOption, choice_count);
  FIELD(SorusOption, choices); FIELD(SorusOption, default_value);

  STRUCT(SorusOperation); FIELD(SorusOperation, size); FIELD(SorusOperation, name);
  FIELD(SorusOperation, summary); FIELD(SorusOperation, inputs); FIELD(SorusOperation, outputs);
  FIELD(SorusOperation, options); FIELD(SorusOperation, device_types); FIELD(SorusOperation, input_count);
  FIELD(SorusOperation, output_count); FIELD(SorusOperation, option_count);
  FIELD(SorusOperation, device_count); FIELD(SorusOperation, flags); FIELD(SorusOperation, implementation);

  STRUCT(SorusPluginInfo); FIELD(SorusPluginInfo, size); FIELD(SorusPluginInfo, name);
  FIELD(SorusPluginInfo, path); FIELD(SorusPluginInfo, failure);

  STRUCT(SorusDeviceInfo); FIELD(SorusDeviceInfo, size); FIELD(SorusDeviceInfo, name);
  FIELD(SorusDeviceInfo, memory_bytes); FIELD(SorusDeviceInfo, processors);
  FIELD(SorusDeviceInfo, compute_capability); FIELD(SorusDeviceInfo, shared_memory_bytes);
}

static void print_calls(void) {
  STRUCT(SorusError); FIELD(SorusError, code); FIELD(SorusError, position_axes); FIELD(SorusError, position);
  FIELD(SorusError, message);

  STRUCT(SorusValue); FIELD(SorusValue, integer); FIELD(SorusValue, real); FIELD(SorusValue, list);

  STRUCT(SorusAllocator); FIELD(SorusAllocator, size); FIELD(SorusAllocator, context);
  FIELD(SorusAllocator, output); FIELD(SorusAllocator, scratch); FIELD(SorusAllocator, release);

  STRUCT(SorusCall); FIELD(SorusCall, size); FIELD(SorusCall, inputs); FIELD(SorusCall, outputs);
  FIELD(SorusCall, options); FIELD(SorusCall, input_count); FIELD(SorusCall, output_count);
  FIELD(SorusCall, options_given); FIELD(SorusCall, needs); FIELD(SorusCall, flags); FIELD(SorusCall, stream);
  FIELD(SorusCall, status); FIELD(SorusCall, allocator);
}
/* clang-format on */

int main(void) {
  print_constants();
  print_tensors();
  print_declarations();
  print_calls();
  return 0;
}
