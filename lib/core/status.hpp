// Fault records: owning one, and putting what a kernel wrote there into words.
#pragma once

#include <sorus_plugin.h>

#include "core/device.hpp"

struct SorusStatus {
  explicit SorusStatus(const sorus::core::ActiveDevice& active);
  SorusStatus(const SorusStatus&) = delete;
  SorusStatus& operator=(const SorusStatus&) = delete;
  ~SorusStatus() { release(fault); }

  DLDevice device;
  SorusFault* fault = nullptr;
  void (*release)(SorusFault*);
};

namespace sorus::core {

// Clears the record and throws its fault, if it holds one.
void raise_fault(SorusFault& record);

}  // namespace sorus::core
