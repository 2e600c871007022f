// CUDA devices and their streams. Nothing here runs until a caller asks about a GPU.
#pragma once

#include <cuda_runtime.h>
#include <sorus_plugin.h>

namespace sorus::cuda {

void count_devices(int32_t* count);
void describe_device(int32_t id, const SorusDeviceInfo** info);
void enter_device(int32_t id, void** previous);
void leave_device(int32_t id, void* previous);

void create_stream(void** stream);
void destroy_stream(void* stream);
void order_streams(void* waiter, void* producer);
void wait_for_stream(void* stream);
void is_capturing(void* stream, int32_t* capturing);

// While any thread captures a graph, CUDA refuses allocations and waits on all threads, and spoils that
// capture. This lifts the ban for calls that are known not to touch a capturing stream.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace sorus::cuda
