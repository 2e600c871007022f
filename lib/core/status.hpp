// Fault records: owning one, and putting what a kernel wrote there into words.
#pragma once

#include <sorus_plugin.h>

#include "core/device.hpp"

struct SorusStatus {
  explicit SorusStatus(const sorus::core::ActiveDevice& active);
  SorusStatus(const SorusStatus&) = delete;
  SorusStatus& operator=(const SorusStatus&) = delete;
  ~SorusStatus();

  // Clears the record and throws its fault, if it holds one.
  void poll() const;

  DLDevice device;
  SorusFault* fault = nullptr;
  void (*release)(SorusFault*);

 private:
  // A forked child does not inherit the memory that a GPU can write.
  bool is_reachable() const;

  uint32_t forks_at_birth_;
};

namespace sorus::core {

// Clears the record and throws its fault, if it holds one.
void raise_fault(SorusFault& record);

}  // namespace sorus::core
