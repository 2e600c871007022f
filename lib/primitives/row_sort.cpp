#include "primitives/row_sort.hpp"

#include <span>

namespace sorus::primitives {
namespace {

constexpr int64_t kBufferAlignment = 256;

// An output does not overlap itself, so it has no gaps if it reaches no further than its count.
bool is_gapless(const RowSort& problem, Strided output) {
  int64_t reach = 1 + (problem.length() - 1) * problem.along.stride[output];
  bool forwards = problem.along.stride[output] >= 0;
  for (const RowLayout::Axis& axis : std::span(problem.rows.axes, problem.rows.ndim)) {
    reach += (axis.extent - 1) * axis.stride[output];
    forwards = forwards && axis.stride[output] >= 0;
  }
  return forwards && reach == problem.count();
}

int64_t own_key_bytes(Buffers offered, int64_t key_bytes) {
  return offered.keys ? 0 : round_up(key_bytes, kBufferAlignment);
}

}  // namespace

int64_t RowSort::row_count() const {
  int64_t count = 1;
  for (const RowLayout::Axis& axis : std::span(rows.axes, rows.ndim)) count *= axis.extent;
  return count;
}

Buffers RowSort::borrow_outputs() const {
  Buffers borrowed;
  if (is_gapless(*this, kValues)) borrowed.keys = values;
  if (indices.data && is_gapless(*this, kIndices)) {
    borrowed.positions = static_cast<Position*>(indices.data);
    if (!borrowed.keys && indices.wide && dtype.bits <= 32) borrowed.keys = borrowed.positions + count();
  }
  return borrowed;
}

CompletedBuffers::CompletedBuffers(const Context& context, Buffers offered, int64_t key_bytes,
                                   int64_t position_count)
    : Buffers(offered),
      scratch_(context, own_key_bytes(offered, key_bytes) +
                            (offered.positions ? 0 : position_count * int64_t{sizeof(Position)})) {
  if (!keys && key_bytes > 0) keys = scratch_.data();
  if (!positions && position_count > 0) {
    positions = reinterpret_cast<Position*>(scratch_.data() + own_key_bytes(offered, key_bytes));
  }
}

}  // namespace sorus::primitives
