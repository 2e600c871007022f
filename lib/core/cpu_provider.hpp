// The CPU as a device, so that the core treats it like any other.
#pragma once

#include <sorus_plugin.h>

namespace sorus::core {

extern const SorusProvider kCpuProvider;

}  // namespace sorus::core
