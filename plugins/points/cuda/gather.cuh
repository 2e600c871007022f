// Gathering the moments of a tile of rows into shared memory, four channels to a lane.
#pragma once

#include "../flex/pass.hpp"
#include "tile.cuh"

namespace sorus::points::gpu {

using flex::kMoments;

// An address in one multiply-add.
template <class T>
__device__ const T* at_row(const T* first, uint32_t row, int32_t row_bytes) {
  const T* address = nullptr;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(row), "r"(row_bytes), "l"(first));
  __builtin_assume(__isGlobal(address));
  return address;
}

template <class Real>
struct QuadMoments {
  Real of[kQuad][kMoments] = {};

  // A batch of rows is loaded before the first is used.
  template <int kBatch, bool kHasQuads, class Stored>
  __device__ __forceinline__ void add_links(const flex::Pass<Real>& pass, const Stored* data, int channel,
                                            uint32_t begin, uint32_t end) {
    const int channels = static_cast<int>(pass.source.channels) - channel;
    const auto row_bytes = static_cast<int32_t>(pass.source.point_stride * sizeof(Stored));
    const flex::Link<Real>* links = pass.links.all + begin;
    Real spoiled = 0;
#pragma unroll 1
    for (int left = channels > 0 ? end - begin : 0; left > 0; left -= kBatch, links += kBatch) {
      flex::Link<Real> batch[kBatch];
      Quad<Stored> quads[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        batch[i] = {{}, kNone};
        if (i < left) batch[i] = links[i];
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const Stored* const row = at_row(data + channel, batch[i].source, row_bytes);
        quads[i] = {};
        if (batch[i].source != kNone) {
          quads[i] = load_quad<kHasQuads>(row, channels);
        } else {
          spoiled += batch[i].offset[0];
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch * kQuad; ++i) {
        flex::add_moments(batch[i / kQuad], Real(quads[i / kQuad].of[i % kQuad]), of[i % kQuad]);
      }
    }
#pragma unroll
    for (int c = 0; c < kQuad; ++c) of[c][0] += spoiled;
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

// Brings a tile's links near, and asks for all their rows: more are then under way than registers could hold.
template <class Real>
__device__ void prefetch_sources(const flex::Pass<Real>& pass, uint32_t first_row, int rows) {
  constexpr uint32_t kMostLinksOfRow = 16;
  constexpr int kLineBytes = 128;
  const flex::Links<Real>& links = pass.links;
  const uint32_t begin = links.starts[first_row];
  const uint32_t end =
      smaller(links.starts[smaller(first_row + rows, links.rows)], begin + rows * kMostLinksOfRow);
  const auto element_bytes = static_cast<int32_t>(size_of(pass.source.dtype));
  const auto row_bytes = static_cast<int32_t>(pass.source.point_stride * element_bytes);
#pragma unroll 1
  for (uint32_t i = begin + threadIdx.x; i < end; i += blockDim.x) {
    const uint32_t source = links.all[i].source;
    if (source == kNone) continue;
    const char* const row = at_row(static_cast<const char*>(pass.source.data), source, row_bytes);
#pragma unroll 1
    for (int at = 0; at < pass.source.channels * element_bytes; at += kLineBytes) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(row + at));
    }
  }
}

// Rows past the last are zero. `runs` is null if SumRuns did not run.
template <int kBatch, bool kHasQuads, class Real, class Stored>
__device__ __forceinline__ void gather_tile(const flex::Pass<Real>& pass, const Stored* data,
                                            const Real* runs, uint32_t first_row, int rows, int width,
                                            Real* tile) {
  const int quads = width / kQuad;
  const float rows_in_quad = __frcp_ru(quads);
#pragma unroll 1
  for (int item = threadIdx.x; item < rows * quads; item += blockDim.x) {
    const auto row = static_cast<int>(item * rows_in_quad);  // exact, at these sizes
    const int channel = (item - row * quads) * kQuad;
    uint32_t begin = pass.links.starts[smaller(first_row + row, pass.links.rows)];
    const uint32_t end = pass.links.starts[smaller(first_row + row + 1, pass.links.rows)];
    QuadMoments<Real> moments;
    // The links before the first whole run, the runs, and then the links after them.
    uint32_t stop = (begin + kRunLinks - 1) / kRunLinks * kRunLinks;
    if (!runs || end < stop + kRunLinks) stop = end;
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
