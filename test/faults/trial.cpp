#include "faults/trial.hpp"

#include <cmath>
#include <sstream>

namespace sorus::test::faults {
namespace {

Layout any_layout(Dice& dice) {
  Layout layout = kCompact;
  if (dice.one_in(4)) return dice.one_in(2) ? kOffByOne : layout;
  for (const Layout twist : {kTransposed, kChannelsLast, kBackwards, kGaps, kPadded, kOffByOne}) {
    if (dice.one_in(4)) layout |= twist;
  }
  return layout;
}

View host_view(const Bytes& elements, DLDataType type, const Shape& shape, const Shape& strides = {}) {
  return {const_cast<unsigned char*>(elements.data()), type, shape, strides, kCpu};
}

// The corner of a buffer that has this shape.
Bytes cropped(const Operand& buffer, const Shape& shape) {
  if (buffer.shape == shape) return buffer.elements;
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * buffer.shape[axis];
  Bytes corner(count_of(shape) * size_of(buffer.type));
  must(sorus_copy, &host_view(corner, buffer.type, shape).tensor(),
       &host_view(buffer.elements, buffer.type, shape, strides).tensor(), nullptr);
  return corner;
}

// The first element that differs, or -1.
int64_t first_difference(DLDataType type, const Bytes& found, const Bytes& expected) {
  if (found == expected) return -1;
  if (!has_reals(type)) return (std::ranges::mismatch(found, expected).in1 - found.begin()) / size_of(type);
  const Values ours = decode(part_of(type), found);
  const Values theirs = decode(part_of(type), expected);
  double largest = 0;
  for (const double value : theirs)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const double slack = 4 * unit_roundoff(part_of(type)) * largest;
  for (size_t i = 0; i < ours.size(); ++i) {
    const bool alike = ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]));
    if (!alike && !(std::abs(ours[i] - theirs[i]) <= slack))
      return static_cast<int64_t>(i) / (type.code == kDLComplex ? 2 : 1);
  }
  return -1;
}

}  // namespace

Trial::Trial(const Example& example, const Manner& manner)
    : request(example), example_(example), manner_(manner) {
  for (int i = 0; i < request.input_count; ++i) {
    if (!example.inputs[i].given) continue;
    inputs_[i] = &place(example.inputs[i]);
    assign(*inputs_[i], example.inputs[i]);
    request.input_slots[i] = inputs_[i]->tensor();
  }
  must(sorus_infer, example.operation, &request, shapes_.data());
  for (int i = 0; i < request.output_count; ++i) {
    if (shapes_[i].ndim < 0) continue;
    const int under = example.input_under(i);
    // A buffer needs the output that counts its entries, and nothing declares which that is.
    const bool may_be_given = shapes_[i].dynamic_axis < 0 || example.needs == example.all_outputs();
    if (under < 0 && !(manner.gives_outputs && may_be_given)) continue;
    Placed& output = under >= 0 ? *inputs_[under] : place({true, shapes_[i].dtype, shape_of(shapes_[i]), {}});
    if (shapes_[i].dynamic_axis >= 0 && !output.guarded) {  // all of it is read back, used or not
      const Shape shape = shape_of(shapes_[i]);
      assign(output, {true, shapes_[i].dtype, shape, Bytes(count_of(shape) * size_of(shapes_[i].dtype))});
    }
    output.is_output = true;
    request.output_slots[i] = output.tensor();
  }
  if (manner.deferred) status_ = create_status(manner.where);
  request.status = status_.get();
  request.stream = manner.stream;
  request.allocator = manner.allocator;
  must(sorus_stream_order, manner.where, manner.stream, nullptr);
}

Trial::Placed& Trial::place(const Operand& operand) {
  Placed& placed = placed_.emplace_back();
  if (manner_.layouts != nullptr && count_of(operand.shape) > 0) {
    const Layout layout = any_layout(*manner_.layouts) | operand.repeats;
    placed.guarded = Array::poisoned(operand.type, operand.shape, layout, manner_.where);
  } else {
    placed.exact = create_tensor(operand.type, operand.shape, manner_.where);
  }
  return placed;
}

void Trial::assign(Placed& placed, const Operand& operand) {
  if (placed.guarded) return placed.guarded->assign_bytes(operand.elements);
  must(sorus_copy, placed.tensor(), &host_view(operand.elements, operand.type, operand.shape).tensor(),
       nullptr);
}

void Trial::restore_inputs() {
  must(sorus_synchronize, manner_.where, manner_.stream);
  for (int i = 0; i < request.input_count; ++i) {
    if (inputs_[i] != nullptr && inputs_[i]->is_output) assign(*inputs_[i], example_.inputs[i]);
  }
}

void Trial::free_outputs() {
  for (int i = 0; i < request.output_count; ++i) {
    if (created_[i]) request.output_slots[i] = nullptr;
  }
  created_ = {};
}

Outcome Trial::run() { return start().code == SORUS_OK ? finish() : outcome_; }

Outcome Trial::start() {
  free_outputs();
  const PerArgument<SorusTensor*> given = request.output_slots;
  outcome_ = attempt(sorus_call, example_.operation, &request);
  for (int i = 0; i < request.output_count; ++i) {
    const bool is_new = outcome_.code == SORUS_OK && given[i] == nullptr && shapes_[i].ndim >= 0;
    if (is_new != (request.output_slots[i] != given[i])) {
      throw std::logic_error("output " + std::to_string(i) + (is_new ? " was not created" : " was replaced"));
    }
    if (is_new) created_[i].reset(request.output_slots[i]);
  }
  return outcome_;
}

Outcome Trial::finish() {
  return outcome_ = status_ ? attempt(sorus_status_wait, status_.get(), manner_.stream)
                            : attempt(sorus_synchronize, manner_.where, manner_.stream);
}

Bytes Trial::bytes_of(const SorusTensor* tensor) const {
  const DLDataType type = tensor->dl_tensor.dtype;
  Bytes elements(count_of(test::shape_of(tensor)) * size_of(type));
  must(sorus_copy, &host_view(elements, type, test::shape_of(tensor)).tensor(), tensor, manner_.stream);
  return elements;
}

Result Trial::result() const {
  must(sorus_synchronize, manner_.where, manner_.stream);
  const bool refused = outcome_.code == SORUS_ERROR_TYPE || outcome_.code == SORUS_ERROR_VALUE;
  for (const Placed& placed : placed_) {
    if (!placed.guarded) continue;
    if (placed.is_output && !refused) {
      std::ignore = placed.guarded->bytes();
    } else if (!placed.guarded->untouched()) {
      throw std::runtime_error(placed.is_output ? "a refused call wrote to an output"
                                                : "an input was changed");
    }
  }
  Result result{outcome_, {}};
  for (int i = 0; i < request.output_count && outcome_.code == SORUS_OK; ++i) {
    const SorusTensor* output = request.output_slots[i];
    result.outputs.push_back(
        output == nullptr ? Operand{false, {}, {}, {}}
                          : Operand{true, output->dl_tensor.dtype, test::shape_of(output), bytes_of(output)});
  }
  return result;
}

Result reference(const Example& example) {
  Trial trial(example, {.where = kCpu});
  trial.run();
  return trial.result();
}

std::string mismatch(const Result& found, const Result& expected) {
  std::ostringstream text;
  if (found.outcome.code != expected.outcome.code) {
    text << "expected " << expected.outcome << ", found " << found.outcome;
    return text.str();
  }
  for (size_t i = 0; i < expected.outputs.size(); ++i) {
    const Operand& ours = found.outputs[i];
    const Operand& theirs = expected.outputs[i];
    if (ours.given != theirs.given || !std::ranges::equal(ours.shape, theirs.shape, std::greater_equal())) {
      text << "output " << i << " is missing or too small. ";
    } else if (theirs.given) {
      const int64_t at = first_difference(theirs.type, cropped(ours, theirs.shape), theirs.elements);
      if (at >= 0) text << "output " << i << " differs from element " << at << " on. ";
    }
  }
  return text.str();
}

}  // namespace sorus::test::faults
