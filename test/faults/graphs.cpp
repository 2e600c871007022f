// Every operation, in a CUDA graph.
#include "cuda/graph.hpp"
#include "faults/every_operation.hpp"

namespace sorus::test::faults {

TEST_CASE("a deferred call replays from a graph or is refused and spares the capture" *
          doctest::test_suite("graphs")) {
  if (on_cpu()) return;
  for_every_operation([](const SorusOperation& operation, Dice& dice) {
    int refusals = 0;
    for (int round = 0; round < rounds(8); ++round) {
      Example example = find_example(operation, dice, round % 2 == 0 ? large() : kSmall);
      example.needs = example.all_outputs();
      if (round % 4 == 3) spoil(example, dice, may_be_index);
      const Result expected = reference(example);
      if (expected.outcome.code == SORUS_ERROR_VALUE) continue;
      INFO(example.text());
      const Stream stream;
      Trial trial(example,
                  {.layouts = &dice, .gives_outputs = true, .deferred = true, .stream = stream.get()});
      Outcome captured;
      const Graph graph(stream, [&] { captured = trial.start(); });
      if (captured.code != SORUS_OK) {
        CHECK(captured == Failure{SORUS_ERROR_VALUE, {operation.name, "graph capture"}});
        ++refusals;
        continue;
      }
      for (int replay = 0; replay < 2; ++replay) {
        trial.restore_inputs();
        graph.launch();
        trial.finish();
        CHECK(mismatch(trial.result(), expected) == "");
      }
    }
    if (refusals > 0) MESSAGE(refusals, " calls could not be captured");
  });
}

}  // namespace sorus::test::faults
