// Every operation, from many threads and across a fork.
#include <atomic>
#include <thread>

#include "core/child.hpp"
#include "faults/every_operation.hpp"
#include "support/stream.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::faults {
namespace {

// For each operation a large call that succeeds, and a small one that may meet a bad index.
std::vector<Solved> mixed_calls() {
  std::vector<Solved> calls;
  for (const SorusOperation* operation : operations()) {
    Dice dice = dice_for(operation->name);
    calls.push_back(find_solved(*operation, dice, large()));
    Example spoiled = find_example(*operation, dice, kSmall);
    spoil(spoiled, dice, may_be_index);
    calls.push_back({spoiled, reference(spoiled)});
  }
  return calls;
}

// Makes each call once, from a random one on, and says what went wrong.
std::string make_all(const std::vector<Solved>& calls, uint64_t seed) {
  Dice dice(seed);
  const Stream stream;
  std::string failures;
  const size_t first = dice.below(std::ssize(calls));
  for (size_t i = 0; i < calls.size(); ++i) {
    const auto& [example, expected] = calls[(first + i) % calls.size()];
    const Manner manner = {
        .gives_outputs = dice.one_in(2), .deferred = dice.one_in(2), .stream = stream.get()};
    const std::string failure = mismatch(result_of(example, manner), expected);
    if (!failure.empty()) failures += example.text() + ": " + failure + "\n";
  }
  return failures;
}

}  // namespace

TEST_SUITE_BEGIN("concurrency");

TEST_CASE("threads on their own streams get their own results and errors") {
  const ThreadCount pool(3);
  const std::vector<Solved> calls = mixed_calls();
  const int64_t used = used_memory();
  {
    std::vector<std::jthread> threads(settings.reduced ? 4 : 16);
    for (size_t seed = 0; seed < threads.size(); ++seed) {
      threads[seed] = std::jthread([&, seed] { CHECK(make_all(calls, seed) == ""); });
    }
  }
  CHECK(used_memory() == used);
}

// A sanitizer's own locks do not survive a fork.
TEST_CASE("a child that is forked in the middle of work can make every call" * doctest::skip(kIsSanitized)) {
  if (!on_cpu()) return;
  const ThreadCount pool(3);
  const std::vector<Solved> calls = mixed_calls();
  const auto keep_busy = [&](const std::stop_token& stop, uint64_t seed) {
    do CHECK(make_all(calls, seed) == "");
    while (!stop.stop_requested());
  };
  const std::jthread busy[] = {std::jthread(keep_busy, 1), std::jthread(keep_busy, 2)};
  for (int child = 0; child < rounds(8); ++child) {
    CHECK(in_child([&] { return make_all(calls, child).empty() ? 0 : 1; }) == "exit 0");
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::faults
