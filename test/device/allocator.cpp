// Outputs and scratch from a caller's allocator, which also shows what a call allocates.
#include "device/ledger.hpp"
#include "hinge/forest.hpp"
#include "support/stream.hpp"
#include "support/thread_count.hpp"

namespace sorus::test {
namespace {

using hinge::Forest;

// Large enough that packing its strided arguments needs more scratch than the stack holds.
Forest forest_with_scratch() {
  return Forest({600, 30, {}, 60, 5, {4}}, {.parameters = kTransposed, .grad = kGaps},
                {.types = {kFloat16, kFloat16}});
}

}  // namespace

TEST_SUITE_BEGIN("allocator");

TEST_CASE("outputs and scratch come from the allocator on the call's stream") {
  const Forest forest = forest_with_scratch();
  const Array dthresholds = Array::poisoned(kFloat16, forest.problem.node_shape());
  const Stream stream;
  Ledger ledger(stream.get());
  Call call = forest.backward({nullptr, dthresholds, nullptr});
  call->allocator = &ledger.allocator;
  call->stream = stream.get();
  REQUIRE(call.run() == kOk);
  CHECK(ledger.output_indices == Shape{0, 2});
  CHECK(ledger.outputs == std::vector{call.output(0), call.output(2)});
  CHECK(ledger.scratch_bytes > 0);
  CHECK(forest.mismatch(call) == "");
}

TEST_CASE("either kind of callback may be left out") {
  const Forest forest = forest_with_scratch();
  for (const bool gives_outputs : {false, true}) {
    Ledger ledger;
    if (gives_outputs) {
      ledger.allocator.scratch = nullptr;
      ledger.allocator.release = nullptr;
    } else {
      ledger.allocator.output = nullptr;
    }
    Call call = forest.forward();
    call->allocator = &ledger.allocator;
    REQUIRE(call.run() == kOk);
    CHECK(ledger.outputs.empty() == !gives_outputs);
    CHECK(forest.mismatch(call) == "");
  }
}

TEST_CASE("no tensor is copied") {
  // x, y and their gradients have this size each, so a copy of any would show as scratch.
  constexpr int64_t kBytes = 2 << 20;
  const ThreadCount threads(2);  // each may have a tile of its own
  for (const Layout layout :
       {kCompact, kOffByOne, kTransposed, kChannelsLast | kPadded, kBackwards | kGaps}) {
    CAPTURE(layout);
    const Forest forest({64, 64, {8, 16}, 4, 3, {16}}, {.x = layout});
    const Array y = forest.poisoned_y();
    const auto gradients = forest.poisoned_gradients();
    Ledger ledger;
    Call forward = forest.forward(y);
    Call backward = forest.backward({gradients[0], gradients[1], gradients[2]});
    for (Call* call : {&forward, &backward}) {
      (*call)->allocator = &ledger.allocator;
      ledger.scratch_bytes = 0;
      REQUIRE(call->run() == kOk);
      CHECK(forest.mismatch(*call) == "");
      CHECK(ledger.outputs.empty());
      CHECK(ledger.scratch_bytes < kBytes / 2);
    }
  }
}

TEST_CASE("whichever request fails the call says so and leaks nothing") {
  const Forest forest = forest_with_scratch();
  const int64_t used = used_memory();
  for (int doomed = 0;; ++doomed) {
    Ledger ledger;
    ledger.doomed_request = doomed;
    Call call = forest.backward();
    call->allocator = &ledger.allocator;
    const Outcome outcome = call.run();
    if (ledger.requests <= doomed) {
      CHECK(doomed >= 4);
      REQUIRE(outcome == kOk);
      CHECK(forest.mismatch(call) == "");
      break;
    }
    CHECK(outcome == Failure{SORUS_ERROR_MEMORY, {"tree.backward", "allocator"}});
    CHECK(used_memory() == used);
  }
}

TEST_CASE("outputs from the allocator are deleted after a bad index") {
  Forest forest;
  forest.problem.ordinals[0] = -1;
  forest.store_ordinals();
  const int64_t used = used_memory();
  Ledger ledger;
  Call call = forest.backward();
  call->allocator = &ledger.allocator;
  CHECK(call.run() == Failure{SORUS_ERROR_INDEX, {"ordinals"}});
  CHECK(ledger.outputs.size() == 3);
  CHECK(used_memory() == used);
}

TEST_CASE("what the allocator gives is checked like any output") {
  struct Gift {
    Array array;
    int deletions = 0;
  };
  const Forest forest;
  const auto run_with = [&](Gift& gift) {
    gift.array.tensor().manager_ctx = &gift;
    const SorusAllocator allocator{
        sizeof allocator, &gift,
        [](void* context, int32_t, const DLTensor*) { return &static_cast<Gift*>(context)->array.tensor(); },
        nullptr, nullptr};
    Call call = forest.forward();
    call->allocator = &allocator;
    const Outcome outcome = call.run();
    std::ignore = call.take(0).release();
    return outcome;
  };

  Gift strided{Array::poisoned(kFloat32, forest.problem.y_shape(), kTransposed)};
  REQUIRE(run_with(strided) == kOk);
  CHECK(forest.answer.y.mismatch(strided.array.values(), kFloat32) == "");

  Gift wrong{Array::poisoned(kFloat32, {2})};
  CHECK(run_with(wrong) == Failure{SORUS_ERROR_VALUE, {"output y", "found shape [2]"}});
  wrong.array.tensor().deleter = [](SorusTensor* tensor) {
    ++static_cast<Gift*>(tensor->manager_ctx)->deletions;
  };
  wrong.array.tensor().version.major = DLPACK_MAJOR_VERSION + 1;
  CHECK(run_with(wrong) == Failure{SORUS_ERROR_VALUE, {"y:", "version"}});
  CHECK(wrong.deletions == 1);
  CHECK(wrong.array.untouched());
}

TEST_CASE("a malformed allocator is refused") {
  const Forest forest = forest_with_scratch();
  Ledger ledger;
  SorusAllocator& allocator = ledger.allocator;
  SUBCASE("with no size") { allocator.size = 0; }
  SUBCASE("with scratch but no release") { allocator.release = nullptr; }
  SUBCASE("whose scratch is not aligned") {
    alignas(16) static char memory[16];
    allocator.scratch = [](void*, size_t, DLDevice, void*) -> void* { return &memory[8]; };
    allocator.release = [](void*, void* data, DLDevice, void*) {
      CHECK(data == static_cast<void*>(&memory[8]));
    };
  }
  Call call = forest.backward();
  call->allocator = &allocator;
  CHECK(call.run() == Failure{SORUS_ERROR_VALUE, {"allocator"}});
}

TEST_SUITE_END();

}  // namespace sorus::test
