// The GPU's loops over items and along rows.
#pragma once

#include <bit>

#include "primitives/device.hpp"
#include "primitives/numbers.hpp"
#include "sorus/cuda.cuh"

namespace sorus::primitives {
namespace gpu {

inline constexpr int kThreads = 256;

using cuda::join_chain;
using cuda::launch_in_chain;

// Lays blocks over rows of any width. A group of neighbouring threads takes a chunk of a row, a vector each,
// and neighbouring blocks take the chunks of the same rows.
class RowGrid {
 public:
  RowGrid(int64_t width, int vector, int most_lanes = kThreads)
      : vector_(vector),
        lane_bits_(
            std::bit_width(static_cast<uint64_t>(std::clamp<int64_t>(width / vector, 1, most_lanes) - 1))),
        chunks_(larger<int64_t>(divide_up(width / vector, lanes()), 1)) {}

  SORUS_INLINE int lanes() const { return 1 << lane_bits_; }
  SORUS_INLINE int groups() const { return kThreads >> lane_bits_; }
  SORUS_INLINE int64_t chunks() const { return chunks_; }

  // `block` counts the blocks that are laid out so. There are fewer than 2^31.
  __device__ int64_t band(uint32_t block) const { return block / static_cast<uint32_t>(chunks_); }
  __device__ int group() const { return threadIdx.x >> lane_bits_; }
  __device__ int64_t column(uint32_t block) const {
    const int64_t chunk = block % static_cast<uint32_t>(chunks_);
    return ((chunk << lane_bits_) + (threadIdx.x & (lanes() - 1))) * vector_;
  }

 private:
  int vector_;
  int lane_bits_;
  int64_t chunks_;
};

inline constexpr int kVector = 4;

// Calls visit(Element{}, constant length). The length is kVector, for the commonest types, if rows allow
// that.
template <class Visit>
void dispatch_vectors(DLDataType dtype, bool allows_vectors, Visit&& visit) {
  dispatch_element(dtype, [&]<class Element>(Element element) {
    if constexpr (kIsReal<Element> && sizeof(Element) <= 4) {
      if (allows_vectors) return visit(element, std::integral_constant<int, kVector>{});
    }
    visit(element, std::integral_constant<int, 1>{});
  });
}

}  // namespace gpu

inline void copy(Gpu, const Context& context, void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cuda::stream_of(context)), "copying");
}

inline void clear(Gpu, const Context& context, void* data, int64_t bytes) {
  if (bytes > 0) cuda::check(cudaMemsetAsync(data, 0, bytes, cuda::stream_of(context)), "clearing memory");
}

}  // namespace sorus::primitives
