// A compact tensor of either device, within the host's reach.
#pragma once

#include <cstddef>
#include <vector>

#include "sorus/context.hpp"

namespace sorus::hinge::setup {

// Copies host memory to a compact output, if that is needed.
void write_output(const Context& context, int output, const void* source);

class HostTensor {
 public:
  // Only a copy may be changed. A GPU's tensor is always copied.
  enum Access { kView, kCopy };

  HostTensor(const Context& context, int input, Access access);
  HostTensor(const HostTensor&) = delete;
  HostTensor& operator=(const HostTensor&) = delete;

  const void* data() const { return data_; }

  double real(int64_t at) const {
    return dtype_.bits == 64 ? static_cast<const double*>(data_)[at] : RealArray<float>{data_, dtype_}[at];
  }
  // The nearest value that an element can hold.
  double rounded(double value) const;
  void set_real(int64_t at, double value);

  IndexArray indices() const { return {data_, dtype_.bits == 64, base_}; }
  // `index` counts from 0.
  void set_index(int64_t at, int64_t index);

 private:
  std::vector<std::byte> copy_;
  void* data_;
  DLDataType dtype_;
  int32_t base_;
};

}  // namespace sorus::hinge::setup
