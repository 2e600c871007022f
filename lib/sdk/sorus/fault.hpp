// How a kernel, on either device, reports a bad index and carries on.
#pragma once

#include <sorus_plugin.h>

#include "sorus/portable.hpp"

namespace sorus {

struct Position {
  int32_t axes;
  int64_t at[SORUS_POSITION_AXES];
};

class FaultSink {
 public:
  explicit FaultSink(const SorusContext& context)
      : record_(context.fault), operation_(context.operation), call_flags_(context.flags) {}

  // The element of `input` at `position` holds `found`, which is not one of the `limit` valid indices or,
  // given `expected` (a static host string), is not that. Only the first report is kept. A report from a
  // GPU crosses the bus, so a thread should make at most one.
  SORUS_INLINE void report(int32_t input, const Position& position, int64_t found, int64_t limit,
                           const char* expected = nullptr) const {
    if (!claim()) return;
    record_->call_flags = call_flags_;
    record_->operation = operation_;
    record_->expected = expected;
    record_->input = input;
    record_->position_axes = position.axes;
    for (int axis = 0; axis < SORUS_POSITION_AXES; ++axis) record_->position[axis] = position.at[axis];
    record_->found = found;
    record_->limit = limit;
    publish();
  }

 private:
  SORUS_INLINE bool claim() const {
    uint32_t clear = SORUS_FAULT_CLEAR;
#ifdef __CUDA_ARCH__
    if (*static_cast<volatile uint32_t*>(&record_->state) != clear) return false;
    return atomicCAS(&record_->state, clear, uint32_t{SORUS_FAULT_CLAIMED}) == clear;
#else
    return __atomic_compare_exchange_n(&record_->state, &clear, SORUS_FAULT_CLAIMED, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
#endif
  }

  SORUS_INLINE void publish() const {
#ifdef __CUDA_ARCH__
    __threadfence_system();
    atomicExch(&record_->state, uint32_t{SORUS_FAULT_WRITTEN});
#else
    __atomic_store_n(&record_->state, SORUS_FAULT_WRITTEN, __ATOMIC_RELEASE);
#endif
  }

  SorusFault* record_;
  const SorusOperation* operation_;
  uint32_t call_flags_;
};

}  // namespace sorus
