// Finds calls that an operation accepts, knowing nothing of it but its declaration: start anywhere, and
// change whichever argument its error blames, towards what that says was expected.
#pragma once

#include <optional>

#include "faults/dice.hpp"
#include "faults/example.hpp"

namespace sorus::test::faults {

// Random types, shapes and options, with no tensor of more than `most` elements. Throws if it finds none.
Example find_shapes(const SorusOperation& operation, Dice& dice, int64_t most);

// The example with one axis of one input set to `length`, and the rest changed to fit, if they can be.
std::optional<Example> stretch(Example example, int input, int axis, int64_t length, Dice& dice,
                               int64_t most);

// Fills the inputs with small multiples of 1/4, whose sums are the same in any order, and with integers that
// the operation accepts as indices, if a few tries find them.
void fill(Example& example, Dice& dice);

// Puts extreme values in a few elements of the inputs whose type passes the test.
void spoil(Example& example, Dice& dice, bool (*is_chosen)(DLDataType));

inline Example find_example(const SorusOperation& operation, Dice& dice, int64_t most) {
  Example example = find_shapes(operation, dice, most);
  fill(example, dice);
  return example;
}

}  // namespace sorus::test::faults
