#include "arguments.hpp"

#include <cmath>

namespace sorus::sparse {
namespace {

constexpr uint64_t kMostCells = uint64_t{1} << 63;

bool is_reversed(const Arguments& arguments) { return (arguments.raw().flags & SORUS_REVERSED_AXES) != 0; }
std::string text_of(const Arguments& arguments, Extents shape) {
  return list_text(shape, arguments.raw().flags);
}

Extents read_shape(const Arguments& arguments, int option) {
  const Extents shape = arguments.integers(option);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail(SORUS_ERROR_VALUE, arguments.raw().operation->options[option].name,
         ": expected no negative length, found ", text_of(arguments, shape));
  }
  return shape;
}

Cells cells_of(const Arguments& arguments, Extents shape) {
  Cells cells;
  bool fits = true;
  for (const int64_t extent : shape) {
    cells.extents[cells.axes++] = extent;
    fits = fits && !__builtin_mul_overflow(cells.count, extent, &cells.count);
  }
  if (std::ranges::count(shape, 0) > 0) {
    cells.count = 0;
  } else if (!fits || cells.count > kMostCells) {
    fail(SORUS_ERROR_VALUE, "shape: expected at most 2^63 cells on the sparse axes, found ",
         text_of(arguments, shape));
  }
  return cells;
}

void require_rows(const Tensor& values, int64_t entries, Extents dense_axes) {
  SorusShape expected;
  set_shape(expected, values.dtype(), {{&entries, 1}, dense_axes});
  values.require_extents(extents_of(expected));
}

// `matrix` counts blocks.
Compressed read_compressed(const Arguments& arguments, Extents batch_axes, Extents matrix) {
  const Tensor pointers = arguments.input(Compressed::kPointers);
  const Tensor plain = arguments.input(Compressed::kPlain);
  pointers.require_index();
  plain.require_dtype(plain.dtype() == pointers.dtype(), "the type of compressed, ", pointers.dtype());
  const bool by_columns = arguments.integer(kLayout) % 2 == kCsc;
  const int64_t rows = matrix[by_columns ? 1 : 0];
  const int64_t pointer_count = smaller(rows, INT64_MAX - 1) + 1;
  SorusShape expected;
  set_shape(expected, pointers.dtype(), {batch_axes, {&pointer_count, 1}});
  pointers.require_extents(extents_of(expected));
  plain.require_shape(plain.ndim() == pointers.ndim(), "as many axes as compressed, ", pointers.ndim());
  expected.shape[expected.ndim - 1] = plain.shape().back();
  plain.require_extents(extents_of(expected));
  return {.pointers = pointers.indices(),
          .plain = plain.indices(),
          .batches = pointers.count() / pointer_count,
          .rows = rows,
          .columns = matrix[by_columns ? 0 : 1],
          .nnz = plain.shape().back(),
          .sorted_distinct = false,
          .by_columns = by_columns};
}

void require_matrix(const Arguments& arguments, Extents shape) {
  if (shape.size() < 2)
    fail(SORUS_ERROR_VALUE, "shape: expected at least 2 axes, found ", text_of(arguments, shape));
}

}  // namespace

Coo read_indices(const Arguments& arguments, int input, Extents shape) {
  const Tensor indices = arguments.input(input);
  indices.require_index();
  if (indices.ndim() != 2 || indices.shape()[0] > std::ssize(shape)) {
    indices.require_shape(false, "a matrix with a ", is_reversed(arguments) ? "column" : "row",
                          " for each sparse axis of ", text_of(arguments, shape));
  }
  Coo coo{.cells = cells_of(arguments, shape.first(indices.shape()[0])),
          .indices = indices.indices(),
          .axis_stride = indices.strides()[0],
          .entry_stride = indices.strides()[1],
          .values = nullptr,
          .capacity = indices.shape()[1],
          .input = input};
  if (is_reversed(arguments) && indices.count() > 0) {
    const Cells cells = coo.cells;
    coo = coo.transposed();
    coo.cells = cells;
  }
  return coo;
}

Operand read_operand(const Arguments& arguments, int first, int shape_option) {
  const Extents shape = read_shape(arguments, shape_option);
  const Tensor values = arguments.input(first + 1);
  Operand operand{read_indices(arguments, first, shape), {values.dtype(), 0}, shape};
  require_rows(values, operand.coo.capacity, operand.dense_axes());
  operand.type.width = product(operand.dense_axes());
  operand.coo.values = values.data();
  operand.coo.coalesced = arguments.flag(shape_option + 1);
  if (!operand.coo.coalesced) require_sortable(arguments.input(first));
  return operand;
}

void require_sortable(const Tensor& indices) {
  indices.require_shape(indices.shape().back() <= primitives::kLongestRow, "at most ",
                        primitives::kLongestRow, " entries that are not known to be coalesced");
}

Scale read_alpha(const Arguments& arguments, int option, DLDataType dtype) {
  const Complex<double> alpha = {arguments.real(option), arguments.real(option + 1)};
  if (dtype.code != kDLComplex && alpha.imaginary != 0) {
    fail(SORUS_ERROR_TYPE, "alpha: expected a real number for values of ", dtype, ", found a complex one");
  }
  if (dtype.code == kDLComplex || is_real(dtype)) return {alpha};
  if (!(std::abs(alpha.real) < 0x1p53) || alpha.real != std::trunc(alpha.real)) {
    fail(SORUS_ERROR_VALUE, "alpha: expected an integer of magnitude below 2^53 for values of ", dtype,
         ", found ", alpha.real);
  }
  const auto whole = static_cast<uint64_t>(static_cast<int64_t>(alpha.real));
  return {alpha, dtype.code == kDLBool ? uint64_t{whole != 0} : whole};
}

DenseRows rows_of(const Tensor& dense, const Cells& cells, bool in_parts) {
  const int64_t parts = in_parts && dense.dtype().code == kDLComplex ? 2 : 1;
  Layout<1> of_cells;
  Layout<1> of_row;
  for (int axis = 0; axis < dense.ndim() && dense.count() > 0; ++axis) {
    (axis < cells.axes ? of_cells : of_row).append({dense.shape()[axis], {dense.strides()[axis] * parts}});
  }
  of_row.append({parts, {1}});
  return {dense.data(), cells.count, of_cells, of_row};
}

Compressed read_matrix(const Arguments& arguments) {
  const Extents shape = read_shape(arguments, kShape);
  require_matrix(arguments, shape);
  cells_of(arguments, shape.first(2));
  const Compressed matrix = read_compressed(arguments, {}, shape);
  require_rows(arguments.input(2), matrix.nnz, shape.subspan(2));
  require_sortable(arguments.input(Compressed::kPlain));
  return matrix;
}

Compressed read_batches(const Arguments& arguments) {
  const Extents shape = read_shape(arguments, kShape);
  require_matrix(arguments, shape);
  int64_t matrix[] = {shape.last(2)[0], shape.last(2)[1]};
  const Extents block = arguments.integers(kBlocksize);
  if (arguments.integer(kLayout) >= kBsr) {
    if (block.size() != 2 || block[0] < 1 || block[1] < 1 || matrix[0] % block[0] != 0 ||
        matrix[1] % block[1] != 0) {
      fail(SORUS_ERROR_VALUE, "blocksize: expected two lengths that divide ", text_of(arguments, matrix),
           ", found ", text_of(arguments, block));
    }
    for (const int axis : {0, 1}) matrix[axis] /= block[axis];
  } else if (!block.empty()) {
    fail(SORUS_ERROR_VALUE, "blocksize: expected none without a block layout, found ",
         text_of(arguments, block));
  }
  Compressed batches = read_compressed(arguments, shape.first(shape.size() - 2), matrix);
  const int64_t nnz = arguments.integer(kNnz);
  arguments.input(Compressed::kPlain)
      .require_shape(nnz == -1 || nnz == batches.nnz, "nnz = ", nnz, " entries in each batch");
  batches.sorted_distinct = arguments.flag(kSortedDistinct);
  return batches;
}

Target target_of(const Arguments& arguments, const Tensor& indices, void* values, int64_t capacity) {
  Target target{primitives::index_output(indices), 0, values, capacity};
  if (!indices || indices.ndim() != 2 || indices.count() == 0) return target;
  target.axis_stride = indices.shape()[1];
  if (is_reversed(arguments)) {
    target.indices.data =
        indices.data<char>() + (indices.count() - target.axis_stride) * size_of(indices.dtype());
    target.axis_stride = -target.axis_stride;
  }
  return target;
}

void describe_broken_rule(const SorusFault& fault) {
  const int64_t base = fault.call_flags & SORUS_ONE_BASED ? 1 : 0;
  const auto [rule, batch, row, place] = fault.position;
  const std::string in_row = join(fault.expected, " ", row + base);
  std::string expected;
  switch (rule) {
    case SORUS_RULE_START:
      expected = join(fault.limit, " at the start");
      break;
    case SORUS_RULE_END:
      expected = join(fault.limit, " at the end, just past the entries");
      break;
    case SORUS_RULE_STEP:
      expected =
          join(fault.found < fault.limit ? "at least " : "at most ", fault.limit, " at the end of ", in_row);
      break;
    case SORUS_RULE_RANGE:
      expected = fault.limit == 0
                     ? "no index into an empty axis"
                     : join("an index from ", base, " to ", fault.limit - 1 + base, " in ", in_row);
      break;
    default:
      expected = join("more than the ", fault.limit, " before it in ", in_row);
  }
  Error error(SORUS_ERROR_STRUCTURE, join(fault.operation->inputs[fault.input].name, "[", place + base, "]",
                                          batch > 0 ? join(" of batch ", batch + base) : "", ": expected ",
                                          expected, ", found ", fault.found));
  error.record.position_axes = SORUS_POSITION_AXES;
  std::ranges::copy(std::array{rule, batch + base, row + base, place + base}, error.record.position);
  throw error;
}

}  // namespace sorus::sparse
