#include "hinge/trial.hpp"

#include <algorithm>

#include "support/random.hpp"
#include "support/test.hpp"

namespace sorus::test::hinge {
namespace {

// Leaves in `values` what the array really holds, after rounding and any zero strides.
Array place(DLDataType type, const Shape& shape, Values& values, Layout layout) {
  Array array = Array::of(type, shape, values, layout);
  values = array.values();
  array.tensor().flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  return array;
}

void check_values(const char* name, const Array& found, const Expected& expected) {
  const std::string mismatch = expected.mismatch(found.values(), found->dtype);
  CHECK_MESSAGE(mismatch.empty(), (name + (": " + mismatch)));
}

int variant_count(const Sizes& sizes) {
  // In elements, which the host's side of a trial handles at some tens of nanoseconds each.
  const int64_t budget = settings.reduced ? 400'000 : 2'000'000;
  const int64_t most = settings.reduced ? 2 : 2 * std::ssize(kAllTypes);
  const Problem shapes(sizes, false);
  const int64_t cost = 1 + count_of(shapes.x_shape()) + count_of(shapes.weight_shape()) +
                       count_of(shapes.y_shape()) + count_of(shapes.node_shape());
  const int64_t least = cost < 2 * budget ? 2 : 1;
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

}  // namespace

std::string Variant::name() const {
  return std::string(fern ? "fern" : "tree") + ", " + name_of(types.data) + " x, " +
         name_of(types.parameters) + " parameters, " + name_of(index) + " ordinals from " +
         std::to_string(base);
}

Trial::Trial(const Sizes& sizes, const Twists& twists, const Variant& variant)
    : variant_(variant),
      output_layout_(twists.outputs),
      problem_(make_problem(sizes, variant.fern, variant.types, twists.data, variant.seed)),
      x_(place(variant.types.data, problem_.x_shape(), problem_.x, twists.x)),
      thresholds_(
          place(variant.types.parameters, problem_.node_shape(), problem_.thresholds, twists.parameters)),
      ordinals_(place(variant.index, problem_.node_shape(), problem_.ordinals,
                      twists.parameters & ~(kSameRows | kSameColumns))),
      weights_(place(variant.types.parameters, problem_.weight_shape(), problem_.weights, twists.parameters)),
      grad_(place(variant.types.data, problem_.y_shape(), problem_.grad, twists.grad)),
      answer_(solve(problem_)) {
  store_ordinals();
}

void Trial::store_ordinals() {
  Values stored = problem_.ordinals;
  for (double& ordinal : stored) ordinal += variant_.base;
  ordinals_.assign(stored);
}

Outcome Trial::run(Call& call, SorusStatus* status) const {
  call->flags = variant_.base == 1 ? SORUS_ONE_BASED : 0;
  call->status = status;
  const Outcome outcome = call.run();
  if (status == nullptr) return outcome;
  REQUIRE(outcome == kOk);
  return attempt(sorus_status_wait, status, nullptr);
}

void Trial::check_fault(const Outcome& outcome, const std::string& operation) const {
  if (broken_node_ < 0) {
    REQUIRE(outcome == kOk);
    return;
  }
  const int base = variant_.base;
  const std::string found = std::to_string(static_cast<int64_t>(problem_.ordinals[broken_node_]) + base);
  CHECK(outcome == Failure{SORUS_ERROR_INDEX, {operation, "ordinals", found}});
  CHECK(outcome.position() ==
        Shape{broken_node_ / problem_.nodes() + base, broken_node_ % problem_.nodes() + base});
}

void Trial::check_forward(SorusStatus* status) const {
  const std::string operation = problem_.kind() + ".forward";
  const Array y = Array::poisoned(variant_.types.data, problem_.y_shape(), output_layout_);
  Call call(operation, {x_, thresholds_, ordinals_, weights_}, {y});
  check_fault(run(call, status), operation);
  if (broken_node_ < 0 || status != nullptr) {
    check_values("y", y, answer_.y);
  } else {
    CHECK_NOTHROW(std::ignore = y.bytes());
  }
}

void Trial::check_backward(uint32_t needs, SorusStatus* status) const {
  CAPTURE(needs);
  const std::string operation = problem_.kind() + ".backward";
  const char* const names[] = {"dx", "dthresholds", "dweights"};
  const Array gradients[] = {Array::poisoned(x_->dtype, problem_.x_shape(), output_layout_),
                             Array::poisoned(thresholds_->dtype, problem_.node_shape(), output_layout_),
                             Array::poisoned(weights_->dtype, problem_.weight_shape(), output_layout_)};
  Call call(operation, {x_, thresholds_, ordinals_, weights_, grad_},
            {gradients[0], gradients[1], gradients[2]});
  call->needs = needs;
  check_fault(run(call, status), operation);
  for (int i = 0; i < 3; ++i) {
    if ((needs >> i & 1) == 0) {
      CHECK_MESSAGE(gradients[i].untouched(), std::string(names[i]));
    } else if (broken_node_ < 0 || status != nullptr) {
      check_values(names[i], gradients[i], answer_.gradients.at(i));
    } else {
      CHECK_NOTHROW(std::ignore = gradients[i].bytes());
    }
  }
}

void Trial::check_inputs_untouched() const {
  for (const Array* input : {&x_, &thresholds_, &ordinals_, &weights_, &grad_}) CHECK(input->untouched());
}

double Trial::bad_ordinal(uint64_t choice) const {
  // 2^32 would look like channel 0 to a kernel that narrowed it, and 2^16 to one that packed it.
  const double wraps = variant_.index.bits == 64 ? 0x1p32 : 0x1p16;
  const double bad[] = {static_cast<double>(problem_.channels), -1, wraps, -0x1p31};
  return bad[choice % std::size(bad)];
}

void Trial::break_unreached_ordinals() {
  for (size_t node = 0; node < answer_.reached.size(); ++node) {
    if (!answer_.reached[node]) problem_.ordinals[node] = bad_ordinal(node);
  }
  store_ordinals();
}

void Trial::check_bad_ordinal() {
  std::vector<int64_t> reached;
  for (int64_t node = 0; node < std::ssize(answer_.reached); ++node) {
    if (answer_.reached[node]) reached.push_back(node);
  }
  if (reached.empty() || problem_.width() == 0) return;

  Random random(variant_.seed);
  broken_node_ = reached[random.below(std::ssize(reached))];
  const double good = std::exchange(problem_.ordinals[broken_node_], bad_ordinal(random.bits()));
  Answer sound = std::exchange(answer_, solve(problem_));
  store_ordinals();
  const OwnedStatus status = create_status();
  {
    INFO("with a bad ordinal at node ", broken_node_);
    check_forward();
    check_backward();
    INFO("deferred");
    check_forward(status.get());
    check_backward(kAllGradients, status.get());
  }

  problem_.ordinals[std::exchange(broken_node_, -1)] = good;
  answer_ = std::move(sound);
  store_ordinals();
  INFO("after a bad ordinal");
  check_forward();
  check_backward(kAllGradients, status.get());
}

void run_case(const Sizes& sizes, const Twists& twists) {
  const uint64_t seed = seed_for(sizes, twists);
  const int variants = variant_count(sizes);
  for (int n = 0; n < variants; ++n) {
    const Variant variant = nth_variant(n, seed);
    INFO(variant.name());
    Trial trial(sizes, twists, variant);
    trial.check_forward();
    trial.check_backward();
    // The first two variants are a tree and a fern, in float32 and another type.
    if (n < 2) {
      for (uint32_t needs = 1; needs < Trial::kAllGradients; ++needs) {
        if (variants > 2 || needs % 2 == (seed + n) % 2) trial.check_backward(needs);
      }
      INFO("with bad ordinals that no walk reaches");
      trial.break_unreached_ordinals();
      trial.check_bad_ordinal();
    }
    trial.check_inputs_untouched();
  }
}

}  // namespace sorus::test::hinge
