// Copies within a GPU, and to and from it.
#pragma once

#include <sorus_plugin.h>

namespace sorus::cuda {

void copy(const SorusView* destination, const SorusView* source, void* stream);
void transfer(void* destination, const void* source, size_t bytes, void* stream);

}  // namespace sorus::cuda
