// The pinned records that kernels report to.
#pragma once

#include <sorus_plugin.h>

namespace sorus::cuda {

void acquire_fault(SorusFault** fault);
void release_fault(SorusFault* fault);
int64_t* notes_of(SorusFault* fault);

}  // namespace sorus::cuda
