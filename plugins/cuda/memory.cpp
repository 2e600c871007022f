#include "memory.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "device.hpp"
#include "sorus/cuda.cuh"

namespace sorus::cuda {
namespace {

// A deleted tensor may still be in use on any stream, and its deleter may run where CUDA cannot be called:
// at exit, in a forked child, during a capture. So deleting only puts it on a list, and a later allocation
// frees the list in stream order, behind all that the device has queued.
class Pool {
 public:
  void* allocate(int32_t id, size_t bytes, void* stream, bool may_reclaim) {
    const RelaxedCapture relaxed;
    void* data = nullptr;
    const auto attempt = [&] {
      return cudaMallocFromPoolAsync(&data, bytes, handle(id), static_cast<cudaStream_t>(stream));
    };
    cudaError_t result = attempt();
    if (result == cudaErrorMemoryAllocation && may_reclaim && retired_.load()) {
      reclaim(stream);
      result = attempt();
    }
    if (result == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      fail(SORUS_ERROR_MEMORY, "out of memory on cuda:", id, " for ", bytes, " bytes");
    }
    check(result, "allocating");
    return data;
  }

  void retire(void* data, size_t bytes) {
    auto* block = new (std::nothrow) Retired{data, static_cast<int64_t>(bytes), retired_};
    if (!block) return;
    retired_bytes_ += block->bytes;
    ++retired_count_;
    while (!retired_.compare_exchange_weak(block->next, block)) continue;
  }

  // Small tensors are reclaimed in batches, since each round makes a stream wait for the others.
  bool is_worth_reclaiming() const { return retired_bytes_ >= (4 << 20) || retired_count_ >= 256; }

  void reclaim(void* stream) {
    // The list is taken first: what is retired later may have work behind the wait.
    Retired* list = retired_.exchange(nullptr);
    if (!list) return;
    const RelaxedCapture relaxed;
    SorusError error;
    const bool ordered = guarded<order_streams>(stream, SORUS_ALL_STREAMS, &error) == SORUS_OK;
    while (list) {
      const std::unique_ptr<Retired> block(std::exchange(list, list->next));
      retired_bytes_ -= block->bytes;
      --retired_count_;
      if (ordered) {
        free_scratch(0, block->data, stream);
      } else {
        retire(block->data, block->bytes);
      }
    }
    if (!ordered) throw Error(error);
  }

  int64_t retired_bytes() const { return retired_bytes_; }

  cudaMemPool_t handle(int32_t id) {
    if (handle_.load()) return handle_;
    const std::lock_guard lock(creating_);
    if (handle_.load()) return handle_;
    const RelaxedCapture relaxed;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, id};
    cudaMemPool_t pool = nullptr;
    check(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
    uint64_t keep = UINT64_MAX;  // by default a pool gives all back at each wait
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep), "creating a memory pool");
    return handle_ = pool;
  }

 private:
  struct Retired {
    void* data;
    int64_t bytes;
    Retired* next;
  };

  std::mutex creating_;
  std::atomic<cudaMemPool_t> handle_ = nullptr;
  std::atomic<Retired*> retired_ = nullptr;
  std::atomic<int64_t> retired_bytes_ = 0;
  std::atomic<int64_t> retired_count_ = 0;
};

Pool& pool_of(int32_t id) {
  static Pool* const kPools = [] {
    int32_t count = 0;
    count_devices(&count);
    return new Pool[count];
  }();
  return kPools[id];
}

bool captures(void* stream) {
  int32_t capturing = 0;
  is_capturing(stream, &capturing);
  return capturing != 0;
}

}  // namespace

void allocate_scratch(int32_t id, size_t bytes, void* stream, void** data) {
  *data = pool_of(id).allocate(id, bytes, stream, !captures(stream));
}

void free_scratch(int32_t /*id*/, void* data, void* stream) {
  const RelaxedCapture relaxed;
  if (cudaFreeAsync(data, static_cast<cudaStream_t>(stream)) != cudaSuccess) cudaGetLastError();
}

void allocate_lasting(int32_t id, size_t bytes, void* stream, void** data) {
  Pool& pool = pool_of(id);
  if (!captures(stream)) {
    if (pool.is_worth_reclaiming()) pool.reclaim(stream);
    *data = pool.allocate(id, bytes, stream, true);
    return;
  }
  // On the capturing stream the memory would be the graph's, and exist only once that runs.
  void* aside = nullptr;
  create_stream(&aside);
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(static_cast<cudaStream_t>(aside),
                                                                         cudaStreamDestroy);
  *data = pool.allocate(id, bytes, aside, false);
  wait_for_stream(aside);
}

void retire(int32_t id, void* data, size_t bytes) { pool_of(id).retire(data, bytes); }

void measure_usage(int32_t id, int64_t* used, int64_t* reserved) {
  Pool& pool = pool_of(id);
  check(cudaMemPoolGetAttribute(pool.handle(id), cudaMemPoolAttrUsedMemCurrent, used), "measuring memory");
  check(cudaMemPoolGetAttribute(pool.handle(id), cudaMemPoolAttrReservedMemCurrent, reserved),
        "measuring memory");
  *used = larger<int64_t>(*used - pool.retired_bytes(), 0);
}

void trim(int32_t id) {
  Pool& pool = pool_of(id);
  pool.reclaim(nullptr);
  wait_for_stream(SORUS_ALL_STREAMS);
  check(cudaMemPoolTrimTo(pool.handle(id), 0), "trimming memory");
}

}  // namespace sorus::cuda
