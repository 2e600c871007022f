// Which device a call runs on, and that the caller's own choice of device is left alone.
#include <cstring>

#include "core/child.hpp"
#include "cuda/runtime.hpp"

namespace sorus::test {
namespace {

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

// A copy of an array in pinned or managed memory, filled by the host.
class Special : public View {
 public:
  Special(const Array& original, DLDeviceType kind)
      : View(nullptr, original->dtype, shape_of(original), {}, {kind, 0}), pinned_(kind == kDLCUDAHost) {
    const Bytes bytes = original.bytes();
    void*& data = (*this)->data;
    cuda(pinned_ ? cudaMallocHost(&data, bytes.size()) : cudaMallocManaged(&data, bytes.size()));
    std::memcpy(data, bytes.data(), bytes.size());
  }
  Special(const Special&) = delete;
  Special& operator=(const Special&) = delete;
  ~Special() { pinned_ ? cudaFreeHost((*this)->data) : cudaFree((*this)->data); }

 private:
  bool pinned_;
};

// The driver's view, which is finer than the runtime's: NULL on a thread that has not used CUDA.
auto current_context_getter() {
  constexpr unsigned kCuda12 = 12000;
  void* function = nullptr;
  cuda(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, kCuda12, cudaEnableDefault, nullptr));
  return [function] {
    void* context = nullptr;
    CHECK(reinterpret_cast<int (*)(void**)>(function)(&context) == 0);
    return context;
  };
}

}  // namespace

TEST_SUITE_BEGIN("devices");

TEST_CASE("pinned memory is the CPU's and managed memory the GPU's") {
  const Forest forest;
  for (const DLDeviceType kind : {kDLCUDAHost, kDLCUDAManaged}) {
    const Special x(forest.x, kind);
    const Special thresholds(forest.thresholds, kind);
    const Special ordinals(forest.ordinals, kind);
    const Special weights(forest.weights, kind);
    const Special y(forest.poisoned_y(), kind);
    Call fresh("tree.forward", {x, thresholds, ordinals, weights});
    REQUIRE(fresh.run() == kOk);
    CHECK(fresh.output(0)->dl_tensor.device.device_type == (kind == kDLCUDAHost ? kDLCPU : kDLCUDA));
    CHECK(forest.mismatch(fresh) == "");

    Call mixed("tree.forward", {x, forest.thresholds, ordinals, forest.weights}, {y});
    if (kind == kDLCUDAHost) {
      CHECK(mixed.run() == Failure{SORUS_ERROR_VALUE, {"thresholds", "cpu", "cuda:0"}});
    } else {
      REQUIRE(mixed.run() == kOk);
      CHECK(forest.mismatch(mixed) == "");
    }
  }
}

TEST_CASE("a status serves one device") {
  const Forest forest;
  const OwnedStatus status = create_status(kCpu);
  Call call = forest.forward();
  call->status = status.get();
  CHECK(call.run() == Failure{SORUS_ERROR_VALUE, {"status", "cpu", "cuda:0"}});
}

TEST_CASE("a forked child is refused the GPU and may drop what it inherited") {
  const Forest forest;
  OwnedStatus status = create_status();
  OwnedTensor tensor = create_tensor(kFloat32, {1000});
  CHECK(in_child([&] {
          const Failure refusal{SORUS_ERROR_DEVICE, {"fork"}};
          const bool refused =
              forest.forward().run() == refusal && attempt(sorus_status_poll, status.get()) == refusal;
          status.reset();
          tensor.reset();
          return refused ? 0 : 1;
        }) == "exit 0");
  CHECK(attempt(sorus_status_poll, status.get()) == kOk);
}

TEST_CASE("a thread's context is left as it was even if it had none") {
  const auto current_context = current_context_getter();
  const auto use_sorus = [&] {
    void* const before = current_context();
    Outcome outcome;
    CHECK_NOTHROW(outcome = Forest().backward().run());
    CHECK(outcome == kOk);
    CHECK(current_context() == before);
  };
  std::thread(use_sorus).join();
  cuda(cudaSetDevice(0));
  use_sorus();
}

TEST_CASE("work runs on the tensors' GPU and not the current one" * doctest::skip(gpu_count() < 2)) {
  cuda(cudaSetDevice(0));
  const Forest on_first;
  settings.device.device_id = 1;
  const Forest on_second;
  settings.device.device_id = 0;

  Call call = on_second.backward();
  REQUIRE(call.run() == kOk);
  CHECK(call.output(0)->dl_tensor.device.device_id == 1);
  CHECK(on_second.mismatch(call) == "");
  CHECK(on_second.forward(on_first.poisoned_y()).run() == Failure{SORUS_ERROR_VALUE, {"cuda:0", "cuda:1"}});
  const Array moved = Array::poisoned(kFloat32, shape_of(on_second.x), kTransposed);
  must(sorus_copy, &moved.tensor(), &on_second.x.tensor(), nullptr);
  CHECK(moved.values() == on_second.problem.x);
  int current = -1;
  cuda(cudaGetDevice(&current));
  CHECK(current == 0);
}

TEST_SUITE_END();

}  // namespace sorus::test
