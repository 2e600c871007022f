#include "hinge/trial.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "hinge/sparse_result.hpp"
#include "support/random.hpp"
#include "support/test.hpp"

namespace sorus::test::hinge {
namespace {

const std::string kGradientNames[] = {"x", "thresholds", "weights", "linear", "bias"};

class Trial : Forest {
 public:
  using Forest::Forest;

  // A status makes the call deferred.
  void check_forward(SorusStatus* status = nullptr) const {
    const Array y = poisoned_y();
    Call call = forward(y);
    run(call, status);
    check_output("y", y, answer.y, status);
  }

  [[nodiscard]] uint32_t all_gradients() const { return problem.has_linear() ? 0b11111 : 0b111; }

  // Returns the gradients' bytes.
  std::vector<Bytes> check_backward(uint32_t needs, bool deterministic = false,
                                    SorusStatus* status = nullptr) const {
    CAPTURE(needs);
    CAPTURE(deterministic);
    const auto [dx, dthresholds, dweights] = poisoned_gradients();
    const Array dlinear = Array::poisoned(linear->dtype, problem.linear_shape(), output_layout);
    const Array dbias = Array::poisoned(bias->dtype, problem.bias_shape(), output_layout);
    Call call = backward({dx, dthresholds, dweights, dlinear, dbias});
    call.option("deterministic", integer(deterministic))->needs = needs;
    run(call, status);
    std::vector<Bytes> results;
    for (const Array* gradient : {&dx, &dthresholds, &dweights, &dlinear, &dbias}) {
      const size_t i = results.size();
      if ((needs >> i & 1) != 0) {
        check_output(kGradientNames[i], *gradient, answer.gradients.at(i), status);
      } else {
        CHECK_MESSAGE(gradient->untouched(), kGradientNames[i]);
      }
      results.push_back(deterministic ? gradient->bytes() : Bytes());
    }
    return results;
  }

  void check_deterministic() const {
    const bool repeats = check_backward(all_gradients(), true) == check_backward(all_gradients(), true);
    CHECK(repeats);
  }

  // Bit i of `dense` keeps gradient i dense.
  void check_sparse(uint32_t dense, bool deterministic = false) const {
    CAPTURE(dense);
    CAPTURE(deterministic);
    Call call = sparse_backward();
    call.option("deterministic", integer(deterministic));
    for (int i = 0; i < 3; ++i) call.option("dense_" + kGradientNames[i], integer(dense >> i & 1));
    run(call, nullptr);
    if (broken_node_ < 0) CHECK(sparse_mismatch(*this, call, dense) == "");
  }

  // Plants one fault that a walk reaches, and mends it again. Ordinals that none reaches stay bad throughout.
  void check_bad_ordinals() {
    std::vector<int64_t> reached;
    for (int64_t node = 0; node < std::ssize(answer.reached); ++node) {
      if (answer.reached[node]) {
        reached.push_back(node);
      } else {
        problem.ordinals[node] = bad_ordinal(node);
      }
    }
    const OwnedStatus status = create_status();
    if (!reached.empty() && !problem.grad.empty()) {
      Random random(variant.seed);
      broken_node_ = reached[random.below(std::ssize(reached))];
      const double good = std::exchange(problem.ordinals[broken_node_], bad_ordinal(random.bits()));
      Answer sound = std::exchange(answer, solve(problem));
      store_ordinals();
      INFO("with a bad ordinal at node ", broken_node_);
      check_forward();
      check_backward(all_gradients());
      check_sparse(0);
      INFO("deferred");
      check_forward(status.get());
      check_backward(all_gradients(), variant.seed % 2 == 0, status.get());
      problem.ordinals[std::exchange(broken_node_, -1)] = good;
      answer = std::move(sound);
    }
    store_ordinals();
    INFO("with only bad ordinals that no walk reaches");
    check_forward();
    check_backward(all_gradients(), false, status.get());
  }

  void check_inputs_untouched() const {
    for (const Array* input : {&x, &thresholds, &ordinals, &weights, &grad, &linear, &bias})
      CHECK(input->untouched());
  }

 private:
  [[nodiscard]] double bad_ordinal(uint64_t choice) const {
    // 2^32 would look like channel 0 to a kernel that narrowed it, and 2^16 to one that packed it.
    const double wraps = variant.index.bits == 64 ? 0x1p32 : 0x1p16;
    const double bad[] = {static_cast<double>(problem.channels), -1, wraps, -0x1p31};
    return bad[choice % std::size(bad)];
  }

  void run(Call& call, SorusStatus* status) const {
    const int base = variant.base;
    call->flags = base == 1 ? SORUS_ONE_BASED : 0;
    call->status = status;
    Outcome outcome = call.run();
    if (status != nullptr) {
      REQUIRE(outcome == kOk);
      outcome = attempt(sorus_status_wait, status, nullptr);
    }
    if (broken_node_ < 0) {
      REQUIRE(outcome == kOk);
      return;
    }
    const auto found = static_cast<int64_t>(problem.ordinals[broken_node_]) + base;
    CHECK(outcome == Failure{SORUS_ERROR_INDEX, {call.name(), "ordinals", "found " + std::to_string(found)}});
    CHECK(outcome.position() ==
          Shape{broken_node_ / problem.nodes() + base, broken_node_ % problem.nodes() + base});
  }

  void check_output(const std::string& name, const Array& found, const Expected& expected,
                    const SorusStatus* status) const {
    if (broken_node_ >= 0 && status == nullptr) {  // after an error, only the guards are promised
      CHECK_NOTHROW(std::ignore = found.bytes());
      return;
    }
    const std::string report = expected.mismatch(found.values(), found->dtype);
    CHECK_MESSAGE(report.empty(), (name + ": " + report));
  }

  int64_t broken_node_ = -1;
};

int variant_count(const Sizes& sizes) {
  // In elements, which the host's side of a trial handles at some tens of nanoseconds each.
  const int64_t budget = settings.reduced ? 400'000 : 2'000'000;
  const int64_t most = settings.reduced ? 2 : 2 * std::ssize(kAllTypes);
  const Problem shapes(sizes, false);
  const int64_t cost = 1 + count_of(shapes.x_shape()) + count_of(shapes.weight_shape()) +
                       count_of(shapes.y_shape()) + count_of(shapes.node_shape());
  const int64_t least = cost < 2 * budget || !settings.reduced ? 2 : 1;
  return static_cast<int>(std::clamp(budget / cost, least, most));
}

// float32 comes first. Where a case stops early, its seed decides which other types and kinds it gets.
Variant nth_variant(int n, uint64_t seed) {
  constexpr int kTypes = std::ssize(kAllTypes);
  const int slot = n % kTypes;
  const uint64_t type = slot == 0 ? 0 : 1 + (slot + seed / 8) % (kTypes - 1);
  return {.fern = (n + n / kTypes + seed) % 2 == 1,
          .types = kAllTypes[type],
          .index = (n / 2 + seed / 2) % 2 == 0 ? kInt64 : kInt32,
          .base = static_cast<int>((n / 3 + seed / 4) % 2),
          .seed = seed + n};
}

uint64_t seed_for(const Sizes& sizes, const Twists& twists) {
  uint64_t seed = twists.x + 256 * static_cast<uint64_t>(twists.data);
  for (const int64_t length : Problem(sizes, false).y_shape()) seed = Random(seed + length).bits();
  return (seed + sizes.channels + sizes.depth) % 1'000'000;
}

void run_variants(const Sizes& sizes, const Twists& twists, int variants, uint64_t seed) {
  for (int n = 0; n < variants; ++n) {
    const Variant variant = nth_variant(n, seed);
    INFO(variant.name(), ", linear outputs ", sizes.outputs);
    Trial trial(sizes, twists, variant);
    const uint32_t all = trial.all_gradients();
    trial.check_forward();
    trial.check_backward(all);
    trial.check_deterministic();
    trial.check_sparse(0);
    // The first two variants are a tree and a fern, in float32 and another type. They share the subsets,
    // and costly ones take few.
    if (n < 2) {
      Random random(variant.seed);
      for (int i = 0; i < (variants > 2 ? 6 : 2); ++i)
        trial.check_backward(1 + static_cast<uint32_t>(random.below(all - 1)), i % 2 == 1);
      trial.check_sparse(1 + static_cast<uint32_t>(random.below(6)), random.below(2) == 0);
      trial.check_bad_ordinals();
    }
    trial.check_inputs_untouched();
  }
}

}  // namespace

void run_case(const Sizes& sizes, const Twists& twists) {
  const uint64_t seed = seed_for(sizes, twists);
  const int variants = variant_count(sizes);
  run_variants(sizes, twists, variants, seed);
  if (sizes.outputs >= 0) return;
  // Infinities in several outputs make NaN or not according to the order of the sums.
  constexpr int64_t kOutputs[] = {1, 3, 1, 4, 6};
  Sizes mixed = sizes;
  mixed.outputs = twists.data == Data::kNonFinite ? 1 : kOutputs[seed / 16 % std::size(kOutputs)];
  run_variants(mixed, twists, (variants + 1) / 2, seed + 1);
}

}  // namespace sorus::test::hinge
