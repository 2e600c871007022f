// Arguments that do not make a forest, and sizes at the limits.
#include <tuple>

#include "hinge/forest.hpp"
#include "support/test.hpp"

namespace sorus::test::hinge {
namespace {

enum Input : uint8_t { kX, kThresholds, kOrdinals, kWeights, kGrad };

struct Replacement {
  Input input;
  DLDataType type;
  Shape shape;
};

// Refused calls never read their data, so any address will do for the tensors that are replaced.
void check_refused(const Forest& forest, const std::vector<Replacement>& replacements, Failure failure) {
  std::vector<const SorusTensor*> inputs{forest.x, forest.thresholds, forest.ordinals, forest.weights,
                                         forest.grad};
  std::vector<View> views;
  for (const auto& [input, type, shape] : replacements) {
    inputs[input] = views.emplace_back(forest.x->data, type, shape, Shape(shape.size()));
  }
  const Array y = forest.poisoned_y();
  failure.phrases.insert(failure.phrases.end(), {forest.problem.kind(), "expected", "found"});
  if (replacements.front().input != kGrad) {
    CHECK(Call(forest.problem.kind() + ".forward", {inputs[0], inputs[1], inputs[2], inputs[3]}, {y}).run() ==
          failure);
    CHECK(y.untouched());
  }
  CHECK(Call(forest.problem.kind() + ".backward", {inputs[0], inputs[1], inputs[2], inputs[3], inputs[4]})
            .run() == failure);
}

}  // namespace

TEST_SUITE_BEGIN("arguments");

TEST_CASE("shapes that do not make a forest are refused") {
  for (const bool fern : {false, true}) {
    const Forest forest(kSmall, {}, {.fern = fern});
    const int64_t nodes = forest.problem.nodes();
    const auto refuses = [&](const std::vector<Replacement>& replacements, const std::string& phrase) {
      check_refused(forest, replacements, {SORUS_ERROR_VALUE, {phrase}});
    };
    refuses({{kX, kFloat32, {5}}}, "x:");
    refuses({{kThresholds, kFloat32, {3 * nodes}}}, "thresholds");
    refuses({{kThresholds, kFloat32, {3, 4}}, {kOrdinals, kInt64, {3, 4}}}, "[3, 4");
    refuses({{kOrdinals, kInt64, {2, nodes}}}, "ordinals");
    refuses({{kWeights, kFloat32, {3, 3, 2}}}, "weights");
    refuses({{kWeights, kFloat32, {2, 4, 2}}}, "[");
    refuses({{kWeights, kFloat32, {3}}}, "weights");
    refuses({{kWeights, kFloat32, {3, 1, 2}}, {kThresholds, kFloat32, {3, 0}}, {kOrdinals, kInt64, {3, 0}}},
            "[3, ");
    refuses({{kGrad, kFloat32, {5, 3}}}, "grad: expected shape [5, 3, 2], found shape [5, 3]");
  }
}

TEST_CASE("a linear layer that does not fit is refused") {
  const Forest forest({5, 4, {}, 3, 2, {2}, 6});
  const auto& [x, thresholds, ordinals, weights] =
      std::tie(forest.x, forest.thresholds, forest.ordinals, forest.weights);
  const auto view = [&](DLDataType type, const Shape& shape) {
    return View(x->data, type, shape, Shape(shape.size()));
  };
  const auto forward = [&](const SorusTensor* linear, const SorusTensor* bias) {
    return Call("tree.linear_forward", {x, thresholds, ordinals, weights, linear, bias}).run();
  };
  CHECK(forward(view(kFloat32, {6, 4}), nullptr) ==
        Failure{SORUS_ERROR_VALUE, {"linear:", "3 trees", "[6, 4]"}});
  CHECK(forward(view(kFloat32, {3}), nullptr) == Failure{SORUS_ERROR_VALUE, {"linear:", "[3]"}});
  CHECK(forward(view(kFloat64, {6, 3}), nullptr) == Failure{SORUS_ERROR_TYPE, {"linear:", "like weights"}});
  CHECK(forward(forest.linear, view(kFloat32, {5})) == Failure{SORUS_ERROR_VALUE, {"bias:", "[6]", "[5]"}});
  CHECK(forward(nullptr, forest.bias) == Failure{SORUS_ERROR_TYPE, {"linear:"}});
  for (const char* name : {"tree.linear_backward", "tree.sparse_backward"}) {
    CHECK(Call(name, {x, thresholds, ordinals, weights, view(kFloat32, {5, 3, 2}), forest.linear}).run() ==
          Failure{SORUS_ERROR_VALUE, {"grad: expected shape [5, 6, 2]"}});
  }
}

TEST_CASE("a linear layer needs no bias") {
  Forest forest({5, 4, {}, 3, 2, {2}, 6});
  forest.problem.bias.assign(6, 0);
  forest.answer = solve(forest.problem);
  Call call = forest.forward();
  call->input_count = 5;
  REQUIRE(call.run() == kOk);
  CHECK(forest.mismatch(call) == "");
}

TEST_CASE("types that do not go together are refused") {
  const Forest forest;
  const auto refuses = [&](const std::vector<Replacement>& replacements, const std::string& phrase) {
    check_refused(forest, replacements, {SORUS_ERROR_TYPE, {phrase}});
  };
  refuses({{kX, kInt32, {5, 4}}}, "x:");
  refuses({{kX, kFloat64, {5, 4}}}, "float64");
  refuses({{kThresholds, kFloat16, {3, 3}}, {kWeights, kFloat16, {3, 4, 2}}}, "float16");
  refuses({{kX, kBfloat16, {5, 4}}, {kThresholds, kFloat16, {3, 3}}, {kWeights, kFloat16, {3, 4, 2}}},
          "float16");
  refuses({{kOrdinals, kFloat32, {3, 3}}}, "ordinals");
  refuses({{kOrdinals, kUint8, {3, 3}}}, "ordinals");
  refuses({{kWeights, kFloat64, {3, 4, 2}}}, "weights");
  refuses({{kGrad, kFloat16, {5, 3, 2}}}, "grad");
}

TEST_CASE("depth 30 is the limit") {
  const Forest forest(kSmall, {}, {.fern = true});
  const auto of_depth = [](int64_t depth) {
    return std::vector<Replacement>{{kThresholds, kFloat32, {3, depth}},
                                    {kOrdinals, kInt64, {3, depth}},
                                    {kWeights, kFloat32, {3, int64_t{1} << depth, 2}}};
  };
  check_refused(forest, of_depth(31), {SORUS_ERROR_VALUE, {"30"}});

  const View thresholds(forest.x->data, kFloat32, {3, 30}, {0, 0});
  const View ordinals(forest.x->data, kInt64, {3, 30}, {0, 0});
  const View weights(forest.x->data, kFloat32, {3, 1 << 30}, {0, 0});
  SorusShape shape;
  CHECK(Call("fern.forward", {forest.x, thresholds, ordinals, weights}).infer(&shape) == kOk);
}

TEST_CASE("a leaf has at most 2^28 outputs") {
  const Forest forest;
  check_refused(forest, {{kWeights, kFloat32, {3, 4, (1 << 28) + 1}}},
                {SORUS_ERROR_VALUE, {"weights", "2^28"}});

  const View weights(forest.x->data, kFloat32, {3, 4, 1 << 28}, {0, 0, 0});
  SorusShape shape;
  CHECK(Call("tree.forward", {forest.x, forest.thresholds, forest.ordinals, weights}).infer(&shape) == kOk);
}

TEST_CASE("a result may have 32 axes and no more") {
  const Forest forest({2, 3, Shape(15, 1), 2, 2, Shape(15, 1)}, {.x = kPadded});
  Call call = forest.forward();
  REQUIRE(call.run() == kOk);
  CHECK(forest.mismatch(call) == "");

  Shape longer = forest.problem.x_shape();
  longer.push_back(1);
  check_refused(forest, {{kX, kFloat32, longer}}, {SORUS_ERROR_VALUE, {"32"}});
}

TEST_CASE("a walk needs a channel") {
  const Forest forest({3, 0, {}, 1, 2, {}});
  CHECK(forest.forward().run() == Failure{SORUS_ERROR_VALUE, {"x:", "channel"}});
  CHECK(forest.backward().run() == Failure{SORUS_ERROR_VALUE, {"x:", "channel"}});
}

TEST_CASE("a vast batch of empty images takes no work") {
  if (!on_cpu()) return;
  constexpr int64_t kBatch = int64_t{1} << 40;
  const View nothing(nullptr, kFloat32, {kBatch, 1, 0});
  const Array one = Array::of(kFloat32, {1, 1}, {1});
  const Array ordinals = Array::of(kInt32, {1, 1}, {0});
  const Array weights = Array::of(kFloat32, {1, 2}, {10, 20});
  Call call("tree.linear_backward", {nothing, one, ordinals, weights, nothing, one});
  REQUIRE(call.run() == kOk);
  CHECK(call.values(4) == Values{0});
}

TEST_CASE("channels past 2^32 can be named") {
  constexpr int64_t kChannels = (int64_t{1} << 32) + 5;
  for (const int64_t batch : {3, 40000}) {
    const Array column = Array::of(kFloat32, {batch}, Values(batch, 3));
    const View x(column->data, kFloat32, {batch, kChannels}, {1, 0});
    const Array thresholds = Array::of(kFloat32, {1, 1}, {1});
    const Array weights = Array::of(kFloat32, {1, 2}, {10, 20});
    Array ordinals = Array::of(kInt64, {1, 1}, {kChannels - 1});
    Call call("tree.forward", {x, thresholds, ordinals, weights});
    REQUIRE(call.run() == kOk);
    CHECK(call.values(0) == Values(batch, 40));
    ordinals.assign({kChannels});
    CHECK(call.run() == Failure{SORUS_ERROR_INDEX, {std::to_string(kChannels)}});
  }
}

TEST_CASE("x may span more than 2^31 elements") {
  // Only two elements of this are ever touched, so the host never backs the rest.
  constexpr int64_t kFar = (int64_t{1} << 31) + 8;
  const OwnedTensor memory = create_tensor(kFloat16, {kFar + 1});
  const View ends(memory->dl_tensor.data, kFloat16, {2}, {kFar});
  must(sorus_copy, &ends.tensor(), &Array::of(kFloat16, {2}, {-1, 3}).tensor(), nullptr);
  const Array thresholds = Array::of(kFloat32, {1, 1}, {1});
  const Array weights = Array::of(kFloat32, {1, 2}, {10, 20});
  const Array last_channel = Array::of(kInt32, {1, 1}, {1});

  // Each axis of x in turn takes the long step, with few walks and with many.
  for (const int64_t many : {1, 20000}) {
    const auto forward = [&](const Shape& shape, const Shape& strides) {
      const View x(memory->dl_tensor.data, kFloat16, shape, strides);
      Call call("tree.forward", {x, thresholds, last_channel, weights});
      REQUIRE(call.run() == kOk);
      const Values y = call.values(0);
      return Values{y.front(), y.back()};
    };
    CHECK(forward({2, 2, many}, {kFar, 0, 0}) == Values{20, 40});
    CHECK(forward({2 * many, 2}, {0, kFar}) == Values{40, 40});
    CHECK(forward({many, 2, 2}, {0, 0, kFar}) == Values{20, 40});
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::hinge
