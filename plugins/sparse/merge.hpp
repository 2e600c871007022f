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
  const T both[] = {no, yes};
  return both[condition];
#endif
}

struct Merge {
  Coo a;
  Coo b;
  bool unites;  // or else it intersects

  SORUS_INLINE int64_t steps_before(int64_t tile) const {
    return smaller(tile * Plan::kTile, a.entries() + b.entries());
  }

  SORUS_INLINE auto path_to(int64_t tile) const {
    return primitives::MergePath(
        steps_before(tile), a.entries(), b.entries(), [this](int64_t entry) { return a.key(entry); },
        [this](int64_t entry) { return b.key(entry); });
  }
};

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

// A tile's keys plus 1, so that 0 can stand before them all and kNoCell after. a[-1] and b[-1] are the
// entries before the tile, and b[b_count] is the one after it.
struct TileKeys {
  const uint64_t* a;
  const uint64_t* b;
  int a_count;
  int b_count;

  SORUS_INLINE int a_among_first(int steps) const {
    return primitives::MergePath(
               steps, a_count, b_count, [this](int i) { return a[i]; }, [this](int i) { return b[i]; })
        .search();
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

  SORUS_INLINE uint64_t index(const Tile& tile, Pick pick, int axis) const {
    const Coo& coo = operands[pick.a < 0];
    return coo.indices[coo.at(axis, choose(pick.a < 0, tile.b_first + pick.b, tile.a_first + pick.a))];
  }

  // The rows of a pick. One that is absent repeats the other, so that both can be read.
  template <class Element>
  struct Rows {
    const Element* a;
    const Element* b;
  };

  template <class Element>
  SORUS_INLINE Rows<Element> rows(const Tile& tile, Pick pick) const {
    const auto row = [&](bool of_b) {
      const int64_t entry = choose(of_b, tile.b_first + pick.b, tile.a_first + pick.a);
      return static_cast<const Element*>(choose(of_b, operands[1].values, operands[0].values)) +
             entry * type.width;
    };
    return {row(pick.a < 0), row(pick.b >= 0)};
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
