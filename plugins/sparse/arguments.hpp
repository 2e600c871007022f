// Checking a call's arguments without reading their data, and describing them to the kernels.
#pragma once

#include "compressed.hpp"
#include "coo.hpp"
#include "rows.hpp"
#include "sorus/context.hpp"

namespace sorus::sparse {

// An operation's options are in these places, as far as it has them.
enum UnaryOption { kShape, kCoalesced, kThird };
enum BinaryOption {
  kShapeOfA,
  kCoalescedA,
  kShapeOfB,
  kCoalescedB,
  kBinaryAlpha,
  kBinaryDropZeros = kBinaryAlpha + 2
};
inline constexpr int kDropZeros = kThird;
inline constexpr int kTargetLayout = kThird;
inline constexpr int kAlpha = kThird;  // its imaginary part follows
inline constexpr int kDeterministic = kAlpha + 2;
enum CompressedOption { kLayout = kShape + 1, kBlocksize, kNnz, kSortedDistinct };
enum CompressedLayout { kCsr, kCsc, kBsr, kBsc };

// A checked COO argument.
struct Operand {
  Coo coo;
  RowType type;
  Extents shape;

  Extents dense_axes() const { return shape.subspan(coo.cells.axes); }
};

// Its indices are input `first` and its values the next. Its claim to be coalesced follows option `shape`.
Operand read_operand(const Arguments& arguments, int first, int shape);
// Indices with no values, into the leading axes of `shape`.
Coo read_indices(const Arguments& arguments, int input, Extents shape);
void require_sortable(const Tensor& indices);
Scale read_alpha(const Arguments& arguments, int option, DLDataType dtype);

// With `in_parts`, a complex number counts as two elements.
DenseRows rows_of(const Tensor& dense, const Cells& cells, bool in_parts = false);

// A matrix in CSR or CSC form, with the values in input 2.
Compressed read_matrix(const Arguments& arguments);
// Any batches of any layout, with no values.
Compressed read_batches(const Arguments& arguments);

Target target_of(const Arguments& arguments, const Tensor& indices, void* values, int64_t capacity);

}  // namespace sorus::sparse
