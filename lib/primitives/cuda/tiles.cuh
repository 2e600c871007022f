// Moving a tile of neighbouring rows between strided tensors and shared memory, along whichever of its two
// axes is the more nearly contiguous in each tensor.
#pragma once

#include <cstdlib>

#include "primitives/cuda/steering.cuh"
#include "primitives/row_sort.hpp"
#include "sorus/cuda.cuh"

namespace sorus::primitives::gpu {

// Division by multiplication, exact while dividend * divisor < 2^31.
struct Divider {
  int divisor;
  uint32_t reciprocal;

  explicit Divider(int by = 1) : divisor(by), reciprocal(divide_up(int64_t{1} << 31, by)) {}
  __device__ int quotient(int dividend) const { return __umulhi(2 * dividend, reciprocal); }
};

// The axis of `problem.rows` that tiles of `wanted_rows` run across: the innermost that nearly fills one,
// or else the longest. -1 if there is only one row.
inline int axis_across(const RowLayout& rows, int wanted_rows) {
  int longest = rows.ndim - 1;
  for (int axis = rows.ndim - 1; axis >= 0; --axis) {
    if (rows.axes[axis].extent >= smaller(wanted_rows, 16)) return axis;
    if (rows.axes[axis].extent > rows.axes[longest].extent) longest = axis;
  }
  return longest;
}

inline RowLayout::Axis axis_or_unit(const RowLayout& rows, int axis) {
  return axis < 0 ? RowLayout::Axis{1, {}} : rows.axes[axis];
}

// Whether a tensor's neighbouring rows lie closer together than a row's neighbouring elements.
inline bool interleaves(const RowLayout::Axis& across, const RowLayout::Axis& along, Strided tensor) {
  return across.stride[tensor] != 0 && std::abs(across.stride[tensor]) < std::abs(along.stride[tensor]);
}

// Cuts a problem into tiles, one for each block.
struct Tiling {
  enum Coordinate { kFirstRow = kStridedCount, kFirstColumn, kCoordinates };
  using Grid = Layout<kCoordinates>;

  // The order in which a block's threads visit its tile.
  struct Walk {
    bool rows_fastest;
    Divider fastest;
  };

  const void* input;
  void* values;
  IndexOutput indices;
  RowLayout::Axis across;
  RowLayout::Axis along;
  int tile_rows;
  int tile_columns;
  bool contiguous;  // each tile is one run of memory in every tensor, and indices count along the axis
  Walk reading;
  Walk writing;
  int64_t tiles = 1;
  Grid grid{};

  Tiling(const RowSort& problem, int across_axis, int rows, int columns)
      : input(problem.input),
        values(problem.values),
        indices(problem.indices),
        across(axis_or_unit(problem.rows, across_axis)),
        along(problem.along),
        tile_rows(rows),
        tile_columns(columns),
        contiguous(along.stride[kNumbering] == 1 && across.stride[kNumbering] == 0),
        reading(walk_for(kInput)),
        writing(walk_for(kIndices)) {
    for (const Strided tensor : {kInput, kValues, kIndices}) {
      contiguous = contiguous && along.stride[tensor] == 1 && (rows == 1 || across.stride[tensor] == columns);
    }
    add_axis(along, columns, kFirstColumn);
    for (int axis = 0; axis < problem.rows.ndim; ++axis) {
      add_axis(problem.rows.axes[axis], axis == across_axis ? rows : 1,
               axis == across_axis ? kFirstRow : kCoordinates);
    }
  }

 private:
  Walk walk_for(Strided tensor) const {
    const bool rows_fastest = interleaves(across, along, tensor);
    return {rows_fastest, Divider(rows_fastest ? tile_rows : tile_columns)};
  }

  void add_axis(const RowLayout::Axis& axis, int step, Coordinate counted) {
    Grid::Axis tiled{divide_up(axis.extent, step), {}};
    for (int i = 0; i < kStridedCount; ++i) tiled.stride[i] = axis.stride[i] * step;
    if (counted != kCoordinates) tiled.stride[counted] = step;
    // An index is counted from its row's start, wherever in the row it is stored.
    if (counted == kFirstColumn) tiled.stride[kNumbering] = 0;
    grid.append(tiled);
    tiles *= tiled.extent;
  }
};

template <class Bits>
struct SortedElement {
  Bits value;
  Position position;
};

// This block's tile.
class Tile {
 public:
  __device__ explicit Tile(const Tiling& tiling) : tiling_(tiling) {
    if (tiling.grid.ndim > 1) {
      origin_ = tiling.grid.offsets(blockIdx.x);
    } else {  // the usual case, which is worth its own few instructions when rows are short
      for (int i = 0; i < Tiling::kCoordinates; ++i) {
        origin_.of[i] = blockIdx.x * tiling.grid.axes[0].stride[i];
      }
    }
    rows_ = smaller<int64_t>(tiling.tile_rows, tiling.across.extent - origin_.of[Tiling::kFirstRow]);
    columns_ = smaller<int64_t>(tiling.tile_columns, tiling.along.extent - origin_.of[Tiling::kFirstColumn]);
  }

  // Copies from memory that has the input's strides to `shared`, whose rows are `pitch` apart.
  template <int kBatch, class T>
  __device__ void load(const T* source, T* shared, int pitch) const {
    source = pinned(source + origin_.of[kInput]);
    with_cells(tiling_.reading, [&](int cells, auto locate) {
#pragma unroll 1
      for (int first = threadIdx.x; first < cells; first += kBatch * blockDim.x) {
        T loaded[kBatch];
        int slots[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const auto cell = locate(first + i * blockDim.x);
          slots[i] = cell.exists ? cell.row * pitch + cell.column : -1;
          loaded[i] = cell.exists ? source[cell.offset(kInput)] : T{};
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (slots[i] >= 0) shared[slots[i]] = loaded[i];
        }
      }
    });
  }

  // Writes the outputs. element_at(row, column) gives a SortedElement.
  template <class Bits, class ElementAt>
  __device__ void store(ElementAt element_at) const {
    constexpr int kBatch = 4;
    Bits* const values = pinned(static_cast<Bits*>(tiling_.values) + origin_.of[kValues]);
    const int64_t first_index = origin_.of[kNumbering] + tiling_.indices.base;
    with_cells(tiling_.writing, [&](int cells, auto locate) {
      const auto write = [&]<class Index>(Index* all_indices) {
        Index* const indices = pinned(all_indices + origin_.of[kIndices]);
#pragma unroll 1
        for (int first = threadIdx.x; first < cells; first += kBatch * blockDim.x) {
          SortedElement<Bits> elements[kBatch];
#pragma unroll
          for (int i = 0; i < kBatch; ++i) {
            const auto cell = locate(first + i * blockDim.x);
            if (cell.exists) elements[i] = element_at(cell.row, cell.column);
          }
#pragma unroll
          for (int i = 0; i < kBatch; ++i) {
            const auto cell = locate(first + i * blockDim.x);
            if (cell.exists && tiling_.values) values[cell.offset(kValues)] = elements[i].value;
            if (cell.exists && all_indices) {
              indices[cell.offset(kIndices)] =
                  static_cast<Index>(first_index + cell.index_of(elements[i].position));
            }
          }
        }
      };
      if (tiling_.indices.wide) return write(static_cast<int64_t*>(tiling_.indices.data));
      write(static_cast<uint32_t*>(tiling_.indices.data));
    });
  }

 private:
  struct ContiguousCell {
    int row;
    int column;
    bool exists;
    int number;

    __device__ int offset(Strided /*tensor*/) const { return number; }
    __device__ int64_t index_of(Position position) const { return position; }
  };

  struct StridedCell {
    int row;
    int column;
    bool exists;
    const Tiling& tiling;

    __device__ int64_t offset(Strided tensor) const { return at(tensor, column); }
    __device__ int64_t index_of(Position position) const { return at(kNumbering, position); }
    __device__ int64_t at(Strided tensor, uint32_t step) const {
      return static_cast<uint32_t>(row) * tiling.across.stride[tensor] + step * tiling.along.stride[tensor];
    }
  };

  // Calls visit(count of cells, function from a cell's number to the cell).
  template <class Visit>
  __device__ void with_cells(const Tiling::Walk& walk, Visit visit) const {
    const Divider fastest = walk.fastest;
    if (tiling_.contiguous && columns_ == tiling_.tile_columns) {
      const int cells = rows_ * columns_;
      return visit(cells, [&](int number) {
        const int row = fastest.quotient(number);
        return ContiguousCell{row, number - row * columns_, number < cells, number};
      });
    }
    visit((walk.rows_fastest ? columns_ : rows_) * fastest.divisor, [&](int number) {
      const int slow = fastest.quotient(number);
      const int fast = number - slow * fastest.divisor;
      const int row = walk.rows_fastest ? fast : slow;
      const int column = walk.rows_fastest ? slow : fast;
      return StridedCell{row, column, row < rows_ && column < columns_, tiling_};
    });
  }

  const Tiling& tiling_;
  Tiling::Grid::Offsets origin_;
  int rows_;
  int columns_;
};

}  // namespace sorus::primitives::gpu
