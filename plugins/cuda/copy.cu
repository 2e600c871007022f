#include "copy.hpp"
#include "device.hpp"
#include "sorus/cuda.cuh"
#include "sorus/layout.hpp"

namespace sorus::cuda {
namespace {

template <class Word>
__global__ void copy_words(const __grid_constant__ StridedCopy plan) {
  for (int64_t i = first_item(); i < plan.words; i += item_stride()) {
    const auto at = plan.layout.offsets(i);
    static_cast<Word*>(plan.destination)[at.of[0]] = static_cast<const Word*>(plan.source)[at.of[1]];
  }
}

void copy_bytes(void* destination, const void* source, size_t bytes, void* stream) {
  const RelaxedCapture relaxed;
  check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)),
        "copying");
}

}  // namespace

void copy(const SorusView* destination, const SorusView* source, void* stream) {
  const StridedCopy plan(*destination, *source);
  const auto inner = plan.layout.innermost();
  if (plan.layout.ndim == 1 && inner.stride[0] == 1 && inner.stride[1] == 1) {
    return copy_bytes(plan.destination, plan.source, plan.words * plan.word_bytes, stream);
  }
  dispatch_bits(8 * plan.word_bytes, [&]<class Word>(Word) {
    launch(static_cast<cudaStream_t>(stream), copy_words<Word>, grid_over(plan.words), plan);
  });
}

void transfer(void* destination, const void* source, size_t bytes, void* stream) {
  copy_bytes(destination, source, bytes, stream);
  wait_for_stream(stream);
}

}  // namespace sorus::cuda
