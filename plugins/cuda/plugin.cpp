// The provider of CUDA devices. It has no operations.
#include <sorus_plugin.h>

#include "copy.hpp"
#include "device.hpp"
#include "fault_records.hpp"
#include "memory.hpp"
#include "sorus/error.hpp"

namespace sorus::cuda {
namespace {

constexpr SorusProvider kProvider = {
    .size = sizeof(SorusProvider),
    .device_type = kDLCUDA,
    .count = guarded<count_devices>,
    .describe = guarded<describe_device>,
    .enter = guarded<enter_device>,
    .leave = leave_device,
    .allocate = guarded<allocate_scratch>,
    .free = free_scratch,
    .allocate_lasting = guarded<allocate_lasting>,
    .retire = retire,
    .usage = guarded<measure_usage>,
    .trim = guarded<trim>,
    .copy = guarded<copy>,
    .transfer = guarded<transfer>,
    .create_stream = guarded<create_stream>,
    .destroy_stream = guarded<destroy_stream>,
    .order_streams = guarded<order_streams>,
    .wait = guarded<wait_for_stream>,
    .is_capturing = guarded<is_capturing>,
    .acquire_fault = guarded<acquire_fault>,
    .release_fault = release_fault,
    .notes_of = notes_of,
};

constexpr SorusPlugin kPlugin = {
    sizeof(SorusPlugin), SORUS_PLUGIN_ABI_MAJOR, SORUS_PLUGIN_ABI_MINOR, "cuda", nullptr, 0, &kProvider};

}  // namespace
}  // namespace sorus::cuda

const SorusPlugin* sorus_plugin() { return &sorus::cuda::kPlugin; }
