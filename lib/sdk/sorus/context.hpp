// What an operation's functions are handed: its arguments and, for kernels, the core's services.
#pragma once

#include <sorus_plugin.h>

#include <atomic>
#include <exception>

#include "sorus/error.hpp"
#include "sorus/fault.hpp"
#include "sorus/tensor.hpp"

namespace sorus {

// Inputs and options, by their place in the declaration.
class Arguments {
 public:
  explicit Arguments(const SorusContext& context) : context_(context) {}

  Tensor input(int index) const {
    return {context_.inputs[index], context_.operation->inputs[index].name, context_.flags};
  }
  bool needs(int output) const { return (context_.needs >> output & 1) != 0; }

  bool flag(int option) const { return context_.options[option].integer != 0; }
  int64_t integer(int option) const { return context_.options[option].integer; }
  double real(int option) const { return context_.options[option].real; }
  Extents integers(int option) const {
    return {context_.options[option].list, static_cast<size_t>(integer(option))};
  }

  const SorusContext& raw() const { return context_; }

 private:
  const SorusContext& context_;
};

class Context : public Arguments {
 public:
  using Arguments::Arguments;

  Tensor output(int index) const {
    return {raw().outputs[index], raw().operation->outputs[index].name, raw().flags};
  }

  const SorusDeviceInfo& device() const { return *raw().device_info; }
  int threads() const { return raw().threads; }
  FaultSink faults() const { return FaultSink(raw()); }

  // Whether an output with a dynamic axis came without a buffer, and so awaits allocate_output.
  bool is_unsized(int output) const { return (raw().unsized >> output & 1) != 0; }
  void allocate_output(int output, int64_t length) const {
    checked(raw().services->allocate_output, &raw(), output, length);
  }

  // Waits for the stream and fetches a value from the device.
  template <class T>
  T read(const T* value) const {
    T result;
    checked(raw().services->read, &raw(), &result, value, sizeof result);
    return result;
  }

  bool is_deferred() const { return raw().deferred != 0; }

  // Waits for the stream and throws any fault. The call does not wait again, so no later kernel may report
  // one.
  void settle() const { checked(raw().services->settle, &raw()); }

  // SORUS_NOTES words in which a GPU's kernels can leave results, for the host to read after settle().
  int64_t* notes() const {
    int64_t* words = nullptr;
    checked(raw().services->notes, &raw(), &words);
    return words;
  }

  // Calls body(begin, end, worker) on pieces of [0, count) of at least `grain` items; worker < threads().
  // The first exception is rethrown here.
  template <class Body>
  void parallel_for(int64_t count, int64_t grain, const Body& body) const {
    if (count <= 0) return;
    if (count <= grain) return body(int64_t{0}, count, 0);
    struct Loop {
      const Body& body;
      std::atomic<bool> failed = false;
      std::exception_ptr failure = nullptr;
    } loop{body};
    const SorusTask task = [](void* closure, int64_t begin, int64_t end, int32_t worker) {
      Loop& shared = *static_cast<Loop*>(closure);
      try {
        if (!shared.failed) shared.body(begin, end, worker);
      } catch (...) {
        if (!shared.failed.exchange(true)) shared.failure = std::current_exception();
      }
    };
    raw().services->parallel_for(&raw(), count, grain, task, &loop);
    if (loop.failure) std::rethrow_exception(loop.failure);
  }
};

// Uninitialised memory on the call's device. It may go out of scope while work on the stream still uses it.
template <class T>
class Scratch {
 public:
  Scratch(const Context& context, int64_t count) : context_(context.raw()) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, sizeof(T), &bytes)) throw std::bad_alloc();
    if (bytes > 0) checked(context_.services->allocate, &context_, bytes, &data_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_) context_.services->free(&context_, data_);
  }

  // Null for a count of 0.
  T* data() const { return static_cast<T*>(data_); }

 private:
  const SorusContext& context_;
  void* data_ = nullptr;
};

}  // namespace sorus
