// Every operation, with each axis in turn empty, too long for a grid, or spread over too much for 32 bits.
#include <sys/mman.h>

#include "faults/every_operation.hpp"

namespace sorus::test::faults {
namespace {

// Visits examples with each axis of each input at this length, as far as the operation accepts that.
template <class Visit>
void for_each_stretch(const Example& start, int64_t length, int64_t most, Dice& dice, Visit visit) {
  for (int input = 0; input < std::ssize(start.inputs); ++input) {
    for (int axis = 0; start.inputs[input].given && axis < std::ssize(start.inputs[input].shape); ++axis) {
      std::optional<Example> example = stretch(start, input, axis, length, dice, most);
      if (!example) continue;
      INFO(example->text());
      fill(*example, dice);
      visit(*example);
    }
  }
}

// Addresses for 2^32 elements of 8 bytes. The host backs only the pages that are touched.
class Expanse {
 public:
  static constexpr int64_t kBytes = int64_t{33} << 30;

  Expanse() {
    if (on_cpu()) {
      data_ =
          mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      REQUIRE(data_ != MAP_FAILED);
    } else {
      tensor_ = create_tensor(kUint8, {kBytes});
      data_ = tensor_->dl_tensor.data;
    }
  }
  Expanse(const Expanse&) = delete;
  Expanse& operator=(const Expanse&) = delete;
  ~Expanse() {
    if (!tensor_) munmap(data_, kBytes);
  }

  // A view of this type and shape whose `axis` spans nearly all of it.
  [[nodiscard]] View spread(const SorusTensor* like, size_t axis) const {
    const Shape shape = test::shape_of(like);
    Shape strides(shape.size());
    int64_t step = 1;
    for (size_t other = shape.size(); other-- > 0;) {
      if (other != axis) strides[other] = std::exchange(step, step * shape[other]);
    }
    strides[axis] = (kBytes / size_of(like->dl_tensor.dtype) - step) / (shape[axis] - 1);
    return {data_, like->dl_tensor.dtype, shape, strides};
  }

 private:
  void* data_;
  OwnedTensor tensor_;
};

void check_far_strides(const SorusOperation& operation, Dice& dice, const Expanse& expanse) {
  for (int round = 0; round < rounds(12); ++round) {
    const auto [example, expected] = find_solved(operation, dice, round % 4 == 3 ? large() / 8 : kSmall, 1);
    for (int slot = 0; slot < operation.input_count + operation.output_count; ++slot) {
      const bool is_input = slot < operation.input_count;
      const int index = is_input ? slot : slot - operation.input_count;
      const SorusArgument& declared = (is_input ? operation.inputs : operation.outputs)[index];
      if ((declared.flags & SORUS_STRIDED) == 0 && round > 0) continue;  // the core packs these
      Trial trial(example, {.gives_outputs = true});
      SorusTensor* const near = (is_input ? trial.request.input_slots : trial.request.output_slots)[index];
      const Shape shape = near != nullptr ? test::shape_of(near) : Shape();
      if (count_of(shape) < 2) continue;
      size_t axis = dice.below(std::ssize(shape));
      while (shape[axis] == 1) axis = (axis + 1) % shape.size();
      INFO(example.text(), "; axis ", axis, " of ", std::string(declared.name), " is spread");

      const View far = expanse.spread(near, axis);
      must(sorus_copy, &far.tensor(), near, nullptr);
      std::ranges::replace(trial.request.input_slots, near, &far.tensor());
      std::ranges::replace(trial.request.output_slots, near, &far.tensor());
      trial.run();
      CHECK(mismatch(trial.result(), expected) == "");
    }
  }
}

}  // namespace

TEST_SUITE_BEGIN("sizes");

TEST_CASE("an axis may be longer than 65535" * doctest::skip(kIsSanitized)) {
  for_every_operation([](const SorusOperation& operation, Dice& dice) {
    constexpr int64_t kLength = 66'001;
    int tested = 0;
    for (int round = 0; tested == 0; ++round) {
      REQUIRE_MESSAGE(round < 20, "no axis could be that long");
      for_each_stretch(find_shapes(operation, dice, 24), kLength, 8 * kLength, dice,
                       [&](const Example& example) {
                         CHECK(mismatch(result_of(example, {.layouts = &dice}), reference(example)) == "");
                         ++tested;
                       });
    }
  });
}

TEST_CASE("an axis may be empty") {
  for_every_operation([](const SorusOperation& operation, Dice& dice) {
    for (int round = 0; round < rounds(4); ++round) {
      for_each_stretch(find_shapes(operation, dice, kSmall), 0, kSmall, dice, [&](const Example& example) {
        const Result expected = reference(example);
        CHECK_MESSAGE(is_about_data(expected.outcome.code), expected.outcome);
        CHECK(mismatch(result_of(example, {.layouts = &dice, .gives_outputs = true}), expected) == "");
      });
    }
  });
}

TEST_CASE("strides may reach past 2^32 elements" * doctest::skip(kIsSanitized)) {
  if (!on_cpu()) return;
  for_every_operation(
      [](const SorusOperation& operation, Dice& dice) { check_far_strides(operation, dice, Expanse()); });
}

TEST_SUITE_END();

TEST_CASE("strides may reach past 2^32 elements of a GPU" * doctest::test_suite("whole card") *
          doctest::skip()) {
  const Expanse expanse;
  for (const SorusOperation* operation : operations()) {
    Dice dice = dice_for(operation->name);
    check_far_strides(*operation, dice, expanse);
  }
}

}  // namespace sorus::test::faults
