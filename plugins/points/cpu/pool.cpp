// Flex pooling and its gradient on the CPU.
#include "../pool.hpp"

#include "backend.hpp"
#include "primitives/cpu/loops.hpp"

namespace sorus::points::cpu {
namespace {

constexpr uint32_t kTileRows = 64;
constexpr uint32_t kTileChannels = 64;
constexpr uint32_t kPrefetchedRows = 3;
constexpr int64_t kGrainElements = 1 << 14;

template <class Real>
struct PoolTile {
  alignas(64) Real values[kTileRows][kTileChannels];
  alignas(64) uint32_t winners[kTileRows][kTileChannels];

  template <class Stored>
  void pool(const PointIndices& neighbors, const Table& features, const Stored* data, uint32_t first,
            uint32_t count) {
    const uint32_t channels = features.channels;
    for (uint32_t row = 0; row < count; ++row) {
      const uint32_t cloud = (first + row) / neighbors.queries();
      const uint32_t query = (first + row) % neighbors.queries();
      const auto row_of = [&](uint32_t point) { return data + features.offset(cloud, 0, point); };
      for (uint32_t slot = 0; slot < neighbors.slots() && query + kPrefetchedRows < neighbors.queries();
           ++slot) {
        const uint32_t ahead = neighbors.at(cloud, slot, query + kPrefetchedRows);
        if (is_point(ahead)) primitives::prefetch_row(row_of(ahead), channels * sizeof(Stored));
      }

      Real* const best = values[row];
      uint32_t* const winner = winners[row];
      const auto give_up = [&](bool is_bad) {
        std::fill_n(best, kTileChannels, pool::value_without_winner<Real>(is_bad));
        std::fill_n(winner, kTileChannels, kNone);
      };
      if (neighbors.slots() == 0 || neighbors.at(cloud, 0, query) == kNone) {
        give_up(false);
        continue;
      }
      for (uint32_t slot = 0; slot < neighbors.slots(); ++slot) {
        const uint32_t point = neighbors.at(cloud, slot, query);
        if (point == kNone) continue;
        if (point == kBad) {
          neighbors.report(cloud, slot, query);
          give_up(true);
          break;
        }
        const Stored* const source = row_of(point);
        if (slot == 0) {
          for (uint32_t i = 0; i < channels; ++i) best[i] = Real(source[i]);
          std::fill_n(winner, kTileChannels, point);
          continue;
        }
#pragma omp simd
        for (int64_t i = 0; i < channels; ++i) {
          const Real value = Real(source[i]);
          const Real so_far = best[i];
          const uint32_t wins = -static_cast<uint32_t>(pool::beats(value, so_far));
          // As masks, since a choice would become a masked store, which is slow on some CPUs.
          using Bits = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;
          const Bits change =
              (std::bit_cast<Bits>(value) ^ std::bit_cast<Bits>(so_far)) & static_cast<int32_t>(wins);
          best[i] = std::bit_cast<Real>(std::bit_cast<Bits>(so_far) ^ change);
          winner[i] ^= (winner[i] ^ point) & wins;
        }
      }
    }
  }
};

template <class Real>
void pool_all(const Context& context) {
  const PointMajor<Loops> packed(context, Table(context.input(pool::kFeatures)));
  const Table& features = packed.table();
  const PointIndices neighbors(context, pool::kNeighbors, features.points);
  const Table values(context.output(pool::kValues));
  const PointOutput winners(context.output(pool::kWinners));
  const int64_t grain = divide_up(kGrainElements, features.channels);
  const ThreadScratch<char> tiles(context, sizeof(PoolTile<Real>), neighbors.table.rows() > grain);
  context.parallel_for(neighbors.table.rows(), grain, [&](int64_t begin, int64_t end, int worker) {
    auto* const tile = new (tiles.of(worker)) PoolTile<Real>;
    for (int64_t first = begin; first < end; first += kTileRows) {
      const auto count = static_cast<uint32_t>(smaller<int64_t>(kTileRows, end - first));
      for (uint32_t channel = 0; channel < features.channels; channel += kTileChannels) {
        const Table slab = features.slice(channel, kTileChannels);
        slab.reals<Real>().with_type([&]<class Stored>(Stored* data) {
          vectorized([&] { tile->pool(neighbors, slab, data, first, count); });
          if (!values) return;
          const Table part = values.slice(channel, kTileChannels);
          visit_rows(part, first, count,
                     [tile, to = static_cast<Stored*>(part.data)](auto row, auto i, auto at) {
                       store(to + at, tile->values[row][i]);
                     });
        });
        if (!winners.table) continue;
        const int64_t skipped = channel * winners.table.channel_stride;
        visit_rows(winners.table.slice(channel, kTileChannels), first, count,
                   [=](auto row, auto i, auto at) { winners.store(skipped + at, tile->winners[row][i]); });
      }
    }
  });
}

// Few enough that the other channels find them in the cache.
constexpr uint32_t kQueriesAtOnce = 256;

// Adds the gradients of some queries of one channel to the sums of their winners.
template <class Real, class Stored>
void add_queries(const pool::Backward<Real>& job, const Stored* grad, uint32_t cloud, uint32_t channel,
                 uint32_t begin, uint32_t end, Real* sums) {
  const IndexArray winners = job.winners.indices;
  const uint32_t points = job.winners.points;
  const int64_t winner_step = job.winners.table.point_stride;
  const int64_t grad_step = job.grad.point_stride;
  int64_t winner_at = job.winners.table.offset(cloud, channel, begin);
  int64_t grad_at = job.grad.offset(cloud, channel, begin);
  for (uint32_t query = begin; query < end; ++query, winner_at += winner_step, grad_at += grad_step) {
    if (const uint64_t winner = winners[winner_at]; winner < points) [[likely]] {
      sums[winner] += Real(grad[grad_at]);
    } else if (const auto [point, value] = job.at(cloud, channel, query); point != kNone) {
      sums[point] += value;
    }
  }
}

// A thread owns some channels of a cloud: one if its points are adjacent, and else a cache line's worth.
template <class Real>
void scatter_all(const Context& context) {
  const pool::Backward<Real> shared(context);
  const Table& result = shared.result;
  const uint32_t width = shared.grad.has_closer_channels() ? smaller(result.channels, 16U) : 1;
  const int64_t bands = divide_up(result.channels, width);
  const int64_t grain = divide_up(kGrainElements, (int64_t{result.points} + shared.grad.points + 1) * width);
  const int64_t size = int64_t{result.points} * width;
  const ThreadScratch<Real> scratch(context, size, result.clouds * bands > grain);
  context.parallel_for(result.clouds * bands, grain, [&](int64_t begin, int64_t end, int worker) {
    const pool::Backward<Real> job = shared;
    Real* const sums = scratch.of(worker);
    for (int64_t band = begin; band < end; ++band) {
      const auto cloud = static_cast<uint32_t>(band / bands);
      const auto first = static_cast<uint32_t>(band % bands * width);
      const Table part = result.slice(first, width);
      std::fill_n(sums, size, Real{});
      job.grad.template reals<Real>().with_type([&](const auto* grad) {
        for (uint32_t start = 0; start < job.grad.points; start += kQueriesAtOnce) {
          const uint32_t stop = smaller(start + kQueriesAtOnce, job.grad.points);
          for (uint32_t i = 0; i < part.channels; ++i)
            add_queries(job, grad, cloud, first + i, start, stop, sums + i * int64_t{part.points});
        }
      });
      part.reals<Real>().with_type([&](auto* data) {
        visit_rows(part, cloud * part.points, part.points,
                   [=, points = part.points](int64_t row, int64_t i, int64_t at) {
                     store(data + at, sums[i * points + row]);
                   });
      });
    }
  });
}

}  // namespace

void pool_forward(const Context& context) {
  const Tensor features = context.input(pool::kFeatures);
  if (features.shape()[1] == 0 || !(context.output(pool::kValues) || context.output(pool::kWinners))) return;
  dispatch_computed(features, [&]<class Real>(Real) { pool_all<Real>(context); });
}

void pool_backward(const Context& context) {
  if (!pool::has_backward_work(context)) return;
  dispatch_computed(context.input(pool::kGrad), [&]<class Real>(Real) { scatter_all<Real>(context); });
}

}  // namespace sorus::points::cpu
