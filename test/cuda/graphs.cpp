// Graph capture, in its strictest mode, where any unsafe CUDA call by any thread spoils the capture.
#include "cuda/graph.hpp"
#include "sparse/operand.hpp"

namespace sorus::test {

TEST_SUITE_BEGIN("graphs");

TEST_CASE("a captured step runs only when replayed and on the data of the moment") {
  for_each_regime([](Forest& forest, const Forest& next) {
    const Stream stream;
    const OwnedStatus status = create_status();
    Step step(forest);
    const Graph graph(stream, [&] { step.enqueue(stream.get(), status.get()); });
    must(sorus_memory_trim, device());
    CHECK(step.untouched());
    REQUIRE(graph.replay(status.get()) == kOk);
    CHECK(step.mismatch(forest) == "");

    forest.problem.ordinals[0] = -1;
    forest.store_ordinals();
    for (int round = 0; round < 2; ++round) {
      CHECK(graph.replay(status.get()) == Failure{SORUS_ERROR_INDEX, {"tree.forward: ordinals[0, 0]"}});
    }

    overwrite(forest, next, stream.get());
    REQUIRE(graph.replay(status.get()) == kOk);
    CHECK(step.mismatch(next) == "");
  });
}

TEST_CASE("outputs that are created during capture exist at once and serve every replay") {
  const Forest forest;
  const Stream stream;
  const OwnedStatus status = create_status();
  Call call = forest.backward();
  call->stream = stream.get();
  call->status = status.get();
  const Graph graph(stream, [&] { CHECK(call.run() == kOk); });
  for (int round = 0; round < 2; ++round) {
    must(sorus_copy, call.output(0), &forest.x.tensor(), stream.get());
    REQUIRE(graph.replay(status.get()) == kOk);
    CHECK(forest.mismatch(call) == "");
  }
}

TEST_CASE("a sparse sum into buffers waits for nothing and counts afresh at each replay") {
  constexpr int64_t kCount = 40000;
  const auto draw = [](sparse::Spread spread) { return sparse::draw({900000}, 1, kCount, spread, 1); };
  sparse::Operand a(draw(sparse::Spread::kOneCell));
  const Array indices = Array::poisoned(kInt64, {1, 2 * kCount});
  const Array values = Array::poisoned(kFloat32, {2 * kCount});
  const Array count = Array::poisoned(kInt64, {});
  const Stream stream;
  const OwnedStatus status = create_status();
  sparse::SparseCall call("add", a, a, {indices, values, count});
  call->stream = stream.get();
  call->status = status.get();
  const Graph graph(stream, [&] { CHECK(call.run() == kOk); });
  for (const sparse::Spread spread : {sparse::Spread::kEven, sparse::Spread::kSkewed}) {
    const sparse::Entries entries = draw(spread);
    a.indices.assign(entries.indices());
    a.values.assign(entries.values);
    REQUIRE(graph.replay(status.get()) == kOk);
    const Values expected = add(entries, entries, 1, kFloat32).values;
    REQUIRE(count.values() == Values{static_cast<double>(expected.size())});
    Values found = values.values();
    found.resize(expected.size());
    CHECK(found == expected);
  }
}

TEST_CASE("a capture survives") {
  const Forest forest;
  const Stream stream;
  OwnedStatus status = create_status();
  OwnedTensor first = create_tensor(kFloat32, {1000});
  OwnedTensor second = create_tensor(kFloat32, {1000});
  const Array host = Array::poisoned(kFloat32, {1000}, kCompact, kCpu);
  const Array y = forest.poisoned_y();
  Step step(forest);
  const auto check_survival = [&](const auto& disturb) {
    const Graph graph(stream, [&] {
      disturb();
      step.enqueue(stream.get(), status.get());
    });
    REQUIRE(graph.replay(status.get()) == kOk);
    CHECK(step.mismatch(forest) == "");
  };

  SUBCASE("the refusal of whatever would wait") {
    check_survival([&] {
      const Failure refusal{SORUS_ERROR_VALUE, {"graph capture"}};
      Call call = forest.forward(y);
      call->stream = stream.get();
      CHECK(call.run() == Failure{SORUS_ERROR_VALUE, {"tree.forward", "graph capture", "status"}});
      CHECK(attempt(sorus_synchronize, device(), stream.get()) == refusal);
      CHECK(attempt(sorus_status_wait, status.get(), stream.get()) == refusal);
      CHECK(attempt(sorus_copy, &host.tensor(), first.get(), stream.get()) == refusal);
    });
  }
  SUBCASE("the creation of more statuses than were ever live before") {
    check_survival([&] {
      std::vector<OwnedStatus> statuses;
      while (statuses.size() < 1000) statuses.push_back(create_status());
      status = std::move(statuses.back());
      CHECK(attempt(sorus_status_poll, status.get()) == kOk);
    });
  }
  SUBCASE("deleters that a garbage collector may call at any time") {
    check_survival([&] {
      first.reset();
      std::thread([&] { second.reset(); }).join();
    });
  }
}

TEST_SUITE_END();

}  // namespace sorus::test
