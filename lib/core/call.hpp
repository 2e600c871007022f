// Running an operation.
#pragma once

#include <sorus.h>

namespace sorus::core {

void infer(const SorusOperation& operation, const SorusCall& call, SorusShape* shapes);
void run(const SorusOperation& operation, const SorusCall& call);

}  // namespace sorus::core
