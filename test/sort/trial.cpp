#include "sort/trial.hpp"

#include <algorithm>

namespace sorus::test::sort {
namespace {

bool is_in_place(Results results) {
  return results == Results::kInPlace || results == Results::kInPlaceValuesOnly;
}
bool has_values(Results results) { return results != Results::kIndicesOnly; }
bool has_indices(Results results) {
  return results != Results::kValuesOnly && results != Results::kInPlaceValuesOnly;
}

std::string difference(const std::string& name, const Array& array, const Patterns& expected) {
  const Patterns found = unpack(array->dtype, array.bytes());
  const auto [wrong, right] = std::ranges::mismatch(found, expected);
  if (wrong == found.end()) return "";
  return name + "[" + std::to_string(wrong - found.begin()) + "] has the bits " + std::to_string(*wrong) +
         ", not " + std::to_string(*right) + ". ";
}

}  // namespace

Trial::Trial(DLDataType type, const Shape& shape, const Patterns& elements, const Setup& setup)
    : setup_(setup),
      x_(Array::poisoned(type, shape, setup.x)),
      values_(Array::poisoned(type, shape, setup.values)),
      indices_(Array::poisoned(setup.options.narrow_indices ? kInt32 : kInt64, shape, setup.indices)),
      call_(setup.operation, {x_}, {is_in_place(setup.results) ? x_ : values_, indices_}) {
  assign(elements);
  const Options& options = setup.options;
  call_.option("axis", integer(options.axis));
  for (const auto& [name, is_set] : {std::pair{"descending", options.descending},
                                     {"index_dtype", options.narrow_indices},
                                     {"nan_last", options.nan_last},
                                     {"signed_zeros", options.signed_zeros},
                                     {"flat_indices", options.flat_indices}}) {
    if (is_set) call_.option(name, integer(1));
  }
  call_->needs = (has_values(setup.results) ? 1 : 0) | (has_indices(setup.results) ? 2 : 0);
  call_->flags = options.one_based ? SORUS_ONE_BASED : 0;
}

void Trial::assign(const Patterns& elements) {
  elements_ = elements;
  x_.assign_bytes(pack(x_->dtype, elements));
  // Stride 0 leaves fewer elements than were assigned.
  if ((setup_.x & (kSameRows | kSameColumns)) != 0) elements_ = unpack(x_->dtype, x_.bytes());
}

std::string Trial::mismatch() const {
  const Sorted expected = expected_sort(x_->dtype, shape_of(x_), elements_, setup_.options);
  const auto check = [](const std::string& name, const Array& array, bool is_written,
                        const Patterns& sorted) {
    if (is_written) return difference(name, array, sorted);
    return array.untouched() ? "" : name + " was written. ";
  };
  const bool in_place = is_in_place(setup_.results);
  return check("x", x_, in_place, expected.values) +
         check("values", values_, has_values(setup_.results) && !in_place, expected.values) +
         check("indices", indices_, has_indices(setup_.results), expected.indices);
}

std::string Trial::fault() {
  const Outcome outcome = call_.run();
  return outcome.code == SORUS_OK ? mismatch() : outcome.message();
}

}  // namespace sorus::test::sort
