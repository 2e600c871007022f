// The sweep's caller in C: it repeats one call through the C API, with no Python in the loop.
#include <algorithm>
#include <cstdint>
#include <map>

#include "sorus.h"

namespace {

// Serves scratch from the library's own memory, and keeps count.
struct Meter {
  std::map<void*, SorusTensor*> held;
  int64_t bytes = 0;
  int64_t peak = 0;

  static void* lend(void* context, size_t size, DLDevice device, void* stream) {
    auto& meter = *static_cast<Meter*>(context);
    auto length = static_cast<int64_t>(size);
    const DLTensor prototype = {nullptr, device, 1, {kDLUInt, 8, 1}, &length, nullptr, 0};
    SorusTensor* tensor = nullptr;
    if (sorus_tensor_create(&prototype, stream, &tensor, nullptr) != SORUS_OK) return nullptr;
    meter.bytes += length;
    meter.peak = std::max(meter.peak, meter.bytes);
    meter.held[tensor->dl_tensor.data] = tensor;
    return tensor->dl_tensor.data;
  }

  static void take_back(void* context, void* data, DLDevice /*device*/, void* /*stream*/) {
    auto& meter = *static_cast<Meter*>(context);
    SorusTensor* tensor = meter.held.extract(data).mapped();
    meter.bytes -= tensor->dl_tensor.shape[0];
    tensor->deleter(tensor);
  }
};

}  // namespace

// Deferred calls with new outputs, but for `first_output` if that is given. Given `peak_scratch`, it
// measures that.
extern "C" int repeat_call(const SorusOperation* operation, const SorusTensor* const* inputs,
                           int32_t input_count, SorusTensor* first_output, const SorusValue* options,
                           uint32_t options_given, int64_t calls, int64_t* peak_scratch, SorusError* error) {
  Meter meter;
  const SorusAllocator metered = {sizeof metered, &meter, nullptr, Meter::lend, Meter::take_back};
  static SorusStatus* status = nullptr;  // a sweep has one device
  int code = status ? SORUS_OK : sorus_status_create(inputs[0]->dl_tensor.device, &status, error);
  for (int64_t i = 0; i < calls && code == SORUS_OK; ++i) {
    SorusTensor* outputs[SORUS_MAX_ARGUMENTS] = {first_output};
    const SorusCall call = {.size = sizeof call,
                            .inputs = inputs,
                            .outputs = outputs,
                            .options = options,
                            .input_count = input_count,
                            .output_count = operation->output_count,
                            .options_given = options_given,
                            .needs = 0,
                            .flags = 0,
                            .stream = nullptr,
                            .status = status,
                            .allocator = peak_scratch ? &metered : nullptr};
    code = sorus_call(operation, &call, error);
    for (SorusTensor* output : outputs) {
      if (output && output != first_output) output->deleter(output);
    }
  }
  if (peak_scratch) *peak_scratch = meter.peak;
  return code;
}
