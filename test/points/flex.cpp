// Flex convolution and deconvolution against their defining loops, in every regime of the kernels.
#include <algorithm>
#include <limits>
#include <numeric>

#include "points/oracle.hpp"
#include "support/test.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::points {
namespace {

constexpr uint32_t kAllGradients = 0b1111;
constexpr Layout kLayouts[] = {kCompact, kChannelsLast, kChannelsLast | kOffByOne, kBackwards | kGaps,
                               kChannelsLast | kPadded};

struct Variant {
  DLDataType data = kFloat32;
  DLDataType parameters = kFloat32;
  Layout layout = kCompact;
  DLDataType index = kInt32;
  int base = 0;
};

class Trial {
 public:
  Trial(const Layer& layer, const Variant& variant)
      : layer_(layer),
        variant_(variant),
        shapes_(layer.gradient_shapes()),
        features_(Array::of(variant.data, shapes_[0], layer.features, variant.layout)),
        positions_(Array::of(variant.parameters, shapes_[3], layer.positions, variant.layout)),
        neighbors_(Array::of(variant.index, layer.sizes.neighbor_shape(), plus(layer.neighbors, variant.base),
                             variant.layout)),
        theta_(Array::of(variant.parameters, shapes_[1], layer.theta, variant.layout)),
        bias_(Array::of(variant.parameters, shapes_[2], layer.bias)),
        grad_(Array::of(variant.data, layer.out_shape(), layer.grad, variant.layout)) {}

  [[nodiscard]] Values forward(SorusStatus* status = nullptr) {
    const Array out = Array::poisoned(variant_.data, layer_.out_shape(), variant_.layout);
    Call call(layer_.name(), {features_, positions_, neighbors_, theta_, bias_}, {out});
    run(call, status);
    return out.values();
  }

  // Those that are not needed are empty.
  [[nodiscard]] std::array<Values, 4> backward(uint32_t needs = kAllGradients,
                                               SorusStatus* status = nullptr) {
    const auto poisoned = [&](int i) { return Array::poisoned(type_of(i), shapes_[i], variant_.layout); };
    const Array outputs[] = {poisoned(0), poisoned(1), poisoned(2), poisoned(3)};
    Call call(layer_.name() + "_backward", {features_, positions_, neighbors_, theta_, bias_, grad_},
              {outputs[0], outputs[1], outputs[2], outputs[3]});
    call.option("deterministic", integer(1))->needs = needs;
    run(call, status);
    std::array<Values, 4> gradients;
    for (int i = 0; i < 4; ++i) {
      if ((needs >> i & 1) != 0) {
        gradients[i] = outputs[i].values();
      } else {
        CHECK(outputs[i].untouched());
      }
    }
    return gradients;
  }

  void check(const LayerAnswer& answer, uint32_t needs) {
    CAPTURE(needs);
    CHECK(answer.out.mismatch(forward(), variant_.data) == "");
    REQUIRE(outcome == kOk);
    const auto gradients = backward(needs);
    REQUIRE(outcome == kOk);
    for (int i = 0; i < 4; ++i) {
      CAPTURE(i);
      if ((needs >> i & 1) != 0) CHECK(answer.gradients[i].mismatch(gradients[i], type_of(i)) == "");
    }
  }

  Outcome outcome;

 private:
  [[nodiscard]] DLDataType type_of(int gradient) const {
    return gradient == 0 ? variant_.data : variant_.parameters;
  }

  void run(Call& call, SorusStatus* status) {
    call->flags = variant_.base == 1 ? SORUS_ONE_BASED : 0;
    call->status = status;
    outcome = call.run();
    if (status == nullptr) return;
    REQUIRE(outcome == kOk);
    outcome = attempt(sorus_status_wait, status, nullptr);
  }

  const Layer& layer_;
  Variant variant_;
  std::array<Shape, 4> shapes_;
  Array features_;
  Array positions_;
  Array neighbors_;
  Array theta_;
  Array bias_;
  Array grad_;
};

// float32 in both common layouts, and then other types and layouts in turn.
void run_case(const Sizes& sizes) {
  INFO(sizes.name());
  const auto seed = static_cast<uint64_t>(sizes.points + sizes.inputs + sizes.outputs + sizes.axes);
  const bool is_large = count_of(sizes.neighbor_shape()) * sizes.inputs * sizes.outputs > 1'000'000;
  for (uint64_t n = 0; n < (settings.reduced || is_large ? 4 : 8); ++n) {
    const DLDataType data = kRealTypes[n < 2 ? 0 : 1 + (n + seed) % 3];
    const DLDataType parameters = data.bits == 16 && (n + seed / 3) % 2 == 0 ? kFloat32 : data;
    const Layer layer(sizes, n % 2 == 0, data, parameters, seed + n);
    INFO(layer.name(), " of ", name_of(data), " and ", name_of(parameters));
    const LayerAnswer answer = solve(layer);
    for (uint64_t turn = 0; turn < 2; ++turn) {
      const Layout layout = kLayouts[n < 2 ? turn : (2 * n + turn + seed) % std::size(kLayouts)];
      CAPTURE(layout);
      Trial(layer,
            {data, parameters, layout, turn == 0 ? kInt32 : kInt64, static_cast<int>((n / 2 + turn) % 2)})
          .check(answer, turn == 0 ? kAllGradients : 1 + (seed + 4 * n) % kAllGradients);
    }
  }
}

bool has_nan(const Values& values) {
  return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
}

}  // namespace

TEST_SUITE_BEGIN("flex");

TEST_CASE("flex: any number of axes") {
  for (const int64_t axes : {1, 2, 3, 4, 7}) run_case({2, 37, 37, 5, 6, 9, axes});
}

TEST_CASE("flex: channels on each side of a vector, a pass and a band") {
  const std::pair<int64_t, int64_t> channels[] = {{1, 1},   {3, 4},   {4, 17},  {8, 7},    {16, 24}, {33, 40},
                                                  {64, 64}, {65, 12}, {96, 89}, {20, 131}, {200, 68}};
  for (const auto& [inputs, outputs] : channels) run_case({2, 35, 35, 3, inputs, outputs});
  run_case({1, 20, 20, 3, 100, 70, 5});
}

TEST_CASE("flex: fewer or more neighbourhoods than points, and any number of neighbours") {
  run_case({3, 100, 29, 9, 8, 5});
  run_case({3, 29, 100, 1, 8, 5});
  run_case({1, 64, 64, 8, 4, 4, 3, Wiring::kRandom});
  run_case({1, 50, 5, 300, 4, 5});
  run_case({70, 1, 1, 2, 4, 5});
}

TEST_CASE("flex: points that are everyone's neighbour or centre") {
  run_case({2, 500, 500, 7, 12, 5, 3, Wiring::kHubs});
  run_case({1, 300, 300, 5, 67, 2, 4, Wiring::kHubs});
}

TEST_CASE("flex: more tiles than a device takes at once") {
  if (settings.reduced) return run_case({3, 6000, 6000, 2, 2, 2});
  run_case({3, 9001, 9001, 3, 4, 5});
  run_case({1, 18000, 18000, 1, 1, 66, 1});
}

TEST_CASE("flex: empty axes") {
  for (const Sizes& sizes :
       {Sizes{0, 5, 5, 3, 4, 4}, Sizes{2, 0, 0, 3, 4, 4}, Sizes{2, 0, 5, 3, 4, 4}, Sizes{2, 5, 0, 3, 4, 4},
        Sizes{2, 5, 5, 0, 4, 4}, Sizes{2, 5, 5, 3, 0, 4}, Sizes{2, 5, 5, 3, 4, 0}}) {
    run_case(sizes);
  }
}

TEST_CASE("flex: each gradient alone, and each set of them") {
  for (const bool is_conv : {true, false}) {
    const Layer layer({2, 70, 50, 4, 5, 6}, is_conv, kFloat32, kFloat32, 1);
    const LayerAnswer answer = solve(layer);
    for (uint32_t needs = 1; needs <= kAllGradients; ++needs) Trial(layer, {}).check(answer, needs);
  }
}

TEST_CASE("flex: gradients agree with finite differences") {
  constexpr double kStep = 0x1p-10;
  const Variant exact = {kFloat64, kFloat64};
  for (const bool is_conv : {true, false}) {
    Layer layer({2, 5, 4, 3, 2, 3, settings.reduced ? 1 : 4}, is_conv, kFloat64, kFloat64, 2);
    const auto gradients = Trial(layer, exact).backward();
    Values* const inputs[] = {&layer.features, &layer.theta, &layer.bias, &layer.positions};
    for (int input = 0; input < 4; ++input) {
      for (size_t i = 0; i < inputs[input]->size(); ++i) {
        const auto loss_after = [&](double change) {
          (*inputs[input])[i] += change;
          const Values out = Trial(layer, exact).forward();
          return std::inner_product(out.begin(), out.end(), layer.grad.begin(), 0.0);
        };
        const double below = loss_after(-kStep);
        CHECK((loss_after(kStep) - below) / kStep == doctest::Approx(gradients[input][i]).epsilon(1e-8));
      }
    }
  }
}

TEST_CASE("flex: the same bits on every run, for any number of threads") {
  for (const bool is_conv : {true, false}) {
    const Layer layer({2, 2000, 2000, 6, 9, 7, 3, Wiring::kHubs}, is_conv, kFloat32, kFloat32, 3);
    Trial trial(layer, {});
    const auto first = std::pair(trial.forward(), trial.backward());
    for (const int threads : {1, 3, 7}) {
      const ThreadCount count(threads);
      CHECK((std::pair(trial.forward(), trial.backward()) == first));
    }
  }
}

TEST_CASE("flex: a neighbour out of range is an error, or NaN if deferred") {
  const OwnedStatus status = create_status();
  for (const bool is_conv : {true, false}) {
    for (const auto& [slot, bad] : {std::pair{0, 70.0}, {2, 70.0}, {0, -2.0}, {3, -0x1p40}, {1, 0x1p32}}) {
      Layer layer({2, 70, 50, 4, 5, 6, 3, Wiring::kRandom}, is_conv, kFloat32, kFloat32, 4);
      layer.neighbors[(4 + slot) * 50 + 9] = bad;
      const int base = slot % 2;
      const Failure failure = {
          SORUS_ERROR_INDEX,
          {layer.name(), "neighbors", "found " + std::to_string(std::llround(bad) + base)}};
      Trial trial(layer, {.index = kInt64, .base = base});
      for (SorusStatus* const deferral : {static_cast<SorusStatus*>(nullptr), status.get()}) {
        const Values out = trial.forward(deferral);
        CHECK(trial.outcome == failure);
        CHECK(trial.outcome.position() == Shape{1 + base, slot + base, 9 + base});
        const auto gradients = trial.backward(kAllGradients, deferral);
        CHECK(trial.outcome == failure);
        CHECK((has_nan(out) && std::ranges::all_of(gradients, has_nan)));
        CHECK_FALSE(has_nan({out.begin(), out.begin() + std::ssize(out) / 2}));
      }
      layer.neighbors[4 * 50 + 9] = -1;  // what a skipped row holds is not looked at
      Trial(layer, {.index = kInt64}).check(solve(layer), kAllGradients);
    }
  }
}

TEST_CASE("flex: a NaN position spoils just what it feeds") {
  for (const bool is_conv : {true, false}) {
    Layer layer({2, 90, 90, 3, 5, 6}, is_conv, kFloat32, kFloat32, 5);
    layer.positions[90 + 17] = NAN;
    Trial(layer, {}).check(solve(layer), kAllGradients);
  }
}

TEST_CASE("flex: padding that is in no neighbourhood may hold NaN") {
  for (const bool is_conv : {true, false}) {
    Layer layer({1, 70, 70, 3, 5, 6}, is_conv, kFloat32, kFloat32, 7);
    for (const int padding : {0, 33, 69}) {
      std::ranges::replace(layer.neighbors, padding, -1);
      layer.neighbors[padding] = -1;
      layer.features[70 + padding] = layer.positions[padding] = layer.grad[padding] = NAN;
    }
    const LayerAnswer answer = solve(layer);
    Trial trial(layer, {});
    trial.check(answer, kAllGradients);
    CHECK(std::ranges::none_of(trial.backward(), has_nan));
  }
}

TEST_CASE("flex: the largest float32 stays finite") {
  for (const bool is_conv : {true, false}) {
    Layer layer({1, 1, 1, 1, 1, 1, 1, Wiring::kRandom}, is_conv, kFloat32, kFloat32, 8);
    layer.features = {std::numeric_limits<float>::max()};
    layer.bias = {0.5};
    CHECK(Trial(layer, {}).forward()[0] == doctest::Approx(layer.features[0] / 2).epsilon(1e-6));
  }
}

TEST_CASE("flex: a NaN of any type and in any input reaches what it feeds") {
  for (const DLDataType type : kRealTypes) {
    for (const auto input : {&Layer::features, &Layer::theta, &Layer::bias, &Layer::grad}) {
      for (const bool is_conv : {true, false}) {
        Layer layer({1, 40, 40, 3, 5, 6, 3, Wiring::kRandom}, is_conv, type, type, 6);
        std::iota(layer.neighbors.begin(), layer.neighbors.begin() + 40, 0);  // each point is a centre
        (layer.*input)[7] = NAN;
        Trial(layer, {type, type}).check(solve(layer), kAllGradients);
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::points
