// The CPU's loops over items and along rows.
#pragma once

#include <cstring>
#include <type_traits>

#include "primitives/device.hpp"
#include "primitives/numbers.hpp"
#include "sorus/vectorize.hpp"

namespace sorus::primitives {

using sorus::grain_for;
using sorus::kElementsWorthThread;

inline void copy(Cpu, const Context& context, void* to, const void* from, int64_t bytes) {
  context.parallel_for(bytes, 16 * kElementsWorthThread, [&](int64_t begin, int64_t end, int /*worker*/) {
    std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin, end - begin);
  });
}

inline void clear(Cpu, const Context& context, void* data, int64_t bytes) {
  context.parallel_for(bytes, 16 * kElementsWorthThread, [&](int64_t begin, int64_t end, int /*worker*/) {
    std::memset(static_cast<char*>(data) + begin, 0, end - begin);
  });
}

// Runs body(), with vector instructions for the types that repay compiling it twice.
template <class Element, class Body>
void tuned_for(const Body& body) {
  if constexpr (kIsReal<Element>) {
    vectorized(body);
  } else {
    body();
  }
}

// Calls visit(column, constant length) for vectors that cover a row: long ones, as far as `contiguous`
// allows.
template <class Element, class Visit>
SORUS_INLINE void for_each_vector(int64_t width, bool contiguous, const Visit& visit) {
  constexpr int kLength = 8;
  int64_t column = 0;
  if constexpr (kIsReal<Element>) {
    for (; contiguous && column + kLength <= width; column += kLength) {
      visit(column, std::integral_constant<int, kLength>{});
    }
  }
  for (; column < width; ++column) visit(column, std::integral_constant<int, 1>{});
}

// Starts fetching the beginning of a row, and its end, which may lie in one line more. The hardware follows a
// long row by itself.
SORUS_INLINE void prefetch_row(const void* row, int64_t bytes) {
  constexpr int64_t kLine = 64;
  for (int64_t at = 0; at < smaller(bytes, 8 * kLine); at += kLine) {
    __builtin_prefetch(static_cast<const char*>(row) + at);
    asm volatile("");  // or GCC drops the calls of a function that only prefetches
  }
  if (bytes > 0) __builtin_prefetch(static_cast<const char*>(row) + bytes - 1);
}

// How many rows ahead to prefetch.
inline int64_t rows_ahead(int64_t row_bytes) { return row_bytes < 128 ? 32 : 8; }

}  // namespace sorus::primitives
