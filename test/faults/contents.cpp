// The elements of an example's inputs.
#include <cstring>
#include <limits>

#include "faults/complaint.hpp"
#include "faults/search.hpp"
#include "faults/trial.hpp"

namespace sorus::test::faults {
namespace {

// The ways in which indices come: in any order, as distinct columns in order, and as the bounds of rows.
enum Order { kScattered, kCounting, kBounds, kOrders };

void put_integer(Operand& operand, int64_t at, int64_t value) {
  const int64_t bytes = size_of(operand.type);
  if (operand.type.code == kDLBool) value &= 1;
  std::memcpy(&operand.elements[at * bytes], &value, bytes);
}

void put_real(Operand& operand, int64_t at, double value) {
  const Bytes part = encode(part_of(operand.type), {value});
  std::ranges::copy(part, &operand.elements[at * size_of(operand.type)]);
}

// Makes the elements repeat as the operand says that they do.
void repeat(Operand& operand) {
  if (operand.repeats == kCompact || operand.elements.empty()) return;
  Array array = Array::poisoned(operand.type, operand.shape, operand.repeats, kCpu);
  array.assign_bytes(operand.elements);
  operand.elements = array.bytes();
}

void fill_indices(Operand& operand, Dice& dice, Order order, int64_t base, int64_t limit) {
  const int64_t count = count_of(operand.shape);
  const int64_t columns = operand.shape.empty() ? 1 : operand.shape.back();
  limit = std::clamp<int64_t>(limit, 1, INT32_MAX - 1);
  for (int64_t at = 0; at < count; ++at) {
    const int64_t column = at % columns;
    int64_t value = dice.below(limit);
    if (order == kBounds) value = column * limit / std::max<int64_t>(columns - 1, 1);
    if (order == kCounting) {
      value = column;
      for (int64_t row = at / columns + 1; row < count / columns && value > 0 && limit > 1; ++row)
        value /= limit;
      value %= limit;
    }
    put_integer(operand, at, base + value);
  }
  repeat(operand);
}

void fill_numbers(Operand& operand, Dice& dice) {
  const int64_t count = count_of(operand.shape);
  if (has_reals(operand.type)) {
    Values parts(operand.type.code == kDLComplex ? 2 * count : count);
    for (double& part : parts) part = 2 * dice.signed_fraction(3);
    operand.elements = encode(part_of(operand.type), parts);
  } else {
    for (int64_t at = 0; at < count; ++at) put_integer(operand, at, dice.below(16) - 8);
  }
  repeat(operand);
}

Shape lengths_in(const Example& example) {
  Shape lengths = {2};
  for (const Operand& input : example.inputs)
    lengths.insert(lengths.end(), input.shape.begin(), input.shape.end());
  for (const Setting& option : example.options)
    lengths.insert(lengths.end(), option.list.begin(), option.list.end());
  return lengths;
}

bool is_written(const Example& example, int input) {
  for (int i = 0; i < example.operation->output_count; ++i) {
    if ((example.operation->outputs[i].in_place >> input & 1) != 0) return true;
  }
  return false;
}

}  // namespace

void fill(Example& example, Dice& dice) {
  const Shape lengths = lengths_in(example);
  PerArgument<Order> orders{};
  for (int i = 0; i < std::ssize(example.inputs); ++i) {
    Operand& input = example.inputs[i];
    if (!input.given) continue;
    input.elements.resize(count_of(input.shape) * size_of(input.type));
    const bool repeats = dice.one_in(12) && !is_written(example, i);
    input.repeats = repeats ? (dice.one_in(2) ? kSameRows : kSameColumns) : kCompact;
    if (may_be_index(input.type)) {
      fill_indices(input, dice, kScattered, example.base(), dice.among(lengths));
    } else {
      fill_numbers(input, dice);
    }
  }

  constexpr int kTries = 12;
  for (int tries = 0; tries < kTries; ++tries) {
    const Outcome outcome = Trial(example, {.where = kCpu}).run();
    if (outcome.code == SORUS_OK) return;
    const Complaint complaint(*example.operation, outcome);
    if (complaint.input < 0 || !may_be_index(example.inputs[complaint.input].type)) {
      if (std::exchange(example.in_place, true)) return;
      continue;
    }
    const Shape& hints = complaint.numbers;
    int64_t limit = hints.empty() || dice.one_in(2) ? dice.among(lengths) : hints[0] - example.base();
    if (complaint.expected.contains(" from ") && hints.size() >= 2) {
      limit = hints[1] + 1 - example.base();
    } else {
      orders[complaint.input] = static_cast<Order>(dice.below(kOrders));
    }
    fill_indices(example.inputs[complaint.input], dice, orders[complaint.input], example.base(), limit);
  }
}

void spoil(Example& example, Dice& dice, bool (*is_chosen)(DLDataType)) {
  using Real = std::numeric_limits<double>;
  constexpr std::array kReals = {Real::quiet_NaN(),
                                 -Real::quiet_NaN(),
                                 Real::infinity(),
                                 -Real::infinity(),
                                 -0.0,
                                 3e38,
                                 -3e38,
                                 1e-44,
                                 65504.0};
  Shape integers = {0, -1, -2, INT32_MAX, INT32_MIN, int64_t{1} << 32, INT64_MAX, INT64_MIN};
  for (const int64_t length : lengths_in(example)) integers.push_back(length + example.base());

  for (Operand& input : example.inputs) {
    if (input.elements.empty() || !is_chosen(input.type) || dice.one_in(3)) continue;
    const int64_t count = count_of(input.shape);
    for (int64_t left = dice.one_in(4) ? count : 1 + dice.below(3); left > 0; --left) {
      if (has_reals(input.type)) {
        put_real(input, dice.below(count), dice.among(kReals));
      } else {
        put_integer(input, dice.below(count), dice.among(integers));
      }
    }
    repeat(input);
  }
}

}  // namespace sorus::test::faults
