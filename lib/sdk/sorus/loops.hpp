// For a kernel that is written once for both devices and all real types.
#pragma once

#include "sorus/context.hpp"
#include "sorus/vectorize.hpp"

#ifdef __CUDACC__
#include "sorus/cuda.cuh"
#endif

namespace sorus {

// Tags that choose among overloads.
struct Cpu {};
struct Gpu {};

// Calls visit(Real{}) with the type in which a tensor of reals is computed.
template <class Visit>
void dispatch_computed(const Tensor& reals, const Visit& visit) {
  if (reals.dtype() == dtype_of<double>()) return visit(double{});
  visit(float{});
}

// About the fewest elements that are worth waking a thread for.
inline constexpr int64_t kElementsWorthThread = 1 << 14;

inline int64_t grain_for(int64_t elements_in_item) {
  return divide_up(kElementsWorthThread, larger<int64_t>(elements_in_item, 1));
}

// Calls step(item) for each item, which is as much work as `cost` elements.
template <class Step>
void for_each(Cpu, const Context& context, int64_t count, const Step& step, int64_t cost = 1) {
  context.parallel_for(count, grain_for(cost), [&](int64_t begin, int64_t end, int /*worker*/) {
    vectorized([&] {
      const Step own = step;  // which no store can alias
      for (int64_t item = begin; item < end; ++item) own(item);
    });
  });
}

#ifdef __CUDACC__
namespace cuda {

// In a chain of short kernels, each is started during the last. Its threads must first call join_chain.
template <class... Parameters>
void launch_in_chain(const Context& context, void (*kernel)(Parameters...), Grid grid,
                     const std::type_identity_t<Parameters>&... arguments) {
  grid.starts_early = has_hopper_code(context.device());
  launch(context, kernel, grid, arguments...);
}

__device__ inline void join_chain() {
  let_next_kernel_start();
  wait_for_last_kernel();
}

inline constexpr int kStepThreads = 256;

template <class Step>
__global__ void __launch_bounds__(kStepThreads) run_steps(const __grid_constant__ Step step, int64_t count) {
  join_chain();
  for (int64_t item = first_item(); item < count; item += item_stride()) step(item);
}

}  // namespace cuda

template <class Step>
void for_each(Gpu, const Context& context, int64_t count, const Step& step, int64_t /*cost*/ = 1) {
  cuda::launch_in_chain(context, cuda::run_steps<Step>, cuda::grid_over(count, cuda::kStepThreads), step,
                        count);
}
#endif

}  // namespace sorus
