// Arguments that do not fit together, and sizes past the limits.
#include "support/test.hpp"

namespace sorus::test::points {
namespace {

struct Described {
  DLDataType type;
  Shape shape;
};

// A call that is right until one of its inputs is replaced. Refused calls never read their data.
class Sound {
 public:
  Sound(std::string name, std::vector<Described> inputs)
      : name_(std::move(name)), inputs_(std::move(inputs)) {
    CHECK(infer(inputs_, {}, 0) == kOk);
  }

  void refuses(int input, const Described& replacement, int code, const std::string& phrase) const {
    std::vector<Described> inputs = inputs_;
    inputs[input] = replacement;
    CHECK(infer(inputs, {}, 0) == Failure{code, {name_, phrase, "expected", "found"}});
  }

  void refuses(const std::string& option, int64_t value) const {
    CHECK(infer(inputs_, option, value) ==
          Failure{SORUS_ERROR_VALUE, {option + ": expected", std::to_string(value)}});
  }

 private:
  [[nodiscard]] Outcome infer(const std::vector<Described>& inputs, const std::string& option,
                              int64_t value) const {
    std::vector<View> views;
    std::vector<const SorusTensor*> tensors;
    tensors.reserve(inputs.size());
    for (const auto& [type, shape] : inputs) {
      tensors.push_back(views.emplace_back(memory_->data, type, shape, Shape(shape.size())));
    }
    Call call(name_, {});
    call->inputs = tensors.data();
    call->input_count = static_cast<int32_t>(tensors.size());
    if (!option.empty()) call.option(option, integer(value));
    SorusShape shapes[4];
    return call.infer(shapes);
  }

  std::string name_;
  std::vector<Described> inputs_;
  Array memory_ = Array::of(kFloat64, {1}, {0});
};

constexpr int64_t kTooMany = int64_t{1} << 30;  // for two clouds

}  // namespace

TEST_SUITE_BEGIN("arguments");

TEST_CASE("arguments that do not make a flex layer are refused") {
  for (const std::string name : {"conv", "deconv", "conv_backward", "deconv_backward"}) {
    std::vector<Described> inputs = {{kFloat32, {2, 4, 10}},
                                     {kFloat32, {2, 3, 10}},
                                     {kInt32, {2, 5, 7}},
                                     {kFloat32, {3, 4, 6}},
                                     {kFloat32, {4, 6}}};
    const bool is_conv = name.starts_with("conv");
    if (name.ends_with("backward")) inputs.push_back({kFloat32, {2, 6, is_conv ? 7 : 10}});
    const Sound call("points.flex_" + name, inputs);
    call.refuses(0, {kFloat32, {4, 10}}, SORUS_ERROR_VALUE, "features");
    call.refuses(0, {kInt32, {2, 4, 10}}, SORUS_ERROR_TYPE, "features");
    call.refuses(0, {kFloat32, {2, 4, kTooMany}}, SORUS_ERROR_VALUE, "2^31");
    call.refuses(1, {kFloat32, {1, 3, 10}}, SORUS_ERROR_VALUE, "batch of 2");
    call.refuses(1, {kFloat32, {2, 10, 3}}, SORUS_ERROR_VALUE, "10 points");
    call.refuses(1, {kFloat32, {2, 0, 10}}, SORUS_ERROR_VALUE, "one coordinate");
    call.refuses(1, {kFloat64, {2, 3, 10}}, SORUS_ERROR_TYPE, "positions");
    call.refuses(2, {kInt32, {3, 5, 7}}, SORUS_ERROR_VALUE, "batch of 2");
    call.refuses(2, {kInt32, {2, 1 << 15, 1 << 15}}, SORUS_ERROR_VALUE, "2^31");
    call.refuses(2, {kFloat32, {2, 5, 7}}, SORUS_ERROR_TYPE, "neighbors");
    call.refuses(3, {kFloat32, {2, 4, 6}}, SORUS_ERROR_VALUE, "3 coordinates");
    call.refuses(3, {kFloat32, {3, 6, 4}}, SORUS_ERROR_VALUE, "4 input channels");
    call.refuses(3, {kFloat16, {3, 4, 6}}, SORUS_ERROR_TYPE, "theta");
    call.refuses(4, {kFloat32, {6}}, SORUS_ERROR_VALUE, "bias");
    call.refuses(4, {kFloat64, {4, 6}}, SORUS_ERROR_TYPE, "bias");
    if (inputs.size() == 5) continue;
    call.refuses(5, {kFloat32, {2, 6, is_conv ? 10 : 7}}, SORUS_ERROR_VALUE, "grad");
    call.refuses(5, {kFloat64, inputs[5].shape}, SORUS_ERROR_TYPE, "grad");
  }
}

TEST_CASE("arguments that do not make a pooling are refused") {
  const Sound forward("points.flex_pool", {{kFloat32, {2, 4, 10}}, {kInt32, {2, 5, 7}}});
  forward.refuses(0, {kInt64, {2, 4, 10}}, SORUS_ERROR_TYPE, "features");
  forward.refuses(1, {kInt32, {5, 7}}, SORUS_ERROR_VALUE, "neighbors");
  forward.refuses(1, {kInt32, {1, 5, 7}}, SORUS_ERROR_VALUE, "batch of 2");
  const Sound backward("points.flex_pool_backward", {{kInt32, {2, 4, 7}}, {kFloat32, {2, 4, 7}}});
  backward.refuses(0, {kFloat32, {2, 4, 7}}, SORUS_ERROR_TYPE, "winners");
  backward.refuses(1, {kFloat32, {2, 4, 8}}, SORUS_ERROR_VALUE, "grad");
  backward.refuses("n", -2);
  backward.refuses("n", kTooMany);
}

TEST_CASE("arguments that do not make a search are refused") {
  const Sound call("points.knn_ragged", {{kFloat32, {2, 3, 10}}, {kFloat32, {2, 3, 7}}, {kInt32, {2}}});
  call.refuses(0, {kFloat32, {3, 10}}, SORUS_ERROR_VALUE, "positions");
  call.refuses(0, {kInt32, {2, 3, 10}}, SORUS_ERROR_TYPE, "positions");
  call.refuses(0, {kFloat32, {2, 3, kTooMany}}, SORUS_ERROR_VALUE, "2^31");
  call.refuses(1, {kFloat32, {2, 7, 3}}, SORUS_ERROR_VALUE, "3 coordinates");
  call.refuses(1, {kFloat32, {1, 3, 7}}, SORUS_ERROR_VALUE, "batch of 2");
  call.refuses(1, {kFloat64, {2, 3, 7}}, SORUS_ERROR_TYPE, "queries");
  call.refuses(2, {kInt32, {3}}, SORUS_ERROR_VALUE, "lengths");
  call.refuses(2, {kFloat32, {2}}, SORUS_ERROR_TYPE, "lengths");
  call.refuses("k", -1);
  call.refuses("k", 2 * kTooMany);
}

TEST_SUITE_END();

}  // namespace sorus::test::points
