// Every operation, when memory runs out.
#include "device/ledger.hpp"
#include "faults/every_operation.hpp"

namespace sorus::test::faults {
namespace {

// Takes all that the device will give, down to the last small piece.
std::vector<OwnedTensor> fill_device() {
  std::vector<OwnedTensor> ballast;
  for (int64_t bytes = int64_t{1} << 36; bytes >= 256;) {
    const View prototype(nullptr, kUint8, {bytes});
    SorusTensor* tensor = nullptr;
    const Outcome outcome = attempt(sorus_tensor_create, &prototype.tensor().dl_tensor, nullptr, &tensor);
    if (outcome.code == SORUS_OK) {
      ballast.emplace_back(tensor);
    } else {
      REQUIRE(outcome == Failure{SORUS_ERROR_MEMORY, {"out of memory"}});
      bytes /= 2;
    }
  }
  return ballast;
}

}  // namespace

TEST_SUITE_BEGIN("memory");

TEST_CASE("whichever request an allocator fails the call says so and the next one works") {
  for_every_operation([](const SorusOperation& operation, Dice& dice) {
    for (int round = 0; round < rounds(4); ++round) {
      const auto [example, expected] = find_solved(operation, dice, large());
      INFO(example.text());
      Ledger ledger;
      Trial trial(example, {.layouts = &dice, .deferred = dice.one_in(2), .allocator = &ledger.allocator});
      const int64_t used = used_memory();
      // Each of the first 32, and then ever fewer: a call may ask in a loop.
      for (ledger.doomed_request = 0;;
           ledger.doomed_request += ledger.doomed_request < 32 ? 1 : ledger.doomed_request) {
        ledger.requests = 0;
        const Outcome outcome = trial.run();
        if (ledger.requests <= ledger.doomed_request) break;
        REQUIRE(outcome == Failure{SORUS_ERROR_MEMORY, {operation.name, "memory"}});
        CHECK(used_memory() == used);
        trial.restore_inputs();
      }
      CHECK(mismatch(trial.result(), expected) == "");
    }
  });
}

TEST_SUITE_END();

// It would starve whatever else is using the card, so it runs only with --no-skip.
TEST_CASE("on a full GPU a call succeeds or says so and works once there is room" *
          doctest::test_suite("whole card") * doctest::skip()) {
  if (on_cpu()) return;
  std::deque<Solved> solved;
  std::deque<Trial> trials;
  for (const SorusOperation* operation : operations()) {
    Dice dice = dice_for(operation->name);
    for (const bool given : {false, true}) {
      solved.push_back(find_solved(*operation, dice, large()));
      trials.emplace_back(solved.back().example, Manner{.layouts = &dice, .gives_outputs = given});
    }
  }
  const int64_t used = used_memory();
  {
    const std::vector<OwnedTensor> ballast = fill_device();
    int refusals = 0;
    for (size_t i = 0; i < trials.size(); ++i) {
      INFO(solved[i].example.text());
      const Outcome outcome = trials[i].run();
      if (outcome.code == SORUS_OK) continue;
      CHECK(outcome == Failure{SORUS_ERROR_MEMORY, {"memory"}});
      ++refusals;
    }
    MESSAGE(refusals, " of ", trials.size(), " calls ran out of memory");
    CHECK(refusals > std::ssize(trials) / 4);
  }
  for (size_t i = 0; i < trials.size(); ++i) {
    INFO(solved[i].example.text());
    trials[i].restore_inputs();
    trials[i].run();
    CHECK(mismatch(trials[i].result(), solved[i].expected) == "");
    trials[i].free_outputs();
  }
  CHECK(used_memory() == used);
}

}  // namespace sorus::test::faults
