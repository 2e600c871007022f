// Gathering the moments of a tile of rows into shared memory, four channels to a lane.
#pragma once

#include "../flex/pass.hpp"
#include "tile.cuh"

namespace sorus::points::gpu {

using flex::kMoments;

template <class Real>
struct QuadMoments {
  Real of[kQuad][kMoments] = {};

  // A batch of rows is loaded before the first is used.
  template <int kBatch, bool kHasQuads, class Stored>
  __device__ __forceinline__ void add_links(const flex::Pass<Real>& pass, const Stored* data, int channel,
                                            uint32_t begin, uint32_t end) {
    const int left = static_cast<int>(pass.source.channels) - channel;
    if (left <= 0) return;
    data += channel;
#pragma unroll 1
    for (; begin < end; begin += kBatch) {
      const flex::Link<Real>* const links = pass.links.all + begin;
      const uint32_t count = end - begin;
      uint32_t sources[kBatch];
      Quad<Stored> quads[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) sources[i] = i < count ? links[i].source : kNone;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        quads[i] = {};
        if (sources[i] != kNone)
          quads[i] = load_quad<kHasQuads>(data + sources[i] * pass.source.point_stride, left);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (i >= count) break;
        const flex::Link<Real> link = links[i];
#pragma unroll
        for (int c = 0; c < kQuad; ++c) {
          flex::add_moments(link, link.source == kNone ? link.offset[0] : Real(quads[i].of[c]), of[c]);
        }
      }
    }
  }

  // These two take the quad's place in a row of [moment, width].
  __device__ __forceinline__ void store(Real* first, int width) const {
#pragma unroll
    for (int m = 0; m < kMoments; ++m) {
      *reinterpret_cast<Quad<Real>*>(first + m * width) = {{of[0][m], of[1][m], of[2][m], of[3][m]}};
    }
  }

  __device__ __forceinline__ void add(const Real* first, int width) {
#pragma unroll
    for (int m = 0; m < kMoments; ++m) {
      const auto quad = *reinterpret_cast<const Quad<Real>*>(first + m * width);
#pragma unroll
      for (int c = 0; c < kQuad; ++c) of[c][m] += quad.of[c];
    }
  }
};

// A point that is everyone's neighbour, as repeated points make it, would keep one lane busy long after the
// others. So the moments of each run of links that one row has to itself are summed first, in parallel.
template <class Real>
struct SumRuns {
  int64_t count;  // a quad of each run
  flex::Pass<Real> pass;
  int width;
  Real* runs;  // [run, moment, width]

  __device__ void operator()(uint32_t at) const {
    const uint32_t run = at / (width / kQuad);
    const int channel = at % (width / kQuad) * kQuad;
    const uint32_t begin = run * kRunLinks;
    const flex::Links<Real>& links = pass.links;
    const uint32_t row = links.rows_of_spans[begin / links.span];
    if (row >= links.rows || row != links.rows_of_spans[(begin + kRunLinks - 1) / links.span]) return;
    QuadMoments<Real> moments;
    with_rows<Real>(pass.source, false, [&](const auto* data, auto) {
      moments.template add_links<4, false>(pass, data, channel, begin, begin + kRunLinks);
    });
    moments.store(runs + int64_t{run} * kMoments * width + channel, width);
  }
};

// A row of the tile is [moment, width]. Its pitch is free of bank conflicts in both products.
__host__ __device__ inline int moments_pitch(int width) { return kMoments * width + 8; }

// Asks for all the rows that a tile gathers, so that more are under way than registers could hold.
template <class Real>
__device__ void prefetch_sources(const flex::Pass<Real>& pass, uint32_t first_row) {
  constexpr uint32_t kMostLinks = 4 * kTileThreads;
  constexpr int kLineBytes = 128;
  const flex::Links<Real>& links = pass.links;
  const uint32_t begin = links.starts[first_row];
  const uint32_t end = smaller(links.starts[smaller(first_row + kTileSide, links.rows)], begin + kMostLinks);
  const int64_t element_bytes = size_of(pass.source.dtype);
  for (uint32_t i = begin + threadIdx.x; i < end; i += kTileThreads) {
    const uint32_t source = links.all[i].source;
    if (source == kNone) continue;
    const char* const row =
        static_cast<const char*>(pass.source.data) + source * pass.source.point_stride * element_bytes;
    for (int at = 0; at < pass.source.channels * element_bytes; at += kLineBytes) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(row + at));
    }
  }
}

// Rows past the last are zero. `runs` is null if SumRuns did not run.
template <int kBatch, bool kHasQuads, class Real, class Stored>
__device__ __forceinline__ void gather_tile(const flex::Pass<Real>& pass, const Stored* data,
                                            const Real* runs, uint32_t first_row, int width, Real* tile) {
  const int lane_bits = 32 - __clz(width / kQuad - 1);
  const int channel = (threadIdx.x & ((1 << lane_bits) - 1)) * kQuad;
  if (channel >= width) return;
#pragma unroll 1
  for (int row = threadIdx.x >> lane_bits; row < kTileSide; row += kTileThreads >> lane_bits) {
    uint32_t begin = pass.links.starts[smaller(first_row + row, pass.links.rows)];
    const uint32_t end = pass.links.starts[smaller(first_row + row + 1, pass.links.rows)];
    QuadMoments<Real> moments;
    // The links before the first whole run, the runs, and then the links after them.
    uint32_t stop = runs ? smaller(end, (begin + kRunLinks - 1) / kRunLinks * kRunLinks) : end;
    if (end - stop < kRunLinks) stop = end;
    for (;; stop = end) {
      moments.template add_links<kBatch, kHasQuads>(pass, data, channel, begin, stop);
      if (stop == end) break;
#pragma unroll 2
      for (begin = stop; end - begin >= kRunLinks; begin += kRunLinks) {
        moments.add(runs + int64_t{begin / kRunLinks} * kMoments * width + channel, width);
      }
    }
    moments.store(tile + row * moments_pitch(width) + channel, width);
  }
}

}  // namespace sorus::points::gpu
