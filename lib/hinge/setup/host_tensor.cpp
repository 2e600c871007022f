#include "hinge/setup/host_tensor.hpp"

#include <cstring>

#ifdef SORUS_HAS_CUDA
#include "sorus/cuda.cuh"
#endif

namespace sorus::hinge::setup {
namespace {

bool is_on_host(const Context& context) { return context.raw().device.device_type == kDLCPU; }
size_t bytes_of(const Tensor& tensor) { return tensor.count() * size_of(tensor.dtype()); }

void store_real(void* data, DLDataType dtype, int64_t at, double value) {
  if (dtype.bits == 64) return store(static_cast<double*>(data) + at, value);
  RealArray<float>{data, dtype}.with_type([&](auto* typed) { store(typed + at, static_cast<float>(value)); });
}

}  // namespace

void write_output(const Context& context, int output, const void* source) {
  const Tensor target = context.output(output);
  if (!target || target.count() == 0) return;
  if (is_on_host(context)) {
    std::memcpy(target.data(), source, bytes_of(target));
    return;
  }
#ifdef SORUS_HAS_CUDA
  const auto stream = cuda::stream_of(context);
  cuda::check(cudaMemcpyAsync(target.data(), source, bytes_of(target), cudaMemcpyDefault, stream),
              "copying a result to the GPU");
  cuda::check(cudaStreamSynchronize(stream), "copying a result to the GPU");
#endif
}

HostTensor::HostTensor(const Context& context, int input, Access access)
    : data_(context.input(input).data()),
      dtype_(context.input(input).dtype()),
      base_(context.input(input).indices().base) {
  const size_t bytes = bytes_of(context.input(input));
  if (bytes == 0 || (access == kView && is_on_host(context))) return;
  copy_.resize(bytes);
  if (is_on_host(context)) {
    std::memcpy(copy_.data(), data_, bytes);
  } else {
    checked(context.raw().services->read, &context.raw(), copy_.data(), data_, bytes);
  }
  data_ = copy_.data();
}

double HostTensor::rounded(double value) const {
  if (dtype_.bits == 64) return value;
  const auto single = static_cast<float>(value);
  if (dtype_.bits == 32) return single;
  return dtype_.code == kDLBfloat ? float(BFloat16(single)) : float(Float16(single));
}

void HostTensor::set_real(int64_t at, double value) { store_real(data_, dtype_, at, value); }

void HostTensor::set_index(int64_t at, int64_t index) {
  if (dtype_.bits == 64) return store(static_cast<int64_t*>(data_) + at, index + base_);
  store(static_cast<int32_t*>(data_) + at, index + base_);
}

}  // namespace sorus::hinge::setup
