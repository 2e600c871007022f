#include "support/array.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "support/outcome.hpp"

namespace sorus::test {
namespace {

constexpr int64_t kGuardBytes = 512;

Shape strides_for(const Shape& shape, Layout layout) {
  std::vector<size_t> fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if ((layout & kTransposed) != 0) std::reverse(fastest_first.begin(), fastest_first.end());
  std::stable_partition(fastest_first.begin(), fastest_first.end(),
                        [&](size_t axis) { return (layout & kChannelsLast) != 0 && axis == 1; });

  Shape strides(shape.size());
  int64_t step = (layout & kGaps) != 0 ? 2 : 1;
  for (const size_t axis : fastest_first) {
    if ((layout & kSameRows) != 0 && axis == 0) continue;
    if ((layout & kSameColumns) != 0 && axis + 1 == shape.size()) continue;
    strides[axis] = (layout & kBackwards) != 0 ? -step : step;
    step = step * std::max<int64_t>(shape[axis], 1) + ((layout & kPadded) != 0 ? 1 : 0);
  }
  return strides;
}

View host_view(const Bytes& bytes) {
  return {const_cast<unsigned char*>(bytes.data()), kUint8, {std::ssize(bytes)}, {}, kCpu};
}

}  // namespace

OwnedTensor create_tensor(DLDataType type, Shape shape, DLDevice where, void* stream) {
  const View prototype(nullptr, type, std::move(shape), {}, where);
  SorusTensor* tensor = nullptr;
  must(sorus_tensor_create, &prototype.tensor().dl_tensor, stream, &tensor);
  return OwnedTensor(tensor);
}

Shape shape_of(const SorusTensor* tensor) {
  return {tensor->dl_tensor.shape, tensor->dl_tensor.shape + tensor->dl_tensor.ndim};
}

Values values_of(const SorusTensor* tensor, void* stream) {
  const DLDataType type = tensor->dl_tensor.dtype;
  Bytes bytes(count_of(shape_of(tensor)) * size_of(type));
  const View host(bytes.data(), type, shape_of(tensor), {}, kCpu);
  must(sorus_copy, &host.tensor(), tensor, stream);
  return decode(type, bytes);
}

View::View(void* data, DLDataType type, Shape shape, Shape strides, DLDevice where)
    : parts_(new Parts{std::move(shape), std::move(strides), {}}) {  // NOLINT(*-enum-default-*): set below
  parts_->tensor.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  parts_->tensor.dl_tensor = {data,
                              where,
                              static_cast<int32_t>(parts_->shape.size()),
                              type,
                              parts_->shape.empty() ? nullptr : parts_->shape.data(),
                              parts_->strides.empty() ? nullptr : parts_->strides.data(),
                              0};
}

Array::Array(DLDataType type, const Shape& shape, Layout layout, DLDevice where, unsigned char filler)
    : View(nullptr, type, shape, strides_for(shape, layout), where), layout_(layout) {
  DLTensor& self = tensor().dl_tensor;
  const int64_t element = size_of(type);
  int64_t span = 0;
  for (int axis = 0; axis < self.ndim; ++axis) {
    span += std::max<int64_t>(shape[axis] - 1, 0) * std::abs(self.strides[axis]) * element;
  }
  const int64_t shift = (layout & kOffByOne) != 0 ? element : 0;
  origin_ = kGuardBytes + shift + ((layout & kBackwards) != 0 ? span : 0);
  image_.assign(kGuardBytes + shift + span + element + kGuardBytes, filler);
  storage_ = create_tensor(kUint8, {std::ssize(image_)}, where);
  self.data = static_cast<char*>(storage_->dl_tensor.data) + origin_ - shift;
  self.byte_offset = shift;
}

Array Array::of(DLDataType type, const Shape& shape, const Values& values, Layout layout, DLDevice where) {
  Array array(type, shape, layout, where, 0xff);
  array.assign(values);
  return array;
}

Array Array::poisoned(DLDataType type, const Shape& shape, Layout layout, DLDevice where) {
  Array array(type, shape, layout, where, 0x7b);
  array.upload();
  return array;
}

// Visits (byte in row-major order, byte in storage, length) for each stretch that is contiguous in both.
template <class Visitor>
void Array::for_each_run(Visitor visit) const {
  const DLTensor& self = tensor().dl_tensor;
  const int64_t element = size_of(self.dtype);
  const int64_t total = count_of(shape_of(*this)) * element;
  const int64_t run = (layout_ & ~kOffByOne) == kCompact ? total : element;
  Shape index(self.ndim);
  int64_t stored = origin_;
  for (int64_t packed = 0; packed < total; packed += run) {
    visit(packed, stored, run);
    for (int axis = self.ndim - 1; axis >= 0; --axis) {
      stored += self.strides[axis] * element;
      if (++index[axis] < self.shape[axis]) break;
      stored -= std::exchange(index[axis], 0) * self.strides[axis] * element;
    }
  }
}

void Array::assign(const Values& values) { assign_bytes(encode((*this)->dtype, values)); }

void Array::assign_bytes(const Bytes& elements) {
  if (std::ssize(elements) != count_of(shape_of(*this)) * size_of((*this)->dtype)) {
    throw std::invalid_argument("the values do not fill the array's shape");
  }
  for_each_run([&](int64_t packed, int64_t stored, int64_t length) {
    std::memcpy(&image_[stored], &elements[packed], length);
  });
  upload();
}

Values Array::values() const { return decode((*this)->dtype, bytes()); }

Bytes Array::bytes() const {
  Bytes now = download();
  Bytes elements(count_of(shape_of(*this)) * size_of((*this)->dtype));
  for_each_run([&](int64_t packed, int64_t stored, int64_t length) {
    std::memcpy(&elements[packed], &now[stored], length);
  });
  // With the elements put back, only guard bytes can differ.
  for_each_run([&](int64_t /*packed*/, int64_t stored, int64_t length) {
    std::memcpy(&now[stored], &image_[stored], length);
  });
  if (now != image_) {
    const int64_t first = std::mismatch(now.begin(), now.end(), image_.begin()).first - now.begin();
    throw std::runtime_error("a guard was overwritten, " + std::to_string(first - origin_) +
                             " bytes from the first element");
  }
  return elements;
}

void Array::upload() { must(sorus_copy, storage_.get(), &host_view(image_).tensor(), nullptr); }

Bytes Array::download() const {
  Bytes now(image_.size());
  must(sorus_copy, &host_view(now).tensor(), storage_.get(), nullptr);
  return now;
}

}  // namespace sorus::test
