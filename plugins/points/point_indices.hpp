// A tensor of shape [clouds, slots, queries] that names points, read with every index checked.
#pragma once

#include "table.hpp"

namespace sorus::points {

inline constexpr uint32_t kBad = kNone - 1;

SORUS_INLINE bool is_point(uint32_t index) { return index < kBad; }

struct PointIndices {
  Table table;
  IndexArray indices;
  uint32_t points;  // in a cloud
  int32_t input;
  FaultSink faults;

  PointIndices(const Context& context, int input_index, uint32_t cloud_points)
      : table(context.input(input_index)),
        indices(context.input(input_index).indices()),
        points(cloud_points),
        input(input_index),
        faults(context.faults()) {}

  SORUS_INLINE uint32_t slots() const { return table.channels; }
  SORUS_INLINE uint32_t queries() const { return table.points; }

  // A point of the cloud, kNone or kBad.
  SORUS_INLINE uint32_t at(int64_t offset) const {
    const uint64_t index = indices[offset];
    return index < points ? static_cast<uint32_t>(index) : index == UINT64_MAX ? kNone : kBad;
  }
  SORUS_INLINE uint32_t at(uint32_t cloud, uint32_t slot, uint32_t query) const {
    return at(table.offset(cloud, slot, query));
  }

  SORUS_INLINE void report(uint32_t cloud, uint32_t slot, uint32_t query) const {
    faults.report(input, {3, {cloud, slot, query}}, indices.stored(table.offset(cloud, slot, query)), points);
  }
};

}  // namespace sorus::points
