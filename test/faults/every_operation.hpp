// What the tests of every operation share.
#pragma once

#include "faults/search.hpp"
#include "faults/trial.hpp"
#include "support/test.hpp"

namespace sorus::test::faults {

// The most elements in a tensor. Large ones are shared among threads, and reach the kernels for long axes.
inline constexpr int64_t kSmall = 600;
inline int64_t large() { return on_cpu() ? 40'000 : 400'000; }

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

inline int rounds(int full) { return settings.reduced ? (full + 3) / 4 : full; }

// Depends on --rand-seed and the name alone, so that -tc= and -sc= repeat a failure.
inline Dice dice_for(std::string_view name) {
  uint64_t seed = doctest::getContextOptions()->rand_seed;
  for (const char letter : name) seed = Dice(seed + letter).bits();
  return Dice(seed);
}

// Calls test(operation, dice) in a subcase of the operation's name, which must leak no memory.
template <class Test>
void for_every_operation(Test test) {
  for (const SorusOperation* operation : operations()) {
    SUBCASE(operation->name) {
      Dice dice = dice_for(operation->name);
      const int64_t used = used_memory();
      test(*operation, dice);
      CHECK(used_memory() == used);
    }
  }
}

// Whether a call whose shapes were accepted may end like this.
inline bool is_about_data(int code) {
  return code == SORUS_OK || code == SORUS_ERROR_VALUE || code == SORUS_ERROR_INDEX ||
         code == SORUS_ERROR_STRUCTURE;
}

inline Result result_of(const Example& example, const Manner& manner) {
  Trial trial(example, manner);
  trial.run();
  return trial.result();
}

// An example whose call succeeds, and its result.
struct Solved {
  Example example;
  Result expected;
};

// Of a few examples, the one with the most elements.
inline Solved find_solved(const SorusOperation& operation, Dice& dice, int64_t most, int among = 3) {
  constexpr int kMostTries = 200;
  std::optional<Solved> best;
  size_t best_size = 0;
  for (int tries = 0; tries < kMostTries && among > 0; ++tries) {
    Example example = find_example(operation, dice, most);
    Result expected = reference(example);
    if (expected.outcome.code != SORUS_OK) continue;
    --among;
    size_t size = 0;
    for (const Operand& input : example.inputs) size += input.elements.size();
    if (best && size <= best_size) continue;
    best = {std::move(example), std::move(expected)};
    best_size = size;
  }
  if (!best) throw std::runtime_error(std::string("found no data that ") + operation.name + " accepts");
  return *best;
}

}  // namespace sorus::test::faults
