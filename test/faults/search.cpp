#include "faults/search.hpp"

#include <bit>

#include "faults/complaint.hpp"

namespace sorus::test::faults {
namespace {

constexpr int kMostAxes = 4;

struct Pin {
  int input = -1;
  int axis = 0;
  int64_t length = 0;
};

class Search {
 public:
  // New axes are at most `longest`.
  Search(Example start, Dice& dice, int64_t most, int64_t longest, Pin pin = {})
      : example(std::move(start)), dice_(dice), most_(most), longest_(longest), pin_(pin) {}

  Example example;

  void scramble() {
    for (int i = 0; i < std::ssize(example.inputs); ++i) {
      Operand& input = example.inputs[i];
      input.given = (example.operation->inputs[i].flags & SORUS_OPTIONAL) == 0 || dice_.one_in(2);
      input.type = any_type();
      input.shape = any_shape();
    }
    for (int i = 0; i < std::ssize(example.options); ++i) redraw_option(i);
    example.needs = example.all_outputs() & (dice_.one_in(3) ? dice_.bits() : ~0U);
  }

  // False if it gets stuck.
  bool mend() {
    constexpr int kMostSteps = 400;
    constexpr int kPatience = 50;
    for (int step = 0, blamed = -1, repeats = 0; step < kMostSteps && repeats < kPatience; ++step) {
      hold_pin();
      PerArgument<SorusShape> outputs;
      const Outcome outcome = infer(outputs);
      if (outcome.code == SORUS_OK) {
        const std::optional<Shape> oversized = find_oversized(outputs);
        if (!oversized) return true;
        if (!shrink(*oversized)) return false;
        continue;
      }
      const Complaint complaint(*example.operation, outcome);
      repeats = std::exchange(blamed, complaint.input) == complaint.input ? repeats + 1 : 0;
      answer(complaint);
    }
    return false;
  }

 private:
  Outcome infer(PerArgument<SorusShape>& outputs) const {
    alignas(16) static char never_read[16];
    Request request(example);
    request.flags &= ~uint32_t{SORUS_REVERSED_AXES};  // which would reverse the shapes in messages
    std::vector<View> views;
    for (size_t i = 0; i < example.inputs.size(); ++i) {
      const Operand& input = example.inputs[i];
      if (input.given)
        request.input_slots[i] = views.emplace_back(never_read, input.type, input.shape, Shape{}, kCpu);
    }
    return attempt(sorus_infer, example.operation, &request, outputs.data());
  }

  void answer(const Complaint& complaint) {
    if (complaint.input >= 0 && complaint.code == SORUS_ERROR_TYPE) {
      example.inputs[complaint.input].type = any_type();
    } else if (complaint.input >= 0) {
      reshape(example.inputs[complaint.input].shape, complaint);
    } else if (complaint.option >= 0 && complaint.list && dice_.one_in(2)) {
      Setting& setting = example.options[complaint.option];
      setting.given = true;
      setting.list = *complaint.list;
    } else if (complaint.option >= 0 && !dice_.one_in(4)) {
      redraw_option(complaint.option);
    } else if (!example.options.empty() && !dice_.one_in(4)) {
      redraw_option(static_cast<int>(dice_.below(std::ssize(example.options))));
    } else {
      example.needs = example.all_outputs();
    }
  }

  void reshape(Shape& shape, const Complaint& complaint) {
    const Shape& hints = complaint.numbers;
    if (complaint.list && complaint.expected.contains("shape [")) {
      shape = *complaint.list;
    } else if (!hints.empty() && dice_.one_in(3)) {
      shape.resize(std::max(shape.size(), hints.size()));
      std::ranges::copy(hints, shape.begin());
    } else if (!shape.empty() && !dice_.one_in(3)) {
      dice_.among(shape) = !hints.empty() && dice_.one_in(2) ? dice_.among(hints) : any_length(longest_);
    } else if (dice_.one_in(2)) {
      shape = any_shape();
    } else if (shape.size() >= kMostAxes || (!shape.empty() && dice_.one_in(2))) {
      shape.pop_back();
    } else {
      shape.push_back(any_length(longest_));
    }
  }

  void redraw_option(int index) {
    const SorusOption& declared = example.operation->options[index];
    Setting& setting = example.options[index] = {};
    setting.given = !dice_.one_in(declared.kind == SORUS_OPTION_INTS ? 4 : 3);
    switch (declared.kind) {
      case SORUS_OPTION_BOOL:
        setting.integer = dice_.below(2);
        break;
      case SORUS_OPTION_CHOICE:
        setting.integer = dice_.below(declared.choice_count);
        break;
      case SORUS_OPTION_INT:
        setting.integer = dice_.one_in(2) ? dice_.below(8) - 4 : any_length(longest_);
        break;
      case SORUS_OPTION_REAL:
        setting.real = dice_.one_in(2) ? 0 : static_cast<double>(dice_.below(9) - 4) / 2;
        break;
      default:
        setting.list = any_shape();
    }
  }

  // The lengths of a tensor that is too large, or of two that may make too much work together.
  [[nodiscard]] std::optional<Shape> find_oversized(const PerArgument<SorusShape>& outputs) const {
    constexpr double kMostWorkForElement = 64;
    std::vector<Shape> shapes;
    for (const Operand& input : example.inputs) {
      if (input.given) shapes.push_back(input.shape);
    }
    for (int i = 0; i < example.operation->output_count; ++i) {
      if (outputs[i].ndim >= 0) shapes.push_back(shape_of(outputs[i]));
    }
    for (Shape& shape : shapes) {
      if (count_of(shape) > most_) return shape;
      std::ranges::sort(shape);
    }
    for (size_t pair = 0; pair < shapes.size() * shapes.size(); ++pair) {
      Shape lengths;
      std::ranges::set_union(shapes[pair / shapes.size()], shapes[pair % shapes.size()],
                             std::back_inserter(lengths));
      double work = 1;
      for (const int64_t length : lengths) work *= static_cast<double>(length);
      if (work > kMostWorkForElement * static_cast<double>(most_)) return lengths;
    }
    return std::nullopt;
  }

  // A length that follows from another, such as 2^depth, shrinks only with that one.
  bool shrink(Shape lengths) {
    if (dice_.one_in(3)) lengths = dice_.among(example.inputs).shape;
    std::erase_if(lengths, [&](int64_t length) { return length < 2 || length == pin_.length; });
    if (lengths.empty()) return !dice_.one_in(4);
    const int64_t length = dice_.among(lengths);
    example.replace_length(length, any_length(std::min(length - 1, longest_)));
    return true;
  }

  void hold_pin() {
    if (pin_.input < 0) return;
    Shape& shape = example.inputs[pin_.input].shape;
    if (std::ssize(shape) <= pin_.axis) shape.resize(pin_.axis + 1, 1);
    shape[pin_.axis] = pin_.length;
  }

  // Mostly short, and otherwise often next to a power of 2.
  int64_t any_length(int64_t longest) {
    if (dice_.one_in(64)) return 0;
    if (!dice_.one_in(3)) return 1 + dice_.below(std::min<int64_t>(longest, dice_.one_in(2) ? 3 : 9));
    const int64_t power = int64_t{1} << dice_.below(std::bit_width<uint64_t>(longest));
    return std::clamp<int64_t>(power + (dice_.one_in(2) ? dice_.below(3) - 1 : dice_.below(power)), 1,
                               longest);
  }

  Shape any_shape() {
    Shape shape(dice_.one_in(2) ? 2 + dice_.below(2) : dice_.below(kMostAxes + 1));
    for (int64_t& length : shape) length = any_length(longest_);
    return shape;
  }

  DLDataType any_type() {
    constexpr int64_t kCommonTypes = 6;
    if (dice_.one_in(3)) return dice_.among(example.inputs).type;
    return dice_.one_in(2) ? kElementTypes[dice_.below(kCommonTypes)] : dice_.among(kElementTypes);
  }

  Dice& dice_;
  int64_t most_;
  int64_t longest_;
  Pin pin_;
};

}  // namespace

Example find_shapes(const SorusOperation& operation, Dice& dice, int64_t most) {
  constexpr int kMostStarts = 500;
  Search search({.operation = &operation,
                 .inputs = std::vector<Operand>(operation.input_count),
                 .options = std::vector<Setting>(operation.option_count),
                 .flags = static_cast<uint32_t>(dice.one_in(3) ? dice.below(4) : 0),
                 .in_place = dice.one_in(2)},
                dice, most, most);
  for (int start = 0; start < kMostStarts; ++start) {
    search.scramble();
    if (search.mend()) return search.example;
  }
  throw std::runtime_error(std::string("found no arguments that ") + operation.name + " accepts");
}

std::optional<Example> stretch(Example example, int input, int axis, int64_t length, Dice& dice,
                               int64_t most) {
  constexpr int64_t kLongestOther = 3;
  if (const int64_t before = example.inputs[input].shape[axis]; before > kLongestOther) {
    example.replace_length(before, length);
  }
  const auto mended = [&](Example start) {
    Search search(std::move(start), dice, most, kLongestOther, {input, axis, length});
    return search.mend() ? std::optional(search.example) : std::nullopt;
  };
  const auto axes_as_long = [&](const Example& each) {
    int64_t count = 0;
    for (const Operand& operand : each.inputs) count += std::ranges::count(operand.shape, length);
    return count;
  };
  // Axes that have the length only by chance are cut back, or the work might be its square.
  std::optional<Example> best = mended(std::move(example));
  for (size_t other = 0; best && other < best->inputs.size(); ++other) {
    for (size_t at = 0; at < best->inputs[other].shape.size(); ++at) {
      if (best->inputs[other].shape[at] != length) continue;
      Example shorter = *best;
      shorter.inputs[other].shape[at] = kLongestOther;
      const std::optional<Example> found = mended(shorter);
      if (found && axes_as_long(*found) < axes_as_long(*best)) best = found;
    }
  }
  return best;
}

}  // namespace sorus::test::faults
