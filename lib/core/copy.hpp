// Copying between any two tensors, within a device or across.
#pragma once

#include <sorus.h>

namespace sorus::core {

void copy_tensor(const SorusTensor& destination, const SorusTensor& source, void* stream);

}  // namespace sorus::core
