// The CPU's loops for primitives/segment_sum.hpp.
#pragma once

#include "primitives/cpu/loops.hpp"
#include "primitives/segment_sum.hpp"

namespace sorus::primitives {
namespace cpu {

inline constexpr int64_t kSumTile = 1024;
// Of a long run: they stay in the cache while each vector is summed.
inline constexpr int64_t kRowsAtOnce = 32;

template <class Rows>
class TileSum {
  using Element = typename Rows::Element;

 public:
  TileSum(const Runs& runs, const Rows& rows, bool contiguous, const Carries<Wide<Element>>& carries)
      : runs_(runs), rows_(rows), contiguous_(contiguous), carries_(carries) {}

  // `partial` has room for a row.
  void sum(int64_t tile, Wide<Element>* partial) const {
    const int64_t end = smaller(runs_.items, (tile + 1) * kSumTile);
    const int64_t ahead = rows_ahead(rows_.width * sizeof(Element));
    int64_t next_run = runs_.heads_before(tile * kSumTile);
    Wide<Element>* carry = nullptr;  // where the current run's sum goes, if it is not all in this tile
    for (int64_t first = tile * kSumTile, last = first; first < end; first = last) {
      if (rows_.width == 1 && runs_.is_head(first)) {
        last = first = copy_lone_scalars(first, end - 1, next_run);
      }
      do {
        anticipate(++last + ahead);
      } while (last < end && !runs_.is_head(last) && last - first < kRowsAtOnce);
      const bool is_head = runs_.is_head(first);
      const bool starts = is_head || first == tile * kSumTile;
      const bool finishes = last == runs_.items || runs_.is_head(last);
      next_run += is_head;
      if (starts) carry = is_head ? nullptr : carries_.lead(tile, rows_.width);
      if (!carry && !finishes && last == end) carry = carries_.trail(tile, rows_.width);
      Wide<Element>* const kept = finishes || last == end ? carry : partial;
      for_each_vector<Element>(rows_.width, contiguous_, [&](int64_t column, auto count) {
        auto sums = starts ? empty_sums<Element, count>() : Sums<Element, count>::load(partial + column);
        for (int64_t item = first; item < last; ++item) {
          sums = sums + widen(rows_.template read<count>(runs_.positions[item], column));
        }
        kept ? sums.store(kept + column) : rows_.write(next_run - 1, first, column, sums);
      });
    }
  }

  void join(int64_t tile) const {
    if (!carries_.has_trail(runs_, tile)) return;
    const int64_t item = (tile + 1) * kSumTile;
    Wide<Element>* const sums = carries_.trail(tile, rows_.width);
    for (int64_t next = tile + 1; next < carries_.tiles && runs_.keys[next * kSumTile] == runs_.keys[item];
         ++next) {
      const Wide<Element>* const lead = carries_.lead(next, rows_.width);
      for (int64_t column = 0; column < rows_.width; ++column) sums[column] = sums[column] + lead[column];
    }
    const int64_t run = runs_.heads_before(item) - 1;
    for (int64_t column = 0; column < rows_.width; ++column) {
      rows_.write(run, item, column, Sums<Element, 1>{sums[column]});
    }
  }

 private:
  // Most runs of scalars have one item, and need none of the bookkeeping. `item` is a head; returns the first
  // that starts a longer run, or `end`.
  int64_t copy_lone_scalars(int64_t item, int64_t end, int64_t& run) const {
    for (; item < end && runs_.is_head(item + 1); ++item) {
      anticipate(item + 1 + rows_ahead(sizeof(Element)));
      rows_.write(run++, item, 0,
                  empty_sums<Element, 1>() + widen(rows_.template read<1>(runs_.positions[item], 0)));
    }
    return item;
  }

  void anticipate(int64_t item) const {
    if (item >= runs_.items) return;
    if constexpr (requires { rows_.expect_read(Position{}); }) rows_.expect_read(runs_.positions[item]);
    if constexpr (requires { rows_.expect_write(item, 0); }) rows_.expect_write(item, 0);
  }

  Runs runs_;
  Rows rows_;
  bool contiguous_;
  Carries<Wide<Element>> carries_;
};

}  // namespace cpu

// `contiguous` lets it read and write several columns at once.
template <class Rows>
void segment_sum(Cpu, const Context& context, const Runs& runs, const Rows& rows, bool contiguous) {
  using Number = Wide<typename Rows::Element>;
  if (runs.items == 0 || rows.width == 0) return;
  Carries<Number> carries(runs, cpu::kSumTile);
  const Scratch<Number> carried(context, carries.count(rows.width));
  carries.place(carried.data(), rows.width);
  const int64_t grain = grain_for(cpu::kSumTile * rows.width);
  // A row for each worker or, if those are more, for each tile. Only a long run needs it.
  const bool by_tile = carries.tiles <= context.threads();
  const int64_t pitch = runs.items > cpu::kRowsAtOnce ? rows.width + 16 : 0;
  const Scratch<Number> partials(context, pitch * (by_tile ? carries.tiles : context.threads()));
  context.parallel_for(carries.tiles, grain, [&](int64_t begin, int64_t end, int worker) {
    tuned_for<typename Rows::Element>([&] {
      const cpu::TileSum<Rows> work(runs, rows, contiguous, carries);
      Number* const partial = partials.data() + pitch * (by_tile ? begin : worker);
      for (int64_t tile = begin; tile < end; ++tile) work.sum(tile, partial);
    });
  });
  context.parallel_for(carries.tiles - 1, grain_for(rows.width),
                       [&](int64_t begin, int64_t end, int /*worker*/) {
                         const cpu::TileSum<Rows> work(runs, rows, contiguous, carries);
                         for (int64_t tile = begin; tile < end; ++tile) work.join(tile);
                       });
}

}  // namespace sorus::primitives
