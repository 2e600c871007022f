#include "core/call.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/arguments.hpp"
#include "core/cpu_provider.hpp"
#include "core/device.hpp"
#include "core/status.hpp"
#include "core/thread_pool.hpp"

namespace sorus::core {
namespace {

constexpr size_t kScratchAlignment = 16;
// Host scratch comes from the stack while it fits, so that small calls do no heap work.
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kStackScratchBytes = kScratchAlignment;  // on the heap, the sanitizer sees each piece's ends
#else
constexpr size_t kStackScratchBytes = 24 << 10;
#endif

SorusKernel kernel_for(const SorusOperation& operation, DLDevice device) {
  for (int i = 0; i < operation.device_count; ++i) {
    if (operation.device_types[i] == device.device_type) return operation.implementation->kernels[i];
  }
  fail(SORUS_ERROR_DEVICE, "this build has no kernel for the device of the tensors, ", device);
}

SorusAllocator checked_allocator(const SorusAllocator* allocator) {
  if (!allocator) return {};
  if (allocator->size < sizeof *allocator) {
    fail(SORUS_ERROR_VALUE, "allocator.size: expected at least ", sizeof *allocator, ", found ",
         allocator->size);
  }
  if (!allocator->scratch != !allocator->release) {
    fail(SORUS_ERROR_VALUE, "allocator: expected both scratch and release or neither, found only one");
  }
  return *allocator;
}

// One call from its checked arguments on. It is the context that the kernel gets, so that services find it.
class Execution : SorusContext {
 public:
  explicit Execution(CheckedCall& arguments)
      : SorusContext(arguments.context),
        arguments_(arguments),
        kernel_(kernel_for(*operation, device)),
        allocator_(checked_allocator(arguments.call.allocator)),
        active_(device) {
    outputs = arguments.outputs;
    stream = on_host() ? nullptr : arguments.call.stream;
    threads = thread_count();
    services = &kServices;
    deferred = arguments.call.status != nullptr;
    checked(active_->describe, active_.id(), &device_info);
  }
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  ~Execution() {
    for (const StandIn& stand_in : std::span(stand_ins_, stand_in_count_)) free(stand_in.view->data);
    // After a failure, a kernel may yet write to the record that is about to be reused.
    if (own_status_ && !waited_) active_->wait(stream, nullptr);
    for (int i = 0; created_ >> i; ++i) {
      if (!(created_ >> i & 1)) continue;
      SorusTensor* tensor = std::exchange(arguments_.call.outputs[i], nullptr);
      if (tensor->deleter) tensor->deleter(tensor);
    }
  }

  void run() {
    choose_fault_record();
    for (int i = 0; i < operation->input_count; ++i) {
      SorusView& view = arguments_.inputs[i];
      if (needs_stand_in(operation->inputs[i], view, arguments_.input_geometry[i]))
        add_stand_in(view, true, false);
    }
    for (int i = 0; i < operation->output_count; ++i) {
      if (!arguments_.computes(i)) continue;
      if (arguments_.shapes[i].dynamic_axis >= 0 && !arguments_.given_output(i)) {
        active_.require_not_capturing(stream, "give a buffer for each output whose size depends on the data");
        unsized |= 1U << i;
      } else {
        prepare_output(i);
      }
    }
    checked(kernel_, static_cast<const SorusContext*>(this));
    if (unsized) fail(SORUS_ERROR_INTERNAL, "the kernel did not allocate one of its outputs");
    for (const StandIn& stand_in : std::span(stand_ins_, stand_in_count_)) {
      if (stand_in.written) checked(active_->copy, &stand_in.original, stand_in.view, stream);
    }
    if (own_status_ && !settled_) checked(active_->wait, stream);
    waited_ = true;
    if (fault && !arguments_.call.status) raise_fault(*fault);
    created_ = 0;  // they are the caller's now
  }

 private:
  // Compact scratch that takes the place of a strided tensor.
  struct StandIn {
    SorusView original;
    SorusView* view;
    bool written;
    int64_t strides[SORUS_MAX_AXES];
  };

  bool on_host() const { return device.device_type == kDLCPU; }

  void choose_fault_record() {
    if (!(operation->flags & SORUS_CHECKS_INDICES)) return;
    if (const SorusStatus* status = arguments_.call.status) {
      if (status->device != device) {
        fail(SORUS_ERROR_VALUE, "status: expected one for the device ", device, ", found one for ",
             status->device);
      }
      fault = status->fault;
    } else if (on_host()) {
      host_fault_.state = SORUS_FAULT_CLEAR;
      fault = &host_fault_;
    } else {
      active_.require_not_capturing(stream, "make the call deferred, by giving it a status");
      fault = own_status_.emplace(active_).fault;
    }
  }

  static bool needs_stand_in(const SorusArgument& declared, const SorusView& view, const Geometry& geometry) {
    return view.ndim >= 0 && !geometry.compact && !(declared.flags & SORUS_STRIDED);
  }

  void add_stand_in(SorusView& view, bool read, bool written) {
    void* data = allocate(bytes_of(view));
    StandIn& stand_in = stand_ins_[stand_in_count_++];
    stand_in.original = view;
    stand_in.view = &view;
    stand_in.written = written;
    set_compact_strides(shape_of(view), stand_in.strides);
    view.data = data;
    view.strides = stand_in.strides;
    if (read) checked(active_->copy, &view, &stand_in.original, stream);
  }

  void prepare_output(int index) {
    if (!arguments_.given_output(index)) create_output(index);
    SorusView& view = arguments_.outputs[index];
    if (needs_stand_in(operation->outputs[index], view, arguments_.output_geometry[index])) {
      // The part of a buffer past the count must keep what it held.
      add_stand_in(view, arguments_.shapes[index].dynamic_axis >= 0, true);
    }
  }

  void create_output(int index) {
    SorusShape& shape = arguments_.shapes[index];
    const char* name = operation->outputs[index].name;
    int64_t strides[SORUS_MAX_AXES];
    set_compact_strides(extents_of(shape), strides);
    const DLTensor prototype = {nullptr, device, shape.ndim, shape.dtype, shape.shape, strides, 0};
    SorusTensor* tensor = allocator_.output ? allocator_.output(allocator_.context, index, &prototype)
                                            : active_.create_tensor(prototype, name, stream);
    if (!tensor) {
      fail(SORUS_ERROR_MEMORY, name, ": the allocator gave no memory for ", shape.dtype, " of shape ",
           list_text(extents_of(shape), flags));
    }
    arguments_.call.outputs[index] = tensor;
    created_ |= 1U << index;
    arguments_.accept_output(index, *tensor);
    if (allocator_.output && on_host() && arguments_.output_geometry[index].compact)
      ask_for_huge_pages(arguments_.outputs[index].data, bytes_of(arguments_.outputs[index]));
  }

  void* allocate(size_t bytes) {
    void* data = nullptr;
    bytes = std::max<size_t>(bytes, 1);
    if (on_host() && bytes <= kStackScratchBytes - stack_used_) {
      data = stack_scratch_ + stack_used_;
      stack_used_ += round_up(static_cast<int64_t>(bytes), kScratchAlignment);
    } else if (allocator_.scratch) {
      data = allocator_.scratch(allocator_.context, bytes, device, stream);
      if (!data) fail(SORUS_ERROR_MEMORY, "the allocator gave no memory for ", bytes, " bytes of scratch");
      if (!is_aligned(data, kScratchAlignment)) {
        free(data);
        fail(SORUS_ERROR_VALUE, "allocator: expected scratch aligned to ", kScratchAlignment, " bytes");
      }
    } else {
      checked(active_->allocate, active_.id(), bytes, stream, &data);
    }
    return data;
  }

  void free(void* data) {
    if (reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(stack_scratch_) < kStackScratchBytes)
      return;
    if (allocator_.release) return allocator_.release(allocator_.context, data, device, stream);
    active_->free(active_.id(), data, stream);
  }

  static Execution& of(const SorusContext* context) {
    return *static_cast<Execution*>(const_cast<SorusContext*>(context));
  }

  static void serve_allocate(const SorusContext* context, size_t bytes, void** data) {
    *data = of(context).allocate(bytes);
  }

  static void serve_read(const SorusContext* context, void* host, const void* source, size_t bytes) {
    const ActiveDevice& active = of(context).active_;
    active.require_not_capturing(context->stream, "this call reads a result back");
    checked(active->transfer, host, source, bytes, context->stream);
  }

  static void serve_allocate_output(const SorusContext* context, int32_t index, int64_t length) {
    Execution& self = of(context);
    if (index < 0 || index >= SORUS_MAX_ARGUMENTS || !(self.unsized >> index & 1)) {
      fail(SORUS_ERROR_INTERNAL, "the kernel tried to allocate output ", index,
           ", which does not await that");
    }
    SorusShape& shape = self.arguments_.shapes[index];
    int64_t& bound = shape.shape[std::exchange(shape.dynamic_axis, -1)];
    if (length < 0 || length > bound) {
      fail(SORUS_ERROR_INTERNAL, "the kernel asked for a length of ", length, ", outside its bound of ",
           bound);
    }
    bound = length;
    self.unsized &= ~(1U << index);
    self.prepare_output(index);
  }

  static void serve_notes(const SorusContext* context, int64_t** notes) {
    Execution& self = of(context);
    if (self.active_->size <= offsetof(SorusProvider, notes_of) || !self.active_->notes_of) {
      fail(SORUS_ERROR_INTERNAL, "the kernel asked for notes on a device that has none");
    }
    if (!self.own_status_) {
      self.active_.require_not_capturing(context->stream, "this call reads a result back");
      self.own_status_.emplace(self.active_);
    }
    *notes = self.active_->notes_of(self.own_status_->fault);
  }

  static void serve_settle(const SorusContext* context) {
    Execution& self = of(context);
    if (!self.own_status_)
      self.active_.require_not_capturing(context->stream, "this call waits for a result");
    checked(self.active_->wait, context->stream);
    self.settled_ = true;
    if (self.fault) raise_fault(*self.fault);
  }

  static const SorusServices kServices;

  CheckedCall& arguments_;
  SorusKernel kernel_;
  SorusAllocator allocator_;
  ActiveDevice active_;
  std::optional<SorusStatus> own_status_;
  bool settled_ = false;
  bool waited_ = false;
  uint32_t created_ = 0;
  size_t stand_in_count_ = 0;
  size_t stack_used_ = 0;
  SorusFault host_fault_;
  StandIn stand_ins_[2 * SORUS_MAX_ARGUMENTS];
  alignas(64) char stack_scratch_[kStackScratchBytes];
};

constinit const SorusServices Execution::kServices = {
    .size = sizeof(SorusServices),
    .allocate = guarded<serve_allocate>,
    .free = [](const SorusContext* context, void* data) { of(context).free(data); },
    .parallel_for = [](const SorusContext* context, int64_t count, int64_t grain, SorusTask task,
                       void* closure) { core::parallel_for(context->threads, count, grain, task, closure); },
    .read = guarded<serve_read>,
    .allocate_output = guarded<serve_allocate_output>,
    .notes = guarded<serve_notes>,
    .settle = guarded<serve_settle>,
};

}  // namespace

void infer(const SorusOperation& operation, const SorusCall& call, SorusShape* shapes) {
  const CheckedCall arguments(operation, call);
  for (int i = 0; i < call.output_count; ++i) {
    const SorusShape& inferred = arguments.shapes[i];
    shapes[i].dtype = arguments.computes(i) ? inferred.dtype : DLDataType{};
    shapes[i].ndim = inferred.ndim;
    shapes[i].dynamic_axis = inferred.dynamic_axis;
    std::copy_n(inferred.shape, std::max(inferred.ndim, 0), shapes[i].shape);
  }
}

void run(const SorusOperation& operation, const SorusCall& call) {
  CheckedCall arguments(operation, call);
  if (call.output_count > 0 && !call.outputs)
    fail(SORUS_ERROR_VALUE, "call.outputs: expected an array, found NULL");
  arguments.accept_given_outputs();
  Execution(arguments).run();
}

}  // namespace sorus::core
