// Flex pooling on the GPU.
#include "../pool.hpp"
#include "backend.cuh"

namespace sorus::points::gpu {
namespace {

struct Pooling {
  Table features;  // point-major
  bool has_quads;
  PointIndices neighbors;
  Table values;
  PointOutput winners;
};

// Four lanes share a neighbourhood, and each takes every fourth quad of the tile's channels.
template <class Real>
struct Best {
  static constexpr int kLanes = kTileThreads / kTileSide;
  static constexpr int kQuads = kTileItems / kQuad;

  Real values[kTileItems];
  uint32_t winners[kTileItems];

  __device__ static int channel_of(int item) {
    return (item / kQuad * kLanes + threadIdx.x % kLanes) * kQuad + item % kQuad;
  }

  __device__ void give_up(bool is_bad) {
#pragma unroll
    for (int i = 0; i < kTileItems; ++i)
      values[i] = pool::value_without_winner<Real>(is_bad), winners[i] = kNone;
  }

  template <bool kHasQuads, class Stored>
  __device__ void find(const Pooling& job, const Stored* data, uint32_t row, uint32_t first_channel) {
    const PointIndices& neighbors = job.neighbors;
    const uint32_t cloud = row / neighbors.queries();
    const uint32_t query = row % neighbors.queries();
    const auto channels = static_cast<int>(job.features.channels - first_channel);
    uint32_t next = neighbors.at(cloud, 0, query);
    if (next == kNone) return;
    for (uint32_t slot = 0; slot < neighbors.slots(); ++slot) {
      const uint32_t point = next;
      next = neighbors.at(cloud, smaller(slot + 1, neighbors.slots() - 1), query);
      if (point == kNone) continue;
      if (point == kBad) {
        neighbors.report(cloud, slot, query);
        return give_up(true);
      }
      const Stored* const source = data + job.features.offset(cloud, 0, point) + first_channel;
      Quad<Stored> quads[kQuads] = {};
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        const int channel = channel_of(i * kQuad);
        if (channel < channels) quads[i] = load_quad<kHasQuads>(source + channel, channels - channel);
      }
#pragma unroll
      for (int i = 0; i < kTileItems; ++i) {
        const Real value = Real(quads[i / kQuad].of[i % kQuad]);
        if ((slot == 0) | pool::beats(value, values[i])) values[i] = value, winners[i] = point;
      }
    }
  }
};

template <class Real>
__global__ void __launch_bounds__(kTileThreads, sizeof(Real) == 4 ? 3 : 2)
    pool_tiles(const __grid_constant__ Pooling job) {
  join_chain();
  auto& values = *shared_memory<Tile<Real>>();
  auto& winners = *reinterpret_cast<Tile<uint32_t>*>(&values + 1);
  const Corner corner = corner_of_block(job.features.channels);
  const int row = threadIdx.x / Best<Real>::kLanes;
  Best<Real> best;
  best.give_up(false);
  if (corner.row + row < job.neighbors.table.rows() && job.neighbors.slots() > 0) {
    with_rows<Real>(job.features, job.has_quads, [&](const auto* data, auto has_quads) {
      best.template find<has_quads>(job, data, corner.row + row, corner.channel);
    });
  }
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) {
    values[best.channel_of(i)][row] = best.values[i];
    winners[best.channel_of(i)][row] = best.winners[i];
  }
  __syncthreads();
  if (job.values) {
    job.values.reals<Real>().with_type([&](auto* data) { store_tile(job.values, data, corner, values); });
  }
  if (!job.winners.table) return;
  visit_tile(job.winners.table, corner, [&](int, int at_row, int channel, int64_t at, bool is_inside) {
    if (is_inside) job.winners.store(at, winners[channel][at_row]);
  });
}

}  // namespace

void pool_forward(const Context& context) {
  if (!context.output(pool::kValues) && !context.output(pool::kWinners)) return;
  const PointMajor<Loops> features(context, Table(context.input(pool::kFeatures)));
  const Pooling job = {features.table(), features.has_quads(),
                       PointIndices(context, pool::kNeighbors, features.table().points),
                       Table(context.output(pool::kValues)), PointOutput(context.output(pool::kWinners))};
  const int64_t tiles = tiles_of(job.neighbors.table.rows(), job.features.channels);
  dispatch_computed(context.input(pool::kFeatures), [&]<class Real>(Real) {
    launch_in_chain(context, pool_tiles<Real>,
                    {tiles, kTileThreads, sizeof(Tile<Real>) + sizeof(Tile<uint32_t>)}, job);
  });
}

}  // namespace sorus::points::gpu
