// Writing sparse gradients, on either device: group each one's walks by cell, count the groups, and sum them.
#pragma once

#include <optional>

#include "hinge/cell_sums.hpp"
#include "hinge/sparse.hpp"

namespace sorus::hinge {

struct CountCells {
  primitives::Tally tallies[std::size(kWalkedGradients)];
  int64_t* for_caller;
  int64_t* for_host;

  SORUS_INLINE void operator()(int64_t which) const {
    const int64_t count = tallies[which].total();
    if (for_caller) for_caller[which] = count;
    if (for_host) for_host[which] = count;
  }
};

// Turns the key of each run into coordinates.
struct WriteIndices {
  primitives::Runs runs;
  int bits;
  int axes;
  int64_t extents[SORUS_MAX_AXES];
  int64_t* indices;  // of the first axis
  int64_t pitch;
  int base;

  SORUS_INLINE void operator()(int64_t item) const {
    if (!runs.is_head(item)) return;
    int64_t* entry = indices + runs.heads_before(item);
    const uint64_t key = runs.keys[item];
    auto rest = static_cast<int64_t>(key & ((uint64_t{1} << bits) - 1));
    for (int axis = axes - 1; axis > 1; rest /= extents[axis--])
      entry[axis * pitch] = rest % extents[axis] + base;
    entry[pitch] = rest + base;
    entry[0] = static_cast<int64_t>(key >> bits) + base;
  }
};

inline WriteIndices index_writer(const Context& context, Gradient which, const primitives::Runs& runs,
                                 int bits) {
  const Tensor indices = context.output(kFirstIndices + int{which});
  WriteIndices writer = {runs,
                         bits,
                         static_cast<int>(indices.shape()[0]),
                         {},
                         indices.data<int64_t>(),
                         indices.shape()[1],
                         indices.indices().base};
  std::ranges::copy(context.input(kX).shape(), writer.extents);
  if (context.raw().flags & SORUS_REVERSED_AXES) {
    writer.indices += (writer.axes - 1) * writer.pitch;
    writer.pitch = -writer.pitch;
  }
  return writer;
}

template <class Device, class Real>
void write_sparse_gradients(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream,
                            const Records<Real>& records) {
  std::optional<GroupedCells<Device, Real>> grouped[std::size(kWalkedGradients)];
  int64_t host_counts[std::size(kWalkedGradients)];
  CountCells counter = {{}, context.output(kCounts).template data<int64_t>(), nullptr};
  for (const Gradient which : kWalkedGradients) {
    if (!is_sparse(context, which) || sizes.walks() == 0) continue;
    counter.tallies[which] = grouped[which].emplace(context, Cells(which, sizes, records)).runs().tally;
  }
  const bool allocates = context.raw().unsized != 0;
  if (allocates) counter.for_host = std::is_same_v<Device, primitives::Cpu> ? host_counts : context.notes();
  if (counter.for_caller || allocates) for_each(Device{}, context, std::size(kWalkedGradients), counter);
  if (allocates) context.settle();

  for (const Gradient which : kWalkedGradients) {
    for (const int output : {int{which}, kFirstIndices + int{which}}) {
      if (context.is_unsized(output)) context.allocate_output(output, counter.for_host[which]);
    }
    const auto& cells = grouped[which];
    if (!cells) continue;
    sum_cells(context, *cells, upstream, context.output(which).template reals<Real>(), false);
    for_each(Device{}, context, sizes.walks(),
             index_writer(context, which, cells->runs(), cells->cells().bits));
  }
}

}  // namespace sorus::hinge
