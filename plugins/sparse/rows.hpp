// Rows, the values of one cell: where they lie, and what the operations do to them.
#pragma once

#include "coo.hpp"
#include "primitives/numbers.hpp"
#include "primitives/runs.hpp"
#include "sorus/layout.hpp"

namespace sorus::sparse {

using primitives::Complex;
using primitives::Sums;
using primitives::Vector;

struct RowType {
  DLDataType dtype;
  int64_t width;

  int64_t bytes() const { return width * size_of(dtype); }
};

// The factor alpha.
struct Scale {
  Complex<double> factor = {1, 0};
  uint64_t whole = 1;

  SORUS_INLINE uint64_t operator()(uint64_t number) const { return whole * number; }
  SORUS_INLINE double operator()(double number) const { return factor.real * number; }
  SORUS_INLINE Complex<double> operator()(Complex<double> number) const {
    // A product with the 0 would turn an infinite part's neighbour into NaN.
    if (factor.imaginary == 0) return {factor.real * number.real, factor.real * number.imaginary};
    return factor * number;
  }

  template <class Number, int kCount>
  SORUS_INLINE Vector<Number, kCount> operator()(const Vector<Number, kCount>& numbers) const {
    return Vector<Number, kCount>::of([&](int i) { return (*this)(numbers.at[i]); });
  }
};

// A row for each cell, through any strides.
class DenseRows {
 public:
  DenseRows(void* memory, uint64_t cell_count, const Layout<1>& of_cells, const Layout<1>& of_row)
      : data(memory),
        cells(cell_count),
        is_flat_(of_cells.ndim <= 1 && of_row.ndim <= 1),
        pitch_(of_cells.innermost().stride[0]),
        step_(of_row.ndim == 0 ? 1 : of_row.innermost().stride[0]),
        of_cells_(of_cells),
        of_row_(of_row) {}

  DenseRows(const void* compact, int64_t count, int64_t width)
      : data(const_cast<void*>(compact)), cells(count), is_flat_(true), pitch_(width), step_(1) {}

  void* data;
  uint64_t cells;

  // The start of kCount elements. A GPU's vectors need flat rows, which spares its kernels a function call.
  template <class Element, int kCount = 1>
  SORUS_INLINE Element* at(uint64_t cell, int64_t column) const {
    const auto number = static_cast<int64_t>(cell);
#ifdef __CUDA_ARCH__
    if constexpr (kCount > 1) return static_cast<Element*>(data) + number * pitch_ + column;
#endif
    return static_cast<Element*>(data) +
           (is_flat_ ? number * pitch_ + column * step_ : offset(number, column));
  }

  // Calls visit(start_of), where start_of(cell) is as cheap as the strides allow.
  template <class Element, class Visit>
  void with_row_starts(const Visit& visit) const {
    if (!is_flat_) return visit([this](uint64_t cell) { return at<Element>(cell, 0); });
    visit([first = static_cast<Element*>(data), pitch = pitch_](uint64_t cell) {
      return first + static_cast<int64_t>(cell) * pitch;
    });
  }

  bool has_contiguous_rows() const { return of_row_.ndim <= 1 && step_ == 1; }

  // Whether the rows are evenly spaced, contiguous, and aligned to `count` elements.
  bool allows_vectors(int count, int64_t element_bytes) const {
    return is_flat_ && step_ == 1 && pitch_ % count == 0 && is_aligned(data, count * element_bytes);
  }

 private:
  SORUS_RARE int64_t offset(int64_t cell, int64_t column) const {
    return of_cells_.offsets(cell).of[0] + of_row_.offsets(column).of[0];
  }

  bool is_flat_;
  int64_t pitch_;
  int64_t step_;
  Layout<1> of_cells_;
  Layout<1> of_row_;
};

// Compact rows that go, alone or summed, to dense ones.
struct Scatter {
  RowType type;
  const void* values;
  DenseRows dense;
  bool adds = false;    // alpha times the row, to what is there; otherwise it replaces that
  bool by_run = false;  // a run goes to the row of its number, not of its key
  Scale alpha = {};

  template <class Element, int kCount>
  SORUS_INLINE Vector<Element, kCount> read(int64_t entry, int64_t column) const {
    return Vector<Element, kCount>::load(static_cast<const Element*>(values) + entry * type.width + column);
  }

  template <class Element, int kCount>
  SORUS_INLINE Vector<Element, kCount> added(const Vector<Element, kCount>& old,
                                             const Sums<Element, kCount>& sums) const {
    return primitives::narrow<Element>(primitives::widen(old) + alpha(sums));
  }

  template <class Element, int kCount>
  SORUS_INLINE void write(uint64_t cell, int64_t column, const Sums<Element, kCount>& sums) const {
    if (cell < dense.cells) write_at<Element, kCount>(dense.at<Element, kCount>(cell, column), sums);
  }

  template <class Element, int kCount>
  SORUS_INLINE void write_at(Element* target, const Sums<Element, kCount>& sums) const {
    (adds ? added(Vector<Element, kCount>::load(target), sums) : primitives::narrow<Element>(sums))
        .store(target);
  }
};

// The functor of a segment sum.
template <class Type>
struct ScatteredRuns {
  using Element = Type;

  int64_t width;
  primitives::KeyArray keys;
  Scatter scatter;

  ScatteredRuns(const Scatter& job, const primitives::Runs& runs)
      : width(job.type.width), keys(runs.keys), scatter(job) {}

  template <int kCount>
  SORUS_INLINE Vector<Element, kCount> read(primitives::Position position, int64_t column) const {
    return scatter.read<Element, kCount>(position, column);
  }

  template <int kCount>
  SORUS_INLINE void write(int64_t run, int64_t item, int64_t column,
                          const Sums<Element, kCount>& sums) const {
    scatter.write<Element, kCount>(scatter.by_run ? run : keys[item], column, sums);
  }
};

// Rows that are fetched by their cells: zeros for kAbsent, and NaN or -1 for kNoCell.
struct Fetch {
  static constexpr uint64_t kAbsent = kNoCell - 1;

  RowType type;  // in unsigned words, of which a complex number has two
  DenseRows source;
  const uint64_t* cells;
  int64_t count;
  void* values;
  uint64_t poison;

  template <class Word, int kCount>
  SORUS_INLINE Vector<Word, kCount> read(uint64_t cell, int64_t column) const {
    if (cell < source.cells) return Vector<Word, kCount>::load(source.at<Word, kCount>(cell, column));
    return Vector<Word, kCount>::of(
        [&](int /*i*/) { return static_cast<Word>(cell == kAbsent ? 0 : poison); });
  }
};

// The types whose duplicates can be added one by one: those with atomic additions that lose no precision.
inline bool can_accumulate(DLDataType dtype) { return dtype.code != kDLComplex && dtype.bits >= 32; }

template <class Visit>
void dispatch_accumulated(DLDataType dtype, Visit&& visit) {
  if (is_real(dtype)) return dtype.bits == 32 ? visit(float{}) : visit(double{});
  dtype.bits == 32 ? visit(uint32_t{}) : visit(uint64_t{});
}

}  // namespace sorus::sparse
