// A small matrix product whose operands lie in the cache.
#pragma once

#include <cstring>

#include "sorus/portable.hpp"

namespace sorus::points::cpu {

inline constexpr int64_t kVectorBytes = 32;

template <class Real>
struct Lanes {
  static constexpr int64_t kCount = kVectorBytes / sizeof(Real);
  // NOLINTNEXTLINE(modernize-use-using): an alias would drop the attribute
  typedef Real Vector __attribute__((vector_size(kVectorBytes)));
};

// The sums of a block fill 12 of AVX2's 16 registers.
inline constexpr int64_t kBlockRows = 6;
template <class Real>
inline constexpr int64_t kBlockColumns = 2 * Lanes<Real>::kCount;

template <class Real>
struct Product {
  const Real* left;
  int64_t left_row_stride;
  int64_t left_depth_stride;
  const Real* right;  // [depth, columns]
  Real* result;       // [rows, columns]
  int64_t rows;       // rounded up to whole blocks, like the columns
  int64_t columns;
  int64_t depth;
  bool adds;

  SORUS_INLINE void run() const {
    for (int64_t column = 0; column < columns; column += kBlockColumns<Real>) {
      for (int64_t row = 0; row < rows; row += kBlockRows) run_block(row, column);
    }
  }

 private:
  using Vector = typename Lanes<Real>::Vector;

  SORUS_INLINE void run_block(int64_t row, int64_t column) const {
    Vector sums[kBlockRows][2] = {};
    const Real* factors = left + row * left_row_stride;
    const Real* line = right + column;
    for (int64_t step = 0; step < depth; ++step, factors += left_depth_stride, line += columns) {
      Vector low;
      Vector high;
      std::memcpy(&low, line, sizeof low);
      std::memcpy(&high, line + Lanes<Real>::kCount, sizeof high);
#pragma GCC unroll 6
      for (int64_t i = 0; i < kBlockRows; ++i) {
        sums[i][0] += factors[i * left_row_stride] * low;
        sums[i][1] += factors[i * left_row_stride] * high;
      }
    }
#pragma GCC unroll 12
    for (int64_t i = 0; i < 2 * kBlockRows; ++i) {
      Real* const target = result + (row + i / 2) * columns + column + i % 2 * Lanes<Real>::kCount;
      Vector sum = {};
      if (adds) std::memcpy(&sum, target, sizeof sum);
      sum += sums[i / 2][i % 2];
      std::memcpy(target, &sum, sizeof sum);
    }
  }
};

}  // namespace sorus::points::cpu
