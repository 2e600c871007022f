// The CPU as a device, so that the core treats it like any other.
#pragma once

#include <sorus_plugin.h>

namespace sorus::core {

extern const SorusProvider kCpuProvider;

// For new host memory. If it is large, faulting in its small pages costs more than most kernels' work on
// them.
void ask_for_huge_pages(void* data, size_t bytes);

}  // namespace sorus::core
