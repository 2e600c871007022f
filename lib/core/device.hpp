// Working on a device through its provider.
#pragma once

#include <sorus_plugin.h>

#include "core/tensor.hpp"

namespace sorus::core {

// Makes a device current for as long as it lives.
class ActiveDevice {
 public:
  explicit ActiveDevice(DLDevice device);
  ActiveDevice(const ActiveDevice&) = delete;
  ActiveDevice& operator=(const ActiveDevice&) = delete;
  ~ActiveDevice() { provider_.leave(id(), previous_); }

  DLDevice device() const { return device_; }
  int32_t id() const { return device_.device_id; }
  const SorusProvider* operator->() const { return &provider_; }

  // Refuses to go on if `stream` is being captured into a graph; `why` says what to do instead.
  void require_not_capturing(void* stream, const char* why) const;

  // A compact tensor with the type and shape of `prototype`, which frees itself through its deleter.
  SorusTensor* create_tensor(const DLTensor& prototype, const char* name, void* stream) const;

 private:
  DLDevice device_;
  const SorusProvider& provider_;
  void* previous_ = nullptr;
};

}  // namespace sorus::core
