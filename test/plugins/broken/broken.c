/* Plugins that must not load. The build defines one of the macros below for each. */
#include <sorus_plugin.h>

static int do_nothing(const SorusContext* /*context*/, SorusError* /*error*/) { return SORUS_OK; }

static int infer_nothing(const SorusContext* context, SorusShape* /*shapes*/, SorusError* error) {
  return do_nothing(context, error);
}

static const int32_t kDevices[] = {kDLCPU};
static const SorusKernel kKernels[] = {do_nothing};
static const SorusImplementation kImplementation = {sizeof kImplementation, infer_nothing, kKernels, nullptr};

#ifdef no_entry
#define sorus_plugin sorus_misnamed
SORUS_EXPORT const SorusPlugin* sorus_plugin();
#endif

const SorusPlugin* sorus_plugin() {
  static SorusOperation first = {.size = sizeof first,
                                 .name = "broken.first",
                                 .summary = "Is sound, but must not be registered.",
                                 .device_types = kDevices,
                                 .device_count = 1,
                                 .implementation = &kImplementation};
  static SorusOperation second;
  static const SorusOperation* const kOperations[] = {&first, &second};
  static SorusPlugin plugin = {
      sizeof plugin, SORUS_PLUGIN_ABI_MAJOR, SORUS_PLUGIN_ABI_MINOR, "broken", kOperations, 2, nullptr};
  second = first;
  second.name = "broken.second";
#if defined(newer_abi)
  plugin.abi_major = SORUS_PLUGIN_ABI_MAJOR + 1;
#elif defined(newer_minor)
  plugin.abi_minor = SORUS_PLUGIN_ABI_MINOR + 1;
#elif defined(duplicate)
  second.name = "tree.forward";
#elif defined(no_kernel)
  second.implementation = nullptr;
#elif defined(no_start)
  return nullptr;
#endif
  return &plugin;
}
