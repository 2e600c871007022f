// Union and intersection as one merge. A first pass plans the result: each tile of the merged entries lists
// those that it keeps. Once the result's size is known, a second pass fetches and combines them.
#pragma once

#include "coo.hpp"
#include "primitives/merge_path.hpp"
#include "primitives/tally.hpp"
#include "rows.hpp"

namespace sorus::sparse {

// An entry of the result: where it is among the tile's entries of each operand, or -1.
struct alignas(4) Pick {
  int16_t a;
  int16_t b;
};

struct Plan {
  static constexpr int kTile = 2048;

  primitives::Tally tally;
  int64_t* a_before;  // for each tile and the end, the entries of a in earlier tiles
  Pick* picks;        // each tile has room for kTile
};

// `yes` or `no`, with no branch for a CPU to mispredict.
template <class T>
SORUS_INLINE T choose(bool condition, T yes, T no) {
#ifdef __CUDA_ARCH__
  return condition ? yes : no;
#else
  if constexpr (sizeof(T) == sizeof(uint64_t)) {
    const auto bits = std::bit_cast<uint64_t>(no);
    return std::bit_cast<T>(bits ^ ((bits ^ std::bit_cast<uint64_t>(yes)) & -uint64_t{condition}));
  } else {
    const T both[] = {no, yes};
    return both[condition];
  }
#endif
}

// The entries that a tile takes from one operand.
struct Stretch {
  int64_t first;
  int64_t count;  // negative only if an operand is out of order

  // Reports a fault among these, of which this worker looks at every `workers`th. However wild the cuts, some
  // stretch holds each entry.
  SORUS_INLINE void find_fault(const Coo& coo, const Faults& faults, int worker, int workers) const {
    for (int64_t i = worker; i < count && !blame(coo, faults, first + i);) i += workers;
  }
};

struct Merge {
  Coo a;
  Coo b;
  bool unites;  // or else it intersects

  SORUS_INLINE int64_t steps_before(int64_t tile) const {
    return smaller(tile * Plan::kTile, a.entries() + b.entries());
  }

  // Of two entries in one cell, that of a goes first.
  template <int kLanes = 1>
  SORUS_INLINE int64_t a_before(int64_t tile) const {
    return primitives::merge_path<kLanes>(steps_before(tile), a.entries(), b.entries(),
                                          [this](int64_t i, int64_t j) {
                                            for (int axis = 0; axis < a.cells.axes; ++axis) {
                                              const uint64_t of_a = a.indices[a.at(axis, i)];
                                              const uint64_t of_b = b.indices[b.at(axis, j)];
                                              if (of_a != of_b) return of_a < of_b;
                                            }
                                            return true;
                                          });
  }

  SORUS_INLINE Stretch stretch_of_b(int64_t tile, Stretch of_a) const {
    const int64_t steps = steps_before(tile);
    return {steps - of_a.first, steps_before(tile + 1) - steps - of_a.count};
  }
};

// A tile's keys plus 1, so that 0 can stand before them all and kNoCell after. a[-1] and b[-1] are the
// entries before the tile, and b[b_count] is the one after it.
struct TileKeys {
  const uint64_t* a;
  const uint64_t* b;
  int a_count;
  int b_count;

  SORUS_INLINE int a_among_first(int steps) const {
    return primitives::merge_path(steps, a_count, b_count, [this](int i, int j) { return a[i] <= b[j]; });
  }
};

// One step of the merge, which has taken `i` entries of a and `j` of b. An entry of a looks ahead for its
// match.
struct MergeStep {
  bool takes_a;
  bool is_kept;
  Pick pick;

  SORUS_INLINE MergeStep(bool unites, int i, int j, uint64_t last_a, uint64_t next_a, uint64_t next_b)
      : takes_a(next_a <= next_b),
        is_kept(unites ? takes_a | (next_b != last_a) : next_a == next_b),
        pick{static_cast<int16_t>(i | -int{!takes_a}), static_cast<int16_t>(j | -int{next_a < next_b})} {}
};

// The second pass.
struct Combination {
  Coo operands[2];
  RowType type;
  bool multiplies;
  Scale alpha;
  Plan plan;
  Target target;

  struct Tile {
    int64_t a_first;
    int64_t b_first;
    int64_t first;  // in the result
    int count;
    const Pick* picks;
  };

  SORUS_INLINE Tile tile(int64_t number) const {
    const int64_t first = plan.tally.before(number);
    // Operands that are out of order can seem to share more entries than there is room for.
    const int64_t count = larger<int64_t>(smaller(plan.tally.in(number), target.capacity - first), 0);
    const int64_t a_first = plan.a_before[number];
    return {a_first, number * Plan::kTile - a_first, first, static_cast<int>(count),
            plan.picks + number * Plan::kTile};
  }

  // A tile's entries in an array of each operand.
  template <class T>
  struct Sources {
    const T* a;
    const T* b;
    int64_t a_step;
    int64_t b_step;

    // An entry that is absent repeats the other, so that both can be read.
    SORUS_INLINE const T* of_a(Pick pick) const { return at(pick, pick.a < 0); }
    SORUS_INLINE const T* of_b(Pick pick) const { return at(pick, pick.b >= 0); }
    SORUS_INLINE const T* at(Pick pick, bool in_b) const {
      return choose(in_b, b, a) + choose(in_b, pick.b * b_step, pick.a * a_step);
    }
  };

  // Calls visit(read), where read(pick) is an index as stored. That is quick if both have one type.
  template <class Visit>
  SORUS_INLINE void with_index_reader(const Tile& tile, int axis, const Visit& visit) const {
    const Coo& a = operands[0];
    const Coo& b = operands[1];
    const auto visit_as = [&](auto index) {
      using Index = decltype(index);
      const Sources<Index> indices{static_cast<const Index*>(a.indices.data) + a.at(axis, tile.a_first),
                                   static_cast<const Index*>(b.indices.data) + b.at(axis, tile.b_first),
                                   a.entry_stride, b.entry_stride};
      visit([indices](Pick pick) { return *indices.of_a(pick); });
    };
    if (a.indices.wide == b.indices.wide) return a.indices.wide ? visit_as(int64_t{}) : visit_as(int32_t{});
    visit([&](Pick pick) {
      const Coo& coo = operands[pick.a < 0];
      return coo.indices.stored(
          coo.at(axis, choose(pick.a < 0, tile.b_first + pick.b, tile.a_first + pick.a)));
    });
  }

  template <class Element>
  SORUS_INLINE Sources<Element> rows(const Tile& tile, int64_t width) const {
    return {static_cast<const Element*>(operands[0].values) + tile.a_first * width,
            static_cast<const Element*>(operands[1].values) + tile.b_first * width, width, width};
  }

  template <class Element, int kCount>
  SORUS_INLINE Vector<Element, kCount> combine(Pick pick, const Vector<Element, kCount>& a,
                                               const Vector<Element, kCount>& b) const {
    using primitives::widen;
    const auto nothing = primitives::empty_sums<Element, kCount>();
    return primitives::narrow<Element>(
        multiplies ? Sums<Element, kCount>::of([&](int i) { return widen(a.at[i]) * widen(b.at[i]); })
                   : choose(pick.a >= 0, widen(a), nothing) + choose(pick.b >= 0, alpha(widen(b)), nothing));
  }
};

}  // namespace sorus::sparse
