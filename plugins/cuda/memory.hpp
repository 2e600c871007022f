// Device memory, from one stream-ordered pool for each GPU.
#pragma once

#include <sorus_plugin.h>

namespace sorus::cuda {

void allocate_scratch(int32_t id, size_t bytes, void* stream, void** data);
void free_scratch(int32_t id, void* data, void* stream);
void allocate_lasting(int32_t id, size_t bytes, void* stream, void** data);
void retire(int32_t id, void* data, size_t bytes);
void measure_usage(int32_t id, int64_t* used, int64_t* reserved);
void trim(int32_t id);

}  // namespace sorus::cuda
