// What must hold of every operation, on random shapes, types, options, layouts and values.
#include "device/ledger.hpp"
#include "faults/every_operation.hpp"
#include "support/stream.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::faults {
namespace {

// With random layouts, outputs, threads and waiting, and perhaps scratch that is dirty and has guards.
Result result_in_any_manner(const Example& example, Dice& dice) {
  const ThreadCount threads(static_cast<int32_t>(1 + dice.below(4)));
  const Stream stream;
  Ledger ledger(stream.get());
  return result_of(example, {.layouts = dice.one_in(6) ? nullptr : &dice,
                             .gives_outputs = !dice.one_in(3),
                             .deferred = dice.one_in(2),
                             .stream = stream.get(),
                             .allocator = dice.one_in(2) ? &ledger.allocator : nullptr});
}

}  // namespace

TEST_SUITE_BEGIN("properties");

TEST_CASE("every manner of calling gives the same result") {
  for_every_operation([](const SorusOperation& operation, Dice& dice) {
    int successes = 0;
    for (int round = 0; round < rounds(48) || successes < rounds(16); ++round) {
      REQUIRE_MESSAGE(round < 500, "too few of the examples had data that the operation accepts");
      const Example example = find_example(operation, dice, round % 4 == 3 ? large() : kSmall);
      INFO(example.text());
      const Result expected = reference(example);
      CHECK_MESSAGE(is_about_data(expected.outcome.code), expected.outcome);
      CHECK(mismatch(result_in_any_manner(example, dice), expected) == "");
      successes += expected.outcome.code == SORUS_OK ? 1 : 0;
    }
  });
}

TEST_CASE("a wild index is refused alike in every manner and nothing strays") {
  for_every_operation([](const SorusOperation& operation, Dice& dice) {
    for (int round = 0; round < rounds(32); ++round) {
      Example example = find_example(operation, dice, round % 8 == 7 ? large() : kSmall);
      spoil(example, dice, may_be_index);
      INFO(example.text());
      const Result expected = reference(example);
      CHECK_MESSAGE(is_about_data(expected.outcome.code), expected.outcome);
      CHECK(mismatch(result_in_any_manner(example, dice), expected) == "");
    }
  });
}

// The values are not compared: a sum that overflows depends on its order.
TEST_CASE("NaN and infinity and extremes stay inside the outputs") {
  for_every_operation([](const SorusOperation& operation, Dice& dice) {
    for (int round = 0; round < rounds(16); ++round) {
      Example example = find_example(operation, dice, round % 8 == 3 ? large() : kSmall);
      spoil(example, dice, [](DLDataType type) { return !may_be_index(type); });
      INFO(example.text());
      CHECK(result_in_any_manner(example, dice).outcome.code == reference(example).outcome.code);
    }
  });
}

TEST_SUITE_END();

}  // namespace sorus::test::faults
