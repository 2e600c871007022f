// The GPU's ways to sort. sort.cu chooses among them.
#pragma once

#include "primitives/row_sort.hpp"

namespace sorus::primitives::gpu {

// How many rows one block of network_sort can hold: 0 if they are too long.
int network_capacity(const Context& context, const RowSort& problem);

// Sorts whole rows on chip, through any strides, with no scratch.
void network_sort(const Context& context, const RowSort& problem);

// Sorts contiguous rows of any length. `spare` is memory that is no output nor, with an even number of
// digits, the input. A sort of one digit cannot be done in place.
void radix_sort(const Context& context, const RowSort& problem, Buffers spare);

inline constexpr int kDigitBits = 8;

}  // namespace sorus::primitives::gpu
