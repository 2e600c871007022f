// Work goes on the caller's stream, a deferred call never waits, and memory outlives the work that uses it.
#include <optional>

#include "cuda/runtime.hpp"

namespace sorus::test {

TEST_SUITE_BEGIN("streams");

TEST_CASE("a deferred call follows the work on its stream and does not wait for it") {
  for_each_regime([](Forest& forest, const Forest& next) {
    const Stream stream;
    const OwnedStatus status = create_status();
    Step step(forest);
    step.enqueue(stream.get(), status.get());
    overwrite(forest, next, stream.get());
    stream.wait();
    forest.x.assign(Values(forest.problem.x.size()));  // what a kernel that ran too early would see
    {
      const Gate gate(stream);
      overwrite(forest, next, stream.get());
      step.enqueue(stream.get(), status.get());
      CHECK(attempt(sorus_status_poll, status.get()) == kOk);
      CHECK(gate.holds());
    }
    REQUIRE(attempt(sorus_status_wait, status.get(), stream.get()) == kOk);
    CHECK(step.mismatch(next) == "");
  });
}

TEST_CASE("creating and deleting outputs does not wait and a fault arrives with its work") {
  Forest forest;
  forest.problem.ordinals[0] = -1;
  forest.store_ordinals();
  const Stream stream;
  const OwnedStatus status = create_status();
  const Failure fault{SORUS_ERROR_INDEX, {"ordinals[0, 0]"}};
  Call call = forest.forward();
  call->stream = stream.get();
  call->status = status.get();
  REQUIRE(call.run() == kOk);
  REQUIRE(attempt(sorus_status_wait, status.get(), stream.get()) == fault);
  {
    const Gate gate(stream);
    for (int round = 0; round < 3; ++round) CHECK(call.run() == kOk);
    CHECK(attempt(sorus_status_poll, status.get()) == kOk);
    CHECK(gate.holds());
  }
  CHECK(attempt(sorus_status_wait, status.get(), stream.get()) == fault);
}

TEST_CASE("ordering two streams holds one back and not the host") {
  const Stream producer;
  const Stream waiter;
  {
    const Gate gate(producer);
    REQUIRE(attempt(sorus_stream_order, device(), waiter.get(), producer.get()) == kOk);
    CHECK(cudaStreamQuery(handle(waiter)) == cudaErrorNotReady);
    CHECK(attempt(sorus_synchronize, device(), nullptr) == kOk);
    CHECK(gate.holds());
  }
  waiter.wait();
  CHECK(cudaStreamQuery(handle(producer)) == cudaSuccess);
}

TEST_CASE("the runtime's special streams work") {
  const Forest forest;
  for (cudaStream_t stream : {cudaStreamLegacy, cudaStreamPerThread}) {
    Call call = forest.backward();
    call->stream = stream;
    REQUIRE(call.run() == kOk);
    CHECK(forest.mismatch(call) == "");
  }
}

TEST_CASE("a tensor that is deleted with work queued is not reused until that work is done") {
  constexpr size_t kBytes = 8 << 20;  // too large to be left lying
  const Array result = Array::poisoned(kUint8, {kBytes});
  const Stream creator;
  const Stream reader;
  OwnedTensor doomed = create_tensor(kUint8, {kBytes}, device(), creator.get());
  cuda(cudaMemsetAsync(doomed->dl_tensor.data, 1, kBytes, handle(creator)));
  creator.wait();
  std::vector<OwnedTensor> successors;
  {
    // Sorus has never seen this stream use the tensor.
    const Gate gate(reader);
    cuda(cudaMemcpyAsync(result->data, doomed->dl_tensor.data, kBytes, cudaMemcpyDeviceToDevice,
                         handle(reader)));
    std::thread([&] { doomed.reset(); }).join();
    for (int i = 0; i < 4; ++i) {
      successors.push_back(create_tensor(kUint8, {kBytes}, device(), creator.get()));
      cuda(cudaMemsetAsync(successors.back()->dl_tensor.data, 2, kBytes, handle(creator)));
    }
    // The successors may rightly be held back too. If they are not, this lets them do their damage.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  creator.wait();
  reader.wait();
  CHECK((result.bytes() == Bytes(kBytes, 1)));
}

TEST_CASE("outputs outlive their stream") {
  const Forest forest({2000, 20, {}, 40, 6, {8}});
  const OwnedStatus status = create_status();
  const int64_t used = used_memory();
  {
    Call call = forest.backward();
    std::optional<Stream> stream(std::in_place);
    call->stream = stream->get();
    call->status = status.get();
    REQUIRE(call.run() == kOk);
    stream.reset();
    call->stream = nullptr;
    REQUIRE(attempt(sorus_status_wait, status.get(), SORUS_ALL_STREAMS) == kOk);
    CHECK(forest.mismatch(call) == "");
    call.take(0).reset();
    std::thread([&] { call.take(1).reset(); }).join();
  }
  CHECK(used_memory() == used);
  CHECK(forest.forward().run() == kOk);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

TEST_SUITE_END();

}  // namespace sorus::test
