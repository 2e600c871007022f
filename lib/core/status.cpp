#include "core/status.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>

namespace {

constinit uint32_t forks = 0;  // changed only while a process has one thread

[[gnu::constructor]] void count_forks() {
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

}  // namespace

SorusStatus::SorusStatus(const sorus::core::ActiveDevice& active)
    : device(active.device()), release(active->release_fault), forks_at_birth_(forks) {
  sorus::checked(active->acquire_fault, &fault);
}

SorusStatus::~SorusStatus() {
  if (is_reachable()) release(fault);
}

bool SorusStatus::is_reachable() const { return device.device_type == kDLCPU || forks_at_birth_ == forks; }

void SorusStatus::poll() const {
  if (!is_reachable()) sorus::fail(SORUS_ERROR_DEVICE, "status: a GPU's cannot be used after a fork");
  sorus::core::raise_fault(*fault);
}

namespace sorus::core {
namespace {

Error describe(const SorusFault& fault) {
  if (fault.input < 0 || fault.input >= fault.operation->input_count) {
    return {SORUS_ERROR_INTERNAL,
            join(fault.operation->name, ": the kernel blamed an input that does not exist")};
  }
  const SorusImplementation& code = *fault.operation->implementation;
  if (SorusError worded; code.size > offsetof(SorusImplementation, describe) && code.describe &&
                         code.describe(&fault, &worded)) {
    Error error(worded.code, join(fault.operation->name, ": ", worded.message));
    error.record.position_axes = std::clamp(worded.position_axes, 0, SORUS_POSITION_AXES);
    std::ranges::copy(worded.position, error.record.position);
    return error;
  }
  const int64_t base = fault.call_flags & SORUS_ONE_BASED ? 1 : 0;
  const int32_t axes = std::clamp(fault.position_axes, 0, SORUS_POSITION_AXES);
  int64_t position[SORUS_POSITION_AXES] = {};
  std::transform(fault.position, fault.position + axes, position, [&](int64_t at) { return at + base; });
  if (fault.call_flags & SORUS_REVERSED_AXES) std::reverse(position, position + axes);

  const std::string expected = fault.expected ? fault.expected
                               : fault.limit > 0
                                   ? join("an index from ", base, " to ", fault.limit - 1 + base)
                                   : "no index into an empty axis";
  Error error(SORUS_ERROR_INDEX, join(fault.operation->name, ": ", fault.operation->inputs[fault.input].name,
                                      list_text({position, static_cast<size_t>(axes)}, 0), ": expected ",
                                      expected, ", found ", fault.found));
  error.record.position_axes = axes;
  std::ranges::copy(position, error.record.position);
  return error;
}

}  // namespace

void raise_fault(SorusFault& record) {
  const std::atomic_ref<uint32_t> state(record.state);
  uint32_t written = SORUS_FAULT_WRITTEN;
  // Claimed while it is read, so that of several pollers only one gets it.
  if (state != written || !state.compare_exchange_strong(written, SORUS_FAULT_CLAIMED)) return;
  const SorusFault fault = record;
  state = SORUS_FAULT_CLEAR;
  throw describe(fault);
}

}  // namespace sorus::core
