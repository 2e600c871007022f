// Transposes a table through shared memory.
#include "backend.cuh"

namespace sorus::points::gpu {
namespace {

template <class Bits>
__global__ void __launch_bounds__(kTileThreads) copy_tiles(const Table from, const Table to) {
  __shared__ Tile<std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>> tile;
  join_chain();
  const Corner corner = corner_of_block(to.channels);
  load_tile(from, static_cast<const Bits*>(from.data), corner, tile);
  __syncthreads();
  store_tile(to, static_cast<Bits*>(to.data), corner, tile);
}

}  // namespace

void copy_table(const Context& context, const Table& from, const Table& to) {
  const auto kernel = from.dtype.bits == 16   ? copy_tiles<uint16_t>
                      : from.dtype.bits == 32 ? copy_tiles<uint32_t>
                                              : copy_tiles<uint64_t>;
  launch_in_chain(context, kernel, {tiles_of(to.rows(), to.channels), kTileThreads}, from, to);
}

}  // namespace sorus::points::gpu
