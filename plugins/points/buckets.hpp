// Turns a scatter into a gather: items are sorted by where they go, and each place then sums its own in
// order.
#pragma once

#include <bit>

#include "primitives/merge_path.hpp"
#include "primitives/row_sort.hpp"

namespace sorus::points {

// A job for Backend::for_each, like every struct here with a count and a call operator.
struct FindStarts {
  int64_t count;
  const uint32_t* sorted_keys;
  uint32_t items;
  uint32_t span;
  uint32_t* starts;

  SORUS_INLINE void operator()(int64_t group) const {
    const auto is_earlier = [&](uint32_t item) { return sorted_keys[item] < group; };
    starts[group] = primitives::partition_point(0U, items, is_earlier) * span;
  }
};

// Fill in keys(), sort, and run find_starts(). An item whose key is `groups` belongs to none.
template <class Backend>
class Buckets {
 public:
  Buckets(const Context& context, uint32_t items, uint32_t groups)
      : items_(items), groups_(groups), scratch_(context, 2 * int64_t{items} + groups + 1) {}

  uint32_t* keys() const { return scratch_.data(); }
  // The items by key, and then by number.
  uint32_t* order() const { return keys() + items_; }
  // Where each group starts in that order, and where the last ends.
  uint32_t* starts() const { return order() + items_; }

  void sort(const Context& context) const {
    if (items_ == 0) return;
    primitives::RowSort problem(keys(), dtype_of<uint32_t>(), items_);
    problem.key_bits = larger<int>(std::bit_width(groups_), 1);
    problem.values = keys();
    problem.indices.data = order();
    Backend::sort(context, problem);
  }

  // Each item counts as `span` places.
  FindStarts find_starts(uint32_t span = 1) const {
    return {int64_t{groups_} + 1, keys(), items_, span, starts()};
  }

 private:
  uint32_t items_;
  uint32_t groups_;
  Scratch<uint32_t> scratch_;
};

}  // namespace sorus::points
