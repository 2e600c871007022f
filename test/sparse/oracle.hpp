// Sparse tensors as plain lists, and the operations written as their definitions.
#pragma once

#include "support/elements.hpp"

namespace sorus::test::sparse {

struct Entries {
  Shape shape;
  int64_t axes;  // the sparse ones
  Shape cells;   // of each entry, numbered in row-major order
  Values values;

  [[nodiscard]] int64_t count() const { return std::ssize(cells); }
  [[nodiscard]] int64_t width() const { return count_of({shape.begin() + axes, shape.end()}); }
  [[nodiscard]] Shape shape_of_values() const;
  [[nodiscard]] Values indices(int base = 0) const;
};

enum class Spread { kEven, kSkewed, kOneCell };

// The values are -1, 0 and 1, so that every order of summation is exact.
Entries draw(const Shape& shape, int64_t axes, int64_t count, Spread spread, uint64_t seed);

// Each result is rounded once to `type`. The operands of all but coalesce are coalesced.
Entries coalesce(const Entries& a, DLDataType type);
Entries add(const Entries& a, const Entries& b, double alpha, DLDataType type);
Entries multiply(const Entries& a, const Entries& b, DLDataType type);
Entries without_zeros(const Entries& a);
Entries transposed(const Entries& matrix);
Values to_dense(const Entries& a);
Values gather(const Entries& source, const Shape& cells);

// Batches of CSR indices.
struct Compressed {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  Values pointers;
  Values plain;

  [[nodiscard]] int64_t nnz() const { return std::ssize(plain) / batches; }
};

Compressed compress(const Entries& matrix);

// The rule, batch, row and place, or nothing.
Shape first_fault(const Compressed& indices, bool sorted_distinct);

}  // namespace sorus::test::sparse
