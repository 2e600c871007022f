// These tests play a host program that uses the CUDA runtime itself, beside Sorus.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "hinge/forest.hpp"
#include "support/stream.hpp"
#include "support/test.hpp"

namespace sorus::test {

using hinge::Forest;

inline void cuda(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

inline cudaStream_t handle(const Stream& stream) { return static_cast<cudaStream_t>(stream.get()); }

// Holds a stream's later work back for as long as it lives. It gives up by itself in the end, so that a
// call that waits for the stream fails a test instead of hanging it. Loading a kernel may wait too, so
// run each one once beforehand.
class Gate {
 public:
  explicit Gate(const Stream& stream) { cuda(cudaLaunchHostFunc(handle(stream), hold, this)); }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    opened_ = true;
    while (!passed_) std::this_thread::yield();
  }

  [[nodiscard]] bool holds() const { return !passed_; }

 private:
  static void hold(void* gate) {
    Gate& self = *static_cast<Gate*>(gate);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
    while (!self.opened_ && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    self.passed_ = true;
  }

  std::atomic<bool> opened_ = false;
  std::atomic<bool> passed_ = false;
};

// A deferred forward and backward pass into given outputs.
class Step {
 public:
  explicit Step(const Forest& forest)
      : y_(forest.poisoned_y()),
        gradients_(forest.poisoned_gradients()),
        forward_(forest.forward(y_)),
        backward_(forest.backward({gradients_[0], gradients_[1], gradients_[2]})) {}

  void enqueue(void* stream, SorusStatus* status) {
    for (Call* call : {&forward_, &backward_}) {
      (*call)->stream = stream;
      (*call)->status = status;
      CHECK(call->run() == kOk);
    }
  }

  [[nodiscard]] bool untouched() const { return y_.untouched() && gradients_[2].untouched(); }
  [[nodiscard]] std::string mismatch(const Forest& forest) const {
    return forest.mismatch(forward_) + forest.mismatch(backward_);
  }

 private:
  Array y_;
  std::array<Array, 3> gradients_;
  Call forward_;
  Call backward_;
};

// Queues copies of one forest's inputs over another's.
inline void overwrite(const Forest& target, const Forest& source, void* stream) {
  for (const auto input :
       {&Forest::x, &Forest::thresholds, &Forest::ordinals, &Forest::weights, &Forest::grad}) {
    must(sorus_copy, &(target.*input).tensor(), &(source.*input).tensor(), stream);
  }
}

// Visits two forests that differ only in their values, for each family of kernels and use of scratch.
template <class Visit>
void for_each_regime(Visit visit) {
  const auto with = [&](const char* name, const hinge::Sizes& sizes, hinge::Types types, Layout layout) {
    INFO(std::string(name));
    const hinge::Twists twists{.x = layout, .parameters = layout, .outputs = layout};
    Forest target(sizes, twists, {.types = types, .seed = 1});
    for (Array* input : {&target.x, &target.thresholds, &target.ordinals, &target.weights, &target.grad}) {
      input->tensor().flags = 0;
    }
    visit(target, Forest(sizes, twists, {.types = types, .seed = 2}));
  };
  const hinge::Types single{kFloat32, kFloat32};
  with("few walks", {23, 9, {}, 7, 3, {10}}, single, kCompact);
  with("scalar leaves", {40001, 20, {}, 7, 7, {}}, single, kCompact);
  with("vector leaves", {1100, 200, {}, 33, 5, {8}}, {kBfloat16, kBfloat16}, kCompact);
  with("many channels", {67, 5120, {}, 501, 3, {}}, {kFloat64, kFloat64}, kCompact);
  with("strided image", {3, 10, {75, 76}, 3, 5, {2}}, single, kTransposed);
}

}  // namespace sorus::test
