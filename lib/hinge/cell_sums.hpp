// The rows that the walks of one cell add up to, for primitives::segment_sum.
#pragma once

#include "hinge/cells.hpp"

namespace sorus::hinge {

// A lane's columns of a row are adjacent, if they are given by the first.
template <int kCount, class T>
SORUS_INLINE primitives::Vector<T, kCount> load_columns(const T* row, int64_t first) {
  return primitives::Vector<T, kCount>::load(row + first);
}

template <int kCount, class T>
SORUS_INLINE void store_columns(const primitives::Vector<T, kCount>& values, T* row, int64_t first) {
  values.store(row + first);
}

// Or they are `step` apart, which suits any width and alignment.
struct SpreadColumns {
  int first;
  int step;
  int width;
};

template <int kCount, class T>
SORUS_INLINE primitives::Vector<T, kCount> load_columns(const T* row, SpreadColumns columns) {
  return primitives::Vector<T, kCount>::of(
      [&](int i) { return row[smaller(columns.first + i * columns.step, columns.width - 1)]; });
}

template <int kCount, class T>
SORUS_INLINE void store_columns(const primitives::Vector<T, kCount>& values, T* row, SpreadColumns columns) {
  SORUS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const int column = columns.first + i * columns.step;
    if (column < columns.width) row[column] = values.at[i];
  }
}

// Where the sums go: one after another or, given the keys, onto their cells of a dense gradient.
template <class Real>
struct CellOutput {
  RealArray<Real> values;
  primitives::KeyArray keys;
  int64_t width;

  template <int kCount, class Columns>
  SORUS_INLINE void write(int64_t run, int64_t item, Columns columns,
                          primitives::Sums<Real, kCount> sums) const {
    if (keys.data) {
      Real* cell = static_cast<Real*>(values.data) + static_cast<int64_t>(keys[item]) * width;
      return store_columns(load_columns<kCount>(cell, columns) + primitives::narrow<Real>(sums), cell,
                           columns);
    }
    values.with_type([&]<class Stored>(Stored* typed) {
      store_columns(primitives::narrow<Stored>(sums), typed + run * width, columns);
    });
  }
};

// Rows of one number, which the records hold.
template <class Real>
struct RecordedRows : CellOutput<Real> {
  using Element = Real;
  Cells<Real> cells;

  template <int kCount>
  SORUS_INLINE primitives::Vector<Real, kCount> read(primitives::Position position,
                                                     int64_t /*column*/) const {
    const Records<Real>& records = cells.records;
    const Real value = cells.which == kDWeights ? records.scales[position]
                       : cells.which == kDx     ? records.slopes[cells.entry(position).record]
                                                : -records.slopes[position];
    return {value};
  }
};

// Longer rows, of a leaf's gradient: a walk's upstream row times its magnitude.
template <class Data, bool kMixed>
struct ScaledRows : CellOutput<Computed<Data>> {
  using Element = Computed<Data>;
  Cells<Element> cells;
  Upstream<Element> upstream;

  template <int kCount, class Columns>
  SORUS_INLINE primitives::Vector<Element, kCount> read(primitives::Position position,
                                                        Columns columns) const {
    using Row = primitives::Vector<Element, kCount>;
    const Sizes& sizes = cells.sizes;
    const auto [tree, sample] = cells.by_length(position);
    const auto [item, place] = cells.by_positions(sample);
    const auto grad_row = [&, item = item, place = place](int64_t row) {
      const int64_t at = ((item * upstream.rows + row) * sizes.positions + place) * sizes.width;
      const auto stored = load_columns<kCount>(static_cast<const Data*>(upstream.grad.data) + at, columns);
      return Row::of([&](int i) { return Element(stored.at[i]); });
    };
    Row mixed = kMixed ? Row{} : grad_row(tree);
    if constexpr (kMixed) {
      for (int64_t row = 0; row < upstream.rows; ++row) {
        const Element coefficient = upstream.linear[row * sizes.trees + tree];
        const Row next = grad_row(row);
        mixed = Row::of([&](int i) { return mixed.at[i] + coefficient * next.at[i]; });
      }
    }
    const Element scale = cells.records.scales[position];
    return Row::of([&](int i) { return scale * mixed.at[i]; });
  }
};

// Each device defines its own, to choose how many columns it takes at once.
template <class Rows>
void sum_runs(primitives::Cpu, const Context& context, const primitives::Runs& runs, const Rows& rows);
template <class Rows>
void sum_runs(primitives::Gpu, const Context& context, const primitives::Runs& runs, const Rows& rows);

// Sums each group into `values`: onto its cell if that is the dense gradient, and otherwise in order.
template <class Device, class Real>
void sum_cells(const Context& context, const GroupedCells<Device, Real>& grouped,
               const Upstream<Real>& upstream, RealArray<Real> values, bool is_dense) {
  const Cells<Real>& cells = grouped.cells();
  const primitives::Runs& runs = grouped.runs();
  const int64_t width = cells.which == kDWeights ? cells.sizes.width : 1;
  const CellOutput<Real> output = {values, is_dense ? runs.keys : primitives::KeyArray{}, width};
  if (width == 1) return sum_runs(Device{}, context, runs, RecordedRows<Real>{output, cells});
  upstream.grad.with_type([&]<class Data>(const Data* /*grad*/) {
    if (upstream.is_mixed)
      return sum_runs(Device{}, context, runs, ScaledRows<Data, true>{output, cells, upstream});
    sum_runs(Device{}, context, runs, ScaledRows<Data, false>{output, cells, upstream});
  });
}

}  // namespace sorus::hinge
