// The CPU's loops, for the code that both devices share.
#pragma once

#include "../table.hpp"
#include "sorus/vectorize.hpp"

namespace sorus::points::cpu {

// Calls visit(row - first_row, channel, offset) on some rows of a table, in the order of its memory.
template <class Visit>
SORUS_INLINE void visit_rows(const Table& given, uint32_t first_row, uint32_t count, const Visit& visit) {
  const Table table = given;  // so that no store can seem to change it
  for (int64_t done = 0; done < count;) {
    const auto row = static_cast<uint32_t>(first_row + done);
    const int64_t run = smaller<int64_t>(count - done, table.points - row % table.points);
    const int64_t first = table.row_offset(row);
    const auto at = [&](int64_t i, int64_t channel) {
      visit(done + i, channel, first + i * table.point_stride + channel * table.channel_stride);
    };
    if (table.has_closer_channels()) {
      for (int64_t i = 0; i < run; ++i) {
        for (int64_t channel = 0; channel < table.channels; ++channel) at(i, channel);
      }
    } else {
      // Several channels at once, whose misses overlap, and which are adjacent in the other layout.
      int64_t channel = 0;
      for (; channel + kQuad <= table.channels; channel += kQuad) {
        for (int64_t i = 0; i < run; ++i) {
          for (int next = 0; next < kQuad; ++next) at(i, channel + next);
        }
      }
      for (; channel < table.channels; ++channel) {
        for (int64_t i = 0; i < run; ++i) at(i, channel);
      }
    }
    done += run;
  }
}

// The same amount of scratch for each thread, in separate cache lines.
template <class T>
class ThreadScratch {
 public:
  ThreadScratch(const Context& context, int64_t count, bool is_parallel)
      : size_(round_up(count, kLineBytes)),
        scratch_(context, size_ * (is_parallel ? context.threads() : 1) + kLineBytes) {}

  T* of(int worker) const {
    const auto address = static_cast<int64_t>(reinterpret_cast<uintptr_t>(scratch_.data()));
    return reinterpret_cast<T*>(round_up(address, kLineBytes)) + worker * size_;
  }

 private:
  static constexpr int64_t kLineBytes = 64;

  int64_t size_;
  Scratch<T> scratch_;
};

struct Loops {
  // Runs job(i) for each i below job.count. The jobs must not depend on each other.
  template <class... Jobs>
  static void for_each(const Context& context, const Jobs&... jobs) {
    constexpr int64_t kCostOfItem = 16;
    (sorus::for_each(Cpu{}, context, jobs.count, jobs, kCostOfItem), ...);
  }

  static void sort(const Context& context, const primitives::RowSort& problem) {
    primitives::cpu::sort(context, problem);
  }

  static void pack_rows(const Context& context, const Table& from, const Table& to) {
    constexpr int64_t kTileRows = 64;
    constexpr int64_t kGrainElements = 1 << 15;
    const int64_t pitch = to.point_stride;
    dispatch_bits(from.dtype.bits, [&]<class Bits>(Bits) {
      const auto* const source = static_cast<const Bits*>(from.data);
      context.parallel_for(from.rows(), divide_up(kGrainElements, pitch),
                           [&](int64_t begin, int64_t end, int) {
                             for (int64_t first = begin; first < end; first += kTileRows) {
                               const int64_t count = smaller(kTileRows, end - first);
                               Bits* const tile = static_cast<Bits*>(to.data) + first * pitch;
                               if (pitch > from.channels) std::fill_n(tile, count * pitch, Bits{});
                               visit_rows(from, first, count, [=](int64_t row, int64_t channel, int64_t at) {
                                 tile[row * pitch + channel] = source[at];
                               });
                             }
                           });
    });
  }
};

}  // namespace sorus::points::cpu
