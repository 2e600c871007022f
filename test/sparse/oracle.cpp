#include "sparse/oracle.hpp"

#include <sorus.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/random.hpp"

namespace sorus::test::sparse {
namespace {

double rounded(double value, DLDataType type) {
  if (type.bits != 16 || value == 0) return value;
  const double step = std::ldexp(2 * unit_roundoff(type), std::ilogb(value));
  value = std::nearbyint(value / step) * step;
  return type.code == kDLFloat && std::abs(value) > 65504 ? value * HUGE_VAL : value;
}

void append(Entries& to, const Entries& from, int64_t entry, int64_t width) {
  to.cells.push_back(from.cells[entry]);
  const auto row = from.values.begin() + entry * width;
  to.values.insert(to.values.end(), row, row + width);
}

Shape fault_in_batch(const Compressed& indices, int64_t batch, bool sorted_distinct) {
  const int64_t rows = indices.rows;
  const auto pointer = [&](int64_t row) { return std::llround(indices.pointers[batch * (rows + 1) + row]); };
  const auto plain = [&](int64_t entry) {
    return std::llround(indices.plain[batch * indices.nnz() + entry]);
  };
  if (pointer(0) != 0) return {SORUS_RULE_START, batch, 0, 0};
  if (pointer(rows) != indices.nnz()) return {SORUS_RULE_END, batch, rows, rows};
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t step = pointer(row + 1) - pointer(row);
    if (step < 0 || (sorted_distinct && step > indices.columns))
      return {SORUS_RULE_STEP, batch, row, row + 1};
  }
  Shape disorder;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t entry = pointer(row); entry < pointer(row + 1); ++entry) {
      if (plain(entry) < 0 || plain(entry) >= indices.columns) return {SORUS_RULE_RANGE, batch, row, entry};
      if (sorted_distinct && disorder.empty() && entry > pointer(row) && plain(entry) <= plain(entry - 1)) {
        disorder = {SORUS_RULE_ORDER, batch, row, entry};
      }
    }
  }
  return disorder;
}

}  // namespace

Shape Entries::shape_of_values() const {
  Shape rows{count()};
  rows.insert(rows.end(), shape.begin() + axes, shape.end());
  return rows;
}

Values Entries::indices(int base) const {
  Values matrix(axes * count());
  for (int64_t entry = 0; entry < count(); ++entry) {
    int64_t rest = cells[entry];
    for (int64_t axis = axes - 1; axis >= 0; rest /= shape[axis--]) {
      matrix[axis * count() + entry] = static_cast<double>(rest % shape[axis] + base);
    }
  }
  return matrix;
}

Entries draw(const Shape& shape, int64_t axes, int64_t count, Spread spread, uint64_t seed) {
  Random random(seed);
  Entries drawn{shape, axes, Shape(count), {}};
  const int64_t cells = count_of({shape.begin(), shape.begin() + axes});
  for (int64_t& cell : drawn.cells) {
    // Cells come from a pool that no seed changes, so that operands share some however many there are.
    const int64_t choice = spread == Spread::kOneCell ? 0 : random.below(2 * count);
    cell = Random(spread == Spread::kSkewed ? choice >> random.below(20) : choice).below(cells);
  }
  drawn.values.resize(count * drawn.width());
  for (double& value : drawn.values) value = static_cast<double>(random.below(3) - 1);
  return drawn;
}

Entries coalesce(const Entries& a, DLDataType type) {
  Shape order(a.count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t entry) { return a.cells[entry]; });
  const int64_t width = a.width();
  Entries sum{a.shape, a.axes, {}, {}};
  for (const int64_t entry : order) {
    if (sum.cells.empty() || sum.cells.back() != a.cells[entry]) {
      append(sum, a, entry, width);
      continue;
    }
    for (int64_t i = 0; i < width; ++i)
      sum.values[(sum.count() - 1) * width + i] += a.values[entry * width + i];
  }
  for (double& value : sum.values) value = rounded(value, type);
  return sum;
}

Entries add(const Entries& a, const Entries& b, double alpha, DLDataType type) {
  Entries both = a;
  both.cells.insert(both.cells.end(), b.cells.begin(), b.cells.end());
  for (const double value : b.values) both.values.push_back(alpha * value);
  return coalesce(both, type);
}

Entries multiply(const Entries& a, const Entries& b, DLDataType type) {
  const int64_t width = a.width();
  Entries product{a.shape, a.axes, {}, {}};
  for (int64_t entry = 0; entry < a.count(); ++entry) {
    if (std::ranges::binary_search(b.cells, a.cells[entry])) append(product, a, entry, width);
  }
  std::ranges::transform(product.values, gather(b, product.cells), product.values.begin(),
                         [&](double x, double y) { return rounded(x * y, type); });
  return product;
}

Entries without_zeros(const Entries& a) {
  const int64_t width = a.width();
  Entries kept{a.shape, a.axes, {}, {}};
  for (int64_t entry = 0; entry < a.count(); ++entry) {
    const auto row = a.values.begin() + entry * width;
    if (std::count(row, row + width, 0.0) < width) append(kept, a, entry, width);
  }
  return kept;
}

Entries transposed(const Entries& matrix) {
  Entries swapped = matrix;
  std::swap(swapped.shape[0], swapped.shape[1]);
  for (int64_t& cell : swapped.cells)
    cell = cell % matrix.shape[1] * matrix.shape[0] + cell / matrix.shape[1];
  return coalesce(swapped, kFloat64);
}

Values to_dense(const Entries& a) {
  const int64_t width = a.width();
  Values dense(count_of(a.shape));
  for (int64_t entry = 0; entry < a.count(); ++entry) {
    std::copy_n(a.values.begin() + entry * width, width, dense.begin() + a.cells[entry] * width);
  }
  return dense;
}

Values gather(const Entries& source, const Shape& cells) {
  const int64_t width = source.width();
  Values values(cells.size() * width);
  for (int64_t query = 0; query < std::ssize(cells); ++query) {
    const int64_t entry = std::ranges::lower_bound(source.cells, cells[query]) - source.cells.begin();
    if (entry == source.count() || source.cells[entry] != cells[query]) continue;
    std::copy_n(source.values.begin() + entry * width, width, values.begin() + query * width);
  }
  return values;
}

Compressed compress(const Entries& matrix) {
  Compressed indices{1, matrix.shape[0], matrix.shape[1], Values(matrix.shape[0] + 1), {}};
  for (const int64_t cell : matrix.cells) {
    ++indices.pointers[cell / indices.columns + 1];
    indices.plain.push_back(static_cast<double>(cell % indices.columns));
  }
  std::partial_sum(indices.pointers.begin(), indices.pointers.end(), indices.pointers.begin());
  return indices;
}

Shape first_fault(const Compressed& indices, bool sorted_distinct) {
  Shape fault;
  for (int64_t batch = 0; batch < indices.batches && fault.empty(); ++batch) {
    fault = fault_in_batch(indices, batch, sorted_distinct);
  }
  return fault;
}

}  // namespace sorus::test::sparse
