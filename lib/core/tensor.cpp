#include "core/tensor.hpp"

namespace sorus::core {
namespace {

// No address space is this large, and sums of a few such offsets cannot overflow.
constexpr int64_t kMaxSpanBytes = int64_t{1} << 60;

bool is_known(DLDataType dtype) {
  if (dtype.lanes != 1 || (dtype.bits & (dtype.bits - 1)) != 0) return false;
  switch (dtype.code) {
    case kDLInt:
    case kDLUInt:
      return dtype.bits >= 8 && dtype.bits <= 64;
    case kDLFloat:
      return dtype.bits >= 16 && dtype.bits <= 64;
    case kDLBfloat:
      return dtype.bits == 16;
    case kDLComplex:
      return dtype.bits >= 32;
    case kDLBool:
      return dtype.bits == 8;
    default:
      return false;
  }
}

// Fills in the geometry of a tensor that has elements.
void measure(const DLTensor& tensor, uintptr_t address, const char* name, Geometry& geometry) {
  const int64_t element = size_of(tensor.dtype);
  int64_t below = 0;
  int64_t above = element;
  int64_t compact_stride = 1;
  geometry.compact = true;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const int64_t extent = tensor.shape[axis];
    const int64_t stride = tensor.strides && extent > 1 ? tensor.strides[axis] : compact_stride;
    geometry.strides[axis] = stride;
    geometry.compact &= stride == compact_stride;
    compact_stride *= extent;
    int64_t reach = 0;
    if (__builtin_mul_overflow(stride, (extent - 1) * element, &reach) || reach > kMaxSpanBytes - above ||
        reach < -kMaxSpanBytes - below) {
      fail(SORUS_ERROR_VALUE, name, ": expected strides that stay inside memory, found a stride of ", stride,
           " on an axis of length ", extent);
    }
    (reach < 0 ? below : above) += reach;
  }
  geometry.begin = address + below;
  geometry.end = address + above;
  if (geometry.begin > address || geometry.end < address) {
    fail(SORUS_ERROR_VALUE, name, ": expected strides that stay inside memory, found ones that wrap around");
  }
}

}  // namespace

int64_t check_prototype(const DLTensor& tensor, const char* name) {
  if (!is_known(tensor.dtype)) {
    fail(SORUS_ERROR_TYPE, name, ": expected a real, integer, bool or complex type, found ", tensor.dtype);
  }
  if (tensor.ndim < 0 || tensor.ndim > SORUS_MAX_AXES) {
    fail(SORUS_ERROR_VALUE, name, ": expected at most ", SORUS_MAX_AXES, " axes, found ", tensor.ndim);
  }
  if (tensor.ndim > 0 && !tensor.shape) fail(SORUS_ERROR_VALUE, name, ": expected a shape, found NULL");
  // Empty axes are left out of the bound, so that a product of any of the axes is safe.
  int64_t bytes = size_of(tensor.dtype);
  int64_t count = 1;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    const int64_t extent = tensor.shape[axis];
    if (extent < 0) fail(SORUS_ERROR_VALUE, name, ": expected axis lengths of 0 or more, found ", extent);
    if (__builtin_mul_overflow(bytes, larger<int64_t>(extent, 1), &bytes) || bytes > kMaxSpanBytes) {
      fail(SORUS_ERROR_VALUE, name, ": expected at most 2^60 bytes, found a shape that is too large");
    }
    count *= extent;
  }
  return count;
}

SorusView check_tensor(const SorusTensor& tensor, const char* name, Geometry& geometry) {
  if (tensor.version.major != DLPACK_MAJOR_VERSION) {
    fail(SORUS_ERROR_VALUE, name, ": expected DLPack major version ", DLPACK_MAJOR_VERSION, ", found ",
         tensor.version.major);
  }
  const DLTensor& given = tensor.dl_tensor;
  SorusView view = {nullptr,     given.shape, geometry.strides, check_prototype(given, name),
                    given.dtype, given.ndim};
  if (view.count == 0) {
    set_compact_strides(shape_of(view), geometry.strides);
    geometry.begin = geometry.end = 0;
    geometry.compact = true;
    return view;
  }
  if (!given.data) fail(SORUS_ERROR_VALUE, name, ": expected data for ", view.count, " elements, found NULL");
  if (given.byte_offset > kMaxSpanBytes) {
    fail(SORUS_ERROR_VALUE, name, ": expected a byte offset that stays inside memory, found ",
         given.byte_offset);
  }
  const uintptr_t address = reinterpret_cast<uintptr_t>(given.data) + given.byte_offset;
  const uintptr_t alignment = size_of(given.dtype) / (given.dtype.code == kDLComplex ? 2 : 1);
  if (const uintptr_t excess = address & (alignment - 1)) {
    fail(SORUS_ERROR_VALUE, name, ": expected data aligned to ", alignment, " bytes, found it off by ",
         excess);
  }
  measure(given, address, name, geometry);
  view.data = static_cast<char*>(given.data) + given.byte_offset;
  return view;
}

DLDevice executing_device(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return {kDLCPU, 0};
  if (device.device_type == kDLCUDAManaged) return {kDLCUDA, device.device_id};
  return device;
}

void set_compact_strides(Extents shape, int64_t* strides) {
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= larger<int64_t>(shape[axis], 1);
  }
}

}  // namespace sorus::core
