#include "device.hpp"

#include <cuda.h>
#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include "sorus/cuda.cuh"

namespace sorus::cuda {
namespace {

// Taken from the runtime, so that the plugin loads where there is no driver.
template <class Function>
Function* driver_function(const char* name) {
  constexpr unsigned kVersion = 12050;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, kVersion, cudaEnableDefault), "starting");
  if (!function)
    fail(SORUS_ERROR_DEVICE, "expected a driver for CUDA 12.5 or later, found one without ", name);
  return reinterpret_cast<Function*>(function);
}

int count_or_fail() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaErrorInsufficientDriver) {
    fail(SORUS_ERROR_DEVICE, "no usable GPU: there is no NVIDIA driver, or it is too old for CUDA ",
         CUDART_VERSION / 1000);
  }
  check(result, "looking for a GPU");
  return count;
}

// Lets a new card stand in for an older one, whose kernels are then chosen.
int32_t capped_by(const char* variable, int64_t actual) {
  const char* text = std::getenv(variable);
  const int64_t cap = text ? std::strtol(text, nullptr, 10) : 0;
  return static_cast<int32_t>(cap > 0 ? smaller(cap, actual) : actual);
}

// The driver does not survive a fork, and another thread may have been holding its locks.
constinit std::atomic<bool> is_forked = false;

struct Card {
  SorusDeviceInfo info{};
  std::atomic<CUcontext> context = nullptr;  // its primary one, once entered
};

struct Driver {
  std::vector<Card> cards = std::vector<Card>(count_or_fail());
  decltype(&cuCtxGetCurrent) get_context = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set_context = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  decltype(&cuCtxRecordEvent) record_all_work =
      driver_function<decltype(cuCtxRecordEvent)>("cuCtxRecordEvent");

  Driver() {
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    for (size_t id = 0; id < cards.size(); ++id) {
      cudaDeviceProp card;
      check(cudaGetDeviceProperties(&card, static_cast<int>(id)), "describing a GPU");
      SorusDeviceInfo& info = cards[id].info;
      info.size = sizeof info;
      std::snprintf(info.name, sizeof info.name, "%s", card.name);
      info.memory_bytes = static_cast<int64_t>(card.totalGlobalMem);
      info.processors = card.multiProcessorCount;
      info.compute_capability = capped_by("SORUS_TEST_CAPABILITY", 10 * card.major + card.minor);
      info.shared_memory_bytes =
          capped_by("SORUS_TEST_SHARED_BYTES", static_cast<int64_t>(card.sharedMemPerBlockOptin));
    }
  }

  Card& card(int32_t id) {
    if (id < 0 || static_cast<size_t>(id) >= cards.size()) {
      fail(SORUS_ERROR_DEVICE, "expected a CUDA device from 0 to ", cards.size() - 1, ", found ", id);
    }
    return cards[id];
  }

  CUcontext current_context() const {
    CUcontext context = nullptr;
    get_context(&context);
    return context;
  }
};

Driver& driver() {
  static Driver* const kDriver = new Driver;  // never destroyed: CUDA may not be called after main
  return *kDriver;
}

}  // namespace

void count_devices(int32_t* count) { *count = static_cast<int32_t>(driver().cards.size()); }
void describe_device(int32_t id, const SorusDeviceInfo** info) { *info = &driver().card(id).info; }

// It is the context that is saved: putting back "device 0" on a thread that had none would start that device.
void enter_device(int32_t id, void** previous) {
  if (is_forked)
    fail(SORUS_ERROR_DEVICE, "a GPU cannot be used after a fork from a process that has started CUDA");
  Card& card = driver().card(id);
  *previous = driver().current_context();
  if (*previous && *previous == card.context) return;
  check(cudaSetDevice(id), "selecting a GPU");
  card.context = driver().current_context();
}

void leave_device(int32_t id, void* previous) {
  if (previous != driver().cards[id].context) driver().set_context(static_cast<CUcontext>(previous));
}

void create_stream(void** stream) {
  check(cudaStreamCreateWithFlags(reinterpret_cast<cudaStream_t*>(stream), cudaStreamNonBlocking),
        "creating a stream");
}

void destroy_stream(void* stream) {
  if (stream) check(cudaStreamDestroy(static_cast<cudaStream_t>(stream)), "destroying a stream");
}

void order_streams(void* waiter, void* producer) {
  if (waiter == producer) return;
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
  if (producer != SORUS_ALL_STREAMS) {
    check(cudaEventRecord(event, static_cast<cudaStream_t>(producer)), "ordering streams");
  } else if (const CUresult result = driver().record_all_work(driver().current_context(), event)) {
    check(static_cast<cudaError_t>(result), "ordering streams");  // the two number their errors alike
  }
  check(cudaStreamWaitEvent(static_cast<cudaStream_t>(waiter), event), "ordering streams");
}

void wait_for_stream(void* stream) {
  const RelaxedCapture relaxed;
  check(stream == SORUS_ALL_STREAMS ? cudaDeviceSynchronize()
                                    : cudaStreamSynchronize(static_cast<cudaStream_t>(stream)),
        "waiting for the GPU");
}

void is_capturing(void* stream, int32_t* capturing) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status), "querying a stream");
  *capturing = status != cudaStreamCaptureStatusNone;
}

}  // namespace sorus::cuda
