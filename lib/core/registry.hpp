// The plugins that are loaded, and their operations and providers. Nothing is ever removed.
#pragma once

#include <sorus_plugin.h>

namespace sorus::core {

void load_plugin(const char* path);
const SorusOperation& find_operation(const char* name);
const SorusOperation* operation_at(int32_t index);
const SorusPluginInfo* plugin_at(int32_t index);

// Takes no lock once the provider is loaded.
const SorusProvider& find_provider(int32_t device_type);

}  // namespace sorus::core
