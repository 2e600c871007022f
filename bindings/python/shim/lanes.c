// The streams that calls have run on, each with the status of its deferred calls.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shim.h"

static _Atomic(Lane*) newest;

// A forked child can reach neither the parent's GPUs nor the memory of their statuses.
static void forget_lanes() { newest = nullptr; }

__attribute__((constructor)) static void watch_forks() { pthread_atfork(nullptr, nullptr, forget_lanes); }

SORUS_EXPORT const Lane* sorus_python_lanes() { return newest; }

Lane* find_lane(DLDevice device, void* stream) {
  Lane* lane = newest;
  while (lane && (lane->stream != stream || lane->device.device_type != device.device_type ||
                  lane->device.device_id != device.device_id)) {
    lane = lane->next;
  }
  return lane;
}

Lane* add_lane(DLDevice device, void* stream) {
  Lane* lane = malloc(sizeof *lane);
  if (!lane) return nullptr;
  *lane = (Lane){newest, device, stream, nullptr};
  while (!atomic_compare_exchange_weak(&newest, &lane->next, lane)) continue;
  return lane;
}
