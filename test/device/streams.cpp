// Streams, status records, and many threads calling at once.
#include <atomic>
#include <thread>

#include "hinge/forest.hpp"
#include "support/stream.hpp"
#include "support/test.hpp"

namespace sorus::test {
namespace {

using hinge::Forest;

// The root of one tree names a channel that does not exist.
Forest broken_forest(int64_t tree, int base = 0) {
  Forest forest(hinge::kSmall, {}, {.base = base});
  forest.problem.ordinals[tree * forest.problem.nodes()] = 100;
  forest.store_ordinals();
  return forest;
}

template <class Body>
void on_threads(int count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back([&body, i] { CHECK_NOTHROW(body(i)); });
}

}  // namespace

TEST_SUITE_BEGIN("streams");

TEST_CASE("a result passes from one stream to another") {
  const Forest forest({2000, 20, {}, 40, 6, {8}});
  const Array y = forest.poisoned_y();
  const Array copied = forest.poisoned_y();
  const OwnedStatus status = create_status();
  const Stream producer;
  const Stream consumer;
  CHECK((producer.get() == nullptr) == on_cpu());
  Call call = forest.forward(y);
  call->stream = producer.get();
  call->status = status.get();
  REQUIRE(call.run() == kOk);
  REQUIRE(attempt(sorus_stream_order, device(), consumer.get(), producer.get()) == kOk);
  REQUIRE(attempt(sorus_copy, &copied.tensor(), &y.tensor(), consumer.get()) == kOk);
  REQUIRE(attempt(sorus_status_wait, status.get(), consumer.get()) == kOk);
  CHECK(forest.answer.y.mismatch(copied.values(), kFloat32) == "");
}

TEST_CASE("a status holds the first fault until it is taken") {
  const Forest first = broken_forest(2);
  const Forest second = broken_forest(1);
  const Forest sound;
  const OwnedStatus status = create_status();
  const OwnedStatus other = create_status();
  const auto defer = [&](const Forest& forest) {
    Call call = forest.forward();
    call->status = status.get();
    REQUIRE(call.run() == kOk);
  };
  for (const Forest* forest : {&sound, &first, &second, &sound}) defer(*forest);
  CHECK(sound.forward().run() == kOk);
  CHECK(attempt(sorus_status_wait, other.get(), SORUS_ALL_STREAMS) == kOk);
  CHECK(attempt(sorus_status_poll, status.get()).message() ==
        "tree.forward: ordinals[2, 0]: expected an index from 0 to 3, found 100");
  CHECK(attempt(sorus_status_poll, status.get()) == kOk);
  defer(second);
  CHECK(attempt(sorus_status_wait, status.get(), nullptr) == Failure{SORUS_ERROR_INDEX, {"ordinals[1, 0]"}});
}

TEST_CASE("a new status is clear even if the last one was destroyed with a fault") {
  const Forest broken = broken_forest(0);
  for (int round = 0; round < 3; ++round) {
    const OwnedStatus status = create_status();
    CHECK(attempt(sorus_status_poll, status.get()) == kOk);
    Call call = broken.forward();
    call->status = status.get();
    REQUIRE(call.run() == kOk);
    must(sorus_synchronize, device(), nullptr);
  }
  CHECK(Forest().forward().run() == kOk);
}

TEST_CASE("a column-major caller gets positions in its own order") {
  const Forest forest = broken_forest(2, 1);
  Call call = forest.backward();
  call->flags = SORUS_ONE_BASED | SORUS_REVERSED_AXES;
  const Outcome outcome = call.run();
  CHECK(outcome.message() == "tree.backward: ordinals[1, 3]: expected an index from 1 to 4, found 101");
  CHECK(outcome.position() == Shape{1, 3});
}

TEST_CASE("of several threads that poll one status only one gets the fault") {
  const Forest broken = broken_forest(0);
  const OwnedStatus status = create_status();
  Call call = broken.forward();
  call->status = status.get();
  REQUIRE(call.run() == kOk);
  must(sorus_synchronize, device(), nullptr);
  std::atomic<int> faults = 0;
  on_threads(8,
             [&](int) { faults += sorus_status_poll(status.get(), nullptr) == SORUS_ERROR_INDEX ? 1 : 0; });
  CHECK(faults.load() == 1);
}

TEST_CASE("threads on their own streams get their own results and errors") {
  const Forest shared({1100, 20, {}, 33, 5, {}});
  const int64_t used = used_memory();
  on_threads(6, [&](int thread) {
    const Stream stream;
    const Forest own({50 + thread, 9, {3}, 7, 4, {3}}, {.grad = kGaps}, {.types = hinge::kAllTypes[thread]});
    const Forest broken = broken_forest(thread % 3);
    for (int round = 0; round < 10; ++round) {
      const Forest& forest = round % 2 == 0 ? own : shared;
      Call sound = forest.backward();
      Call faulty = broken.forward();
      sound->stream = faulty->stream = stream.get();
      CHECK(faulty.run().position() == Shape{thread % 3, 0});
      CHECK(sound.run() == kOk);
      CHECK(forest.mismatch(sound) == "");
    }
  });
  CHECK(used_memory() == used);
}

TEST_SUITE_END();

}  // namespace sorus::test
