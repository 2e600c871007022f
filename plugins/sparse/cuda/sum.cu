#include "keys.cuh"
#include "primitives/cuda/segment_sum.cuh"

namespace sorus::sparse {
namespace {

template <class Element, int kCount>
struct PrefetchedRuns : ScatteredRuns<Element> {
  using ScatteredRuns<Element>::ScatteredRuns;

  // A thread's updates follow one another, so each would otherwise wait for memory.
  __device__ void expect_write(int64_t item, int64_t column) const {
    const Scatter& job = this->scatter;
    if (!job.adds) return;
    const uint64_t cell = this->keys[item];
    if (cell < job.dense.cells)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(job.dense.at<Element, kCount>(cell, column)));
  }
};

}  // namespace

template <>
void Steps<Gpu>::scatter_runs(const Context& context, const Scatter& job, const Runs& runs) {
  gpu::dispatch_vectors(job.type.dtype, gpu::allows_vectors(job.values, job.dense, job.type),
                        [&]<class Element>(Element, auto count) {
                          primitives::segment_sum<count>(Gpu{}, context, runs,
                                                         PrefetchedRuns<Element, count>(job, runs));
                        });
}

}  // namespace sorus::sparse
