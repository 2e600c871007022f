#include "core/copy.hpp"

#include "core/device.hpp"
#include "core/overlap.hpp"

namespace sorus::core {
namespace {

// One end of a transfer: the tensor itself if it is compact, and otherwise compact scratch on its device.
class End {
 public:
  End(DLDevice device, const Operand& tensor, void* stream)
      : device_(device), tensor_(tensor), compact_(tensor.view), stream_(stream) {
    if (tensor.geometry.compact) return;
    set_compact_strides(shape_of(compact_), strides_);
    compact_.strides = strides_;
    const ActiveDevice active(device_);
    checked(active->allocate, active.id(), bytes_of(compact_), stream_, &compact_.data);
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;

  ~End() {
    if (tensor_.geometry.compact) return;
    guard(nullptr, [&] {
      const ActiveDevice active(device_);
      active->free(active.id(), compact_.data, stream_);
    });
  }

  void* data() const { return compact_.data; }
  void pack() const { copy(compact_, tensor_.view); }
  void unpack() const { copy(tensor_.view, compact_); }

 private:
  void copy(const SorusView& to, const SorusView& from) const {
    if (tensor_.geometry.compact) return;
    const ActiveDevice active(device_);
    checked(active->copy, &to, &from, stream_);
    checked(active->wait, stream_);
  }

  DLDevice device_;
  Operand tensor_;
  SorusView compact_;
  void* stream_;
  int64_t strides_[SORUS_MAX_AXES];
};

void copy_across(DLDevice to_device, const Operand& to, DLDevice from_device, const Operand& from,
                 void* stream) {
  const bool from_host = from_device.device_type == kDLCPU;
  const ActiveDevice mover(from_host ? to_device : from_device);
  mover.require_not_capturing(stream, "copy between devices before or after it");
  if (!from_host && to_device.device_type != kDLCPU) {
    // The stream is the source's, and orders nothing that the destination's device has queued.
    const ActiveDevice receiver(to_device);
    checked(receiver->wait, SORUS_ALL_STREAMS);
  }
  const End source(from_device, from, stream);
  const End destination(to_device, to, from_host ? stream : nullptr);
  source.pack();
  checked(mover->transfer, destination.data(), source.data(), bytes_of(to.view), stream);
  destination.unpack();
}

}  // namespace

void copy_tensor(const SorusTensor& destination, const SorusTensor& source, void* stream) {
  Geometry to_geometry;
  Geometry from_geometry;
  const SorusView to_view = check_tensor(destination, "destination", to_geometry);
  const SorusView from_view = check_tensor(source, "source", from_geometry);
  const Operand to{"destination", to_view, to_geometry};
  const Operand from{"source", from_view, from_geometry};
  Tensor(to_view, to.name, 0).require_like(from_view.dtype, shape_of(from_view));
  require_writable(destination, to);
  if (to_view.count == 0 || is_identical(to, from)) return;
  if (ranges_meet(to_geometry, from_geometry)) require_interleaved(to, from);

  const DLDevice to_device = executing_device(destination.dl_tensor.device);
  const DLDevice from_device = executing_device(source.dl_tensor.device);
  if (to_device != from_device) return copy_across(to_device, to, from_device, from, stream);
  const ActiveDevice active(to_device);
  checked(active->copy, &to_view, &from_view, stream);
}

}  // namespace sorus::core
