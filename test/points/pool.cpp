// Flex pooling and its gradient against their defining loops.
#include <algorithm>

#include "points/oracle.hpp"
#include "support/test.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::points {
namespace {

constexpr Layout kLayouts[] = {kCompact, kChannelsLast, kChannelsLast | kOffByOne, kBackwards | kGaps};

// Few values, so that there are ties.
Values draw_features(Random& random, int64_t count) {
  const double special[] = {std::nan(""), HUGE_VAL, -HUGE_VAL};
  Values features(count);
  for (double& value : features) {
    value = random.below(20) == 0 ? special[random.below(3)] : random.signed_fraction(3);
  }
  return features;
}

void run_trial(const Sizes& sizes, DLDataType type, Layout layout, DLDataType index, int base) {
  Random random(sizes.points + layout);
  const Shape shape = {sizes.clouds, sizes.inputs, sizes.points};
  const Shape pooled = {sizes.clouds, sizes.inputs, sizes.queries};
  const Values features = draw_features(random, count_of(shape));
  const Values neighbors = draw_neighbors(random, sizes);
  const Chosen expected = pool(sizes, features, neighbors);

  const Array given_features = Array::of(type, shape, features, layout);
  const Array given_neighbors = Array::of(index, sizes.neighbor_shape(), plus(neighbors, base), layout);
  for (const uint32_t needs : {0b11, 0b01, 0b10}) {
    const Array values = Array::poisoned(type, pooled, layout);
    const Array winners = Array::poisoned(index, pooled, layout);
    Call call("points.flex_pool", {given_features, given_neighbors}, {values, winners});
    call->flags = base == 1 ? SORUS_ONE_BASED : 0;
    call->needs = needs;
    REQUIRE(call.run() == kOk);
    CHECK((needs & 1 ? same(values.values(), expected.values) : values.untouched()));
    CHECK((needs & 2 ? winners.values() == plus(expected.points, base) : winners.untouched()));
  }

  const Values grad = draw(random, type, count_of(pooled));
  Expected gradient(count_of(shape), sizes.queries);
  for (int64_t at = 0; at < count_of(pooled); ++at) {
    const auto winner = static_cast<int64_t>(expected.points[at]);
    if (winner >= 0) gradient.add(at / sizes.queries * sizes.points + winner, grad[at]);
  }
  const Array given_winners = Array::of(index, pooled, plus(expected.points, base), layout);
  const Array given_grad = Array::of(type, pooled, grad, layout);
  for (const int deterministic : {0, 1}) {
    const Array result = Array::poisoned(type, shape, layout);
    Call call("points.flex_pool_backward", {given_winners, given_grad}, {result});
    call.option("deterministic", integer(deterministic))->flags = base == 1 ? SORUS_ONE_BASED : 0;
    if (sizes.points != sizes.queries) call.option("n", integer(sizes.points));
    REQUIRE(call.run() == kOk);
    CHECK(gradient.mismatch(result.values(), type) == "");
  }
}

void run_case(const Sizes& sizes) {
  INFO(sizes.name());
  for (int64_t n = 0; n < (settings.reduced ? 3 : 8); ++n) {
    const DLDataType type = kRealTypes[n < 2 ? 0 : (n + sizes.inputs) % 4];
    const Layout layout = kLayouts[(n + n / 4) % 4];
    INFO(name_of(type), " in layout ", layout);
    run_trial(sizes, type, layout, n % 3 == 0 ? kInt32 : kInt64, static_cast<int>(n / 2 % 2));
  }
}

}  // namespace

TEST_SUITE_BEGIN("pool");

TEST_CASE("pool: channels and rows on each side of a tile") {
  for (const int64_t channels : {1, 3, 4, 18, 64, 65, 132}) run_case({2, 67, 67, 5, channels});
  run_case({3, 100, 29, 9, 8});
  run_case({3, 29, 100, 1, 8});
  run_case({70, 1, 1, 2, 5});
  run_case({2, 3000, 3000, 4, 7, 0, 3, Wiring::kHubs});
}

TEST_CASE("pool: empty axes") {
  for (const Sizes& sizes : {Sizes{0, 5, 5, 3, 4}, Sizes{2, 0, 5, 3, 4}, Sizes{2, 5, 0, 3, 4},
                             Sizes{2, 5, 5, 0, 4}, Sizes{2, 5, 5, 3, 0}}) {
    run_case(sizes);
  }
}

TEST_CASE("pool: the gradient of countless empty planes takes no time") {
  const Shape shape = {INT32_MAX, 1 << 27, 0};
  const View winners(nullptr, kInt32, shape);
  const View grad(nullptr, kFloat32, shape);
  CHECK(Call("points.flex_pool_backward", {winners, grad}).option("deterministic", integer(1)).run() == kOk);
}

TEST_CASE("pool: a deterministic gradient of more planes than are sorted at once") {
  if (settings.reduced || on_cpu()) return;
  constexpr int64_t kPoints = 3'000'000;
  const Array winners = Array::of(kInt32, {2, 2, 2}, {5, 5, 0, 1, -1, 7, kPoints - 1, 0});
  const Array grad = Array::of(kFloat32, {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  Call call("points.flex_pool_backward", {winners, grad});
  REQUIRE(call.option("n", integer(kPoints)).option("deterministic", integer(1)).run() == kOk);
  const Values found = call.values(0);
  CHECK(std::ranges::count(found, 0.0) == 4 * kPoints - 6);
  CHECK(Values{found[5], found[kPoints], found[kPoints + 1], found[2 * kPoints + 7], found.back(),
               found[3 * kPoints]} == Values{3, 3, 4, 6, 7, 8});
}

TEST_CASE("pool: a deterministic gradient has the same bits on every run, for any number of threads") {
  Random random(1);
  const Sizes sizes = {2, 4000, 4000, 6, 0, 0, 3, Wiring::kHubs};
  const Array winners = Array::of(kInt32, sizes.neighbor_shape(), draw_neighbors(random, sizes));
  const Array grad = Array::of(kFloat32, sizes.neighbor_shape(), draw(random, kFloat32, 48000));
  Call call("points.flex_pool_backward", {winners, grad});
  REQUIRE(call.option("deterministic", integer(1)).run() == kOk);
  const Values first = call.values(0);
  for (const int threads : {1, 3, 7}) {
    const ThreadCount count(threads);
    REQUIRE(call.run() == kOk);
    CHECK(call.values(0) == first);
  }
}

TEST_CASE("pool: an index out of range is an error, or NaN if deferred") {
  const OwnedStatus status = create_status();
  const Array features = Array::of(kFloat32, {1, 1, 3}, {1, 2, 4});
  const auto check_fault = [&](Call& call, const std::string& argument, const Shape& position) {
    const Failure failure = {SORUS_ERROR_INDEX, {call.name(), argument}};
    const Outcome outcome = call.run();
    CHECK(outcome == failure);
    CHECK(outcome.position() == position);
    call->status = status.get();
    REQUIRE(call.run() == kOk);
    CHECK(attempt(sorus_status_wait, status.get(), nullptr) == failure);
  };
  for (const double bad : {3.0, -2.0, 0x1p32}) {
    const Array neighbors = Array::of(kInt64, {1, 2, 3}, {0, 1, -1, 1, bad, bad});
    Call forward("points.flex_pool", {features, neighbors});
    check_fault(forward, "neighbors", {0, 1, 1});
    CHECK(same(forward.values(0), {2, NAN, 0}));
    CHECK(forward.values(1) == Values{1, -1, -1});

    const Array winners = Array::of(kInt64, {1, 1, 3}, {2, bad, 2});
    for (const int deterministic : {0, 1}) {
      Call backward("points.flex_pool_backward", {winners, features});
      check_fault(backward.option("deterministic", integer(deterministic)), "winners", {0, 0, 1});
      CHECK(same(backward.values(0), {NAN, 0, 5}));
    }
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::points
