#include "core/device.hpp"

#include <algorithm>
#include <memory>

#include "core/registry.hpp"

namespace sorus::core {
namespace {

struct OwnedTensor {
  SorusTensor tensor;
  // Kept apart from `tensor`, whose holder may edit it.
  const SorusProvider* provider;
  int32_t device_id;
  void* data;
  size_t bytes;
  int64_t shape[SORUS_MAX_AXES];
  int64_t strides[SORUS_MAX_AXES];
};

void delete_tensor(SorusTensor* tensor) {
  const std::unique_ptr<OwnedTensor> owned(static_cast<OwnedTensor*>(tensor->manager_ctx));
  if (owned->data) owned->provider->retire(owned->device_id, owned->data, owned->bytes);
}

}  // namespace

ActiveDevice::ActiveDevice(DLDevice device)
    : device_(executing_device(device)), provider_(find_provider(device_.device_type)) {
  checked(provider_.enter, id(), &previous_);
}

void ActiveDevice::require_not_capturing(void* stream, const char* why) const {
  int32_t capturing = 0;
  checked(provider_.is_capturing, stream, &capturing);
  if (capturing) fail(SORUS_ERROR_VALUE, "cannot wait for a stream during graph capture: ", why);
}

SorusTensor* ActiveDevice::create_tensor(const DLTensor& prototype, const char* name, void* stream) const {
  const size_t bytes = check_prototype(prototype, name) * size_of(prototype.dtype);
  auto owned = std::make_unique_for_overwrite<OwnedTensor>();
  owned->provider = &provider_;
  owned->device_id = id();
  owned->data = nullptr;
  owned->bytes = bytes;
  if (bytes > 0) checked(provider_.allocate_lasting, id(), bytes, stream, &owned->data);
  std::copy_n(prototype.shape, prototype.ndim, owned->shape);
  set_compact_strides({owned->shape, static_cast<size_t>(prototype.ndim)}, owned->strides);
  owned->tensor = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                   owned.get(),
                   delete_tensor,
                   0,
                   {owned->data, device_, prototype.ndim, prototype.dtype, owned->shape, owned->strides, 0}};
  return &owned.release()->tensor;
}

}  // namespace sorus::core
