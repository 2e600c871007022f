// All that can be checked of a call without touching a device: its inputs, options and given outputs.
#pragma once

#include <sorus_plugin.h>

#include "core/tensor.hpp"

namespace sorus::core {

// Lives on the stack. Only the entries that the operation declares are initialised.
struct CheckedCall {
  // Checks the inputs and options, and infers the shapes of the outputs.
  CheckedCall(const SorusOperation& called, const SorusCall& request);
  CheckedCall(const CheckedCall&) = delete;
  CheckedCall& operator=(const CheckedCall&) = delete;

  SorusTensor* given_output(int index) const {
    return call.outputs && index < call.output_count ? call.outputs[index] : nullptr;
  }
  bool computes(int output) const { return shapes[output].ndim >= 0; }

  // Checks each given output, alone and against every other argument. The others become absent.
  void accept_given_outputs();
  // Checks a tensor against the inferred shape of an output, and makes it that output's view.
  void accept_output(int index, const SorusTensor& tensor);

  const SorusOperation& operation;
  const SorusCall& call;
  SorusContext context;
  SorusValue options[SORUS_MAX_ARGUMENTS];
  SorusView inputs[SORUS_MAX_ARGUMENTS];
  SorusView outputs[SORUS_MAX_ARGUMENTS];
  SorusShape shapes[SORUS_MAX_ARGUMENTS];
  Geometry input_geometry[SORUS_MAX_ARGUMENTS];
  Geometry output_geometry[SORUS_MAX_ARGUMENTS];

 private:
  void accept_inputs();
  void accept_options();
  uint32_t needed_outputs() const;
  void infer_shapes();
  void require_device(const SorusTensor& tensor, const char* name) const;
  void require_apart(int output) const;
};

}  // namespace sorus::core
