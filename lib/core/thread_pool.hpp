// The one pool of threads that CPU kernels share.
#pragma once

#include <sorus_plugin.h>

namespace sorus::core {

int32_t usable_cores();
int32_t thread_count();
void set_thread_count(int32_t count);

// Uses at most `threads`, the caller's included, and only the caller's if the pool is busy.
void parallel_for(int32_t threads, int64_t count, int64_t grain, SorusTask task, void* closure) noexcept;

}  // namespace sorus::core
