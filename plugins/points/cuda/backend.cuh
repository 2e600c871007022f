// The GPU's loops, for the code that both devices share.
#pragma once

#include "tile.cuh"

namespace sorus::points::gpu {

template <class First, class Second>
struct Both {
  int64_t count;
  First first;
  Second second;

  __device__ void operator()(int64_t at) const { at < first.count ? first(at) : second(at - first.count); }
};

// Copies a table, and zeros to the channels that it lacks.
void copy_table(const Context& context, const Table& from, const Table& to);

struct Loops {
  // Runs job(i) for each i below job.count.
  template <class Job>
  static void for_each(const Context& context, const Job& job) {
    sorus::for_each(Gpu{}, context, job.count, job);
  }

  // In one launch, so neither may depend on the other.
  template <class First, class Second>
  static void for_each(const Context& context, const First& first, const Second& second) {
    for_each(context, Both<First, Second>{first.count + second.count, first, second});
  }

  static void sort(const Context& context, const primitives::RowSort& problem) {
    primitives::gpu::sort(context, problem);
  }

  static void pack_rows(const Context& context, const Table& from, Table to) {
    to.channels = static_cast<uint32_t>(to.point_stride);
    copy_table(context, from, to);
  }
};

}  // namespace sorus::points::gpu
