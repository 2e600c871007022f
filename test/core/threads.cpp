// The pool of CPU threads. Its tests rendezvous instead of timing, so a fault shows as a hang.
#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "core/child.hpp"
#include "core/probe.hpp"
#include "support/thread_count.hpp"

namespace sorus::test {
namespace {

// The distinct workers of a loop that cannot end until `quorum` threads are in it.
Values workers_of_loop(int64_t quorum, int64_t count = 1000, int64_t grain = 1) {
  Call call = probe("parallel", {});
  call.option("quorum", integer(quorum)).option("count", integer(count)).option("grain", integer(grain));
  const Outcome outcome = call.run();
  if (outcome.code != SORUS_OK) throw std::runtime_error(outcome.message());
  const Values workers = call.values(0);
  const std::set<double> distinct(workers.begin(), workers.end());
  return {distinct.begin(), distinct.end()};
}

// While this lives, another thread's call has the pool.
class BusyPool {
 public:
  BusyPool() {
    // A call that fails never starts its loop.
    while (std::atomic_ref(workers_[0]) < 0 &&
           outcome_.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    }
  }
  BusyPool(const BusyPool&) = delete;
  BusyPool& operator=(const BusyPool&) = delete;
  ~BusyPool() {
    std::atomic_ref<int32_t>{gate_} = 1;
    CHECK(outcome_.get() == kOk);
  }

 private:
  int32_t gate_ = 0;
  std::vector<int32_t> workers_ = std::vector<int32_t>(1000, -1);
  std::future<Outcome> outcome_ = std::async(std::launch::async, [this] {
    return probe("parallel", {View(&gate_, kInt32, {})}, {View(workers_.data(), kInt32, {1000})}).run();
  });
};

}  // namespace

TEST_SUITE_BEGIN("threads");

TEST_CASE("a loop uses as many threads as are set") {
  for (const int32_t count : {4, 1, 7, 2}) {
    const ThreadCount threads(count);
    CHECK(sorus_num_threads() == count);
    const Values workers = workers_of_loop(count);
    CHECK(std::ssize(workers) == count);
    CHECK(workers.back() == count - 1);
  }
}

TEST_CASE("a bad thread count is refused") {
  const ThreadCount threads(3);
  for (const int32_t count : {0, -1, INT32_MAX}) {
    CHECK(attempt(sorus_set_num_threads, count) ==
          Failure{SORUS_ERROR_VALUE, {"found " + std::to_string(count)}});
  }
  CHECK(sorus_num_threads() == 3);
}

TEST_CASE("pieces cover a loop once and respect its grain") {
  const ThreadCount threads(3);
  for (const int64_t count : {1, 2, 3, 23, 24, 25, 100, 1001}) {
    for (const int64_t grain : {0, 1, 2, 7, 50, 5000}) CHECK(workers_of_loop(1, count, grain).back() < 3);
  }
  CHECK(workers_of_loop(1, 0).empty());
}

TEST_CASE("a call that finds the pool busy runs on its own thread") {
  const ThreadCount threads(3);
  {
    const BusyPool busy;
    CHECK(workers_of_loop(1) == Values{0});
  }
  CHECK(workers_of_loop(3) == Values{0, 1, 2});
}

TEST_CASE("a forked child has a pool of its own" * doctest::skip(kHasThreadSanitizer)) {
  const ThreadCount threads(3);
  const auto use_pool = [] { return static_cast<int>(workers_of_loop(3).size()); };
  CHECK(use_pool() == 3);
  CHECK(in_child(use_pool) == "exit 3");
  const BusyPool busy;
  CHECK(in_child(use_pool) == "exit 3");
}

TEST_CASE("a fork while other threads look up and call leaves the child working" *
          doctest::skip(kHasThreadSanitizer)) {
  const ThreadCount threads(2);
  const std::jthread caller([](const std::stop_token& stop) {
    while (!stop.stop_requested()) workers_of_loop(1);
  });
  for (int round = 0; round < 20; ++round) {
    CHECK(in_child([] { return static_cast<int>(workers_of_loop(2).size()); }) == "exit 2");
  }
}

TEST_CASE("the thread count may change during calls") {
  const ThreadCount threads(2);
  const std::jthread setter([](const std::stop_token& stop) {
    for (int32_t i = 0; !stop.stop_requested(); ++i) sorus_set_num_threads(1 + i % 5, nullptr);
  });
  for (int round = 0; round < 200; ++round) CHECK(workers_of_loop(1).back() < 5);
}

TEST_SUITE_END();

}  // namespace sorus::test
