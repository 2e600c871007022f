#include "keys.hpp"

namespace sorus::sparse {
namespace {

constexpr int64_t kTilesWorthThread = 4;

// Each step of a merge waits for the last, so several run in turn, on parts of the tile.
template <bool kUnites>
int merge_keys(const TileKeys& keys, Pick* picks) {
  constexpr int kParts = 4;
  const int steps = keys.a_count + keys.b_count;
  const int share = steps / kParts;
  std::array<Pick, Plan::kTile + kParts> kept;
  std::array<int64_t, kParts> from_a;
  std::array<Pick*, kParts> ends;
  const auto start_of = [&](int part) { return kept.data() + int64_t{part} * (share + 1); };
  for (int part = 0; part < kParts; ++part) {
    from_a[part] = keys.a_among_first(part * share);
    ends[part] = start_of(part);
  }
  const auto advance = [&, a = keys.a, b = keys.b](int part, int64_t step) {
    const int64_t i = from_a[part];
    const int64_t j = int64_t{part} * share + step - i;
    const MergeStep next(kUnites, static_cast<int>(i), static_cast<int>(j), a[i - 1], a[i], b[j]);
    *ends[part] = next.pick;
    ends[part] += next.is_kept;
    from_a[part] += next.takes_a;
  };
  for (int step = 0; step < share; ++step) {
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part) advance(part, step);
  }
  for (int step = share; step < steps - (kParts - 1) * share; ++step) advance(kParts - 1, step);
  Pick* end = picks;
  for (int part = 0; part < kParts; ++part) end = std::copy(start_of(part), ends[part], end);
  return static_cast<int>(end - picks);
}

// How many entries the tile keeps: none if it finds a fault.
int plan_tile(const Merge& merge, const Faults& faults, Stretch of_a, Stretch of_b, Pick* picks) {
  if (of_a.count < 0 || of_b.count < 0) {
    of_a.find_fault(merge.a, faults, 0, 1);
    of_b.find_fault(merge.b, faults, 0, 1);
    return 0;
  }
  std::array<uint64_t, Plan::kTile + 4> memory;
  uint64_t* const a = memory.data() + 1;
  uint64_t* const b = a + of_a.count + 1;
  const int64_t b_read = smaller(of_b.count + 1, merge.b.entries() - of_b.first);
  a[-1] = of_a.first > 0 ? merge.a.key(of_a.first - 1) + 1 : 0;
  a[of_a.count] = b[of_b.count] = b[of_b.count + 1] = kNoCell;
  const bool is_a_sound = cpu::read_keys(merge.a, faults, of_a.first, of_a.count, a, 1);
  if (!cpu::read_keys(merge.b, faults, of_b.first, b_read, b, 1) || !is_a_sound) return 0;
  const TileKeys keys{a, b, static_cast<int>(of_a.count), static_cast<int>(of_b.count)};
  return merge.unites ? merge_keys<true>(keys, picks) : merge_keys<false>(keys, picks);
}

void combine_indices(const Combination& job, const Combination::Tile tile) {
  const Target target = job.target;
  for (int axis = 0; axis < job.operands[0].cells.axes && target.indices.data; ++axis) {
    job.with_index_reader(tile, axis, [&](const auto read) {
      for (int i = 0; i < tile.count; ++i) target.store_as_read(axis, tile.first + i, read(tile.picks[i]));
    });
  }
}

// `width` may be a constant.
template <class Element, class Width>
void combine_rows(const Combination& job, const Combination::Tile tile, Width width) {
  const auto sources = job.rows<Element>(tile, width);
  Element* __restrict row = static_cast<Element*>(job.target.values) + tile.first * width;
  // A row that meets no other needs no arithmetic, if it is long enough to repay the branch.
  constexpr int64_t kShortestCopied = 16;
  const bool copies = primitives::kIsReal<Element> && width >= kShortestCopied && !job.multiplies;
  for (int i = 0; i < tile.count; ++i, row += width) {
    const Pick pick = tile.picks[i];
    const Element* const a = sources.of_a(pick);
    const Element* const b = sources.of_b(pick);
    if (copies && (pick.b < 0 || (pick.a < 0 && job.alpha.factor.real == 1))) {
      std::copy_n(a, int64_t{width}, row);
      continue;
    }
    primitives::for_each_vector<Element>(width, true, [&](int64_t column, auto count) {
      using Part = Vector<Element, count>;
      job.combine(pick, Part::load(a + column), Part::load(b + column)).store(row + column);
    });
  }
}

template <class Element>
void combine_values(const Combination& job, const Combination::Tile& tile) {
  if (job.type.width == 1) return combine_rows<Element>(job, tile, std::integral_constant<int64_t, 1>{});
  combine_rows<Element>(job, tile, job.type.width);
}

}  // namespace

template <>
void Steps<Cpu>::plan_merge(const Context& context, const Merge& merge, const Faults& faults,
                            const Plan& plan) {
  context.parallel_for(plan.tally.tiles, kTilesWorthThread, [&](int64_t begin, int64_t end, int /*worker*/) {
    Stretch of_a{merge.a_before(begin), 0};
    for (int64_t tile = begin; tile < end; ++tile) {
      plan.a_before[tile] = of_a.first += of_a.count;
      of_a.count = merge.a_before(tile + 1) - of_a.first;
      Pick* const picks = plan.picks + tile * Plan::kTile;
      plan.tally.record(tile, plan_tile(merge, faults, of_a, merge.stretch_of_b(tile, of_a), picks));
    }
  });
}

template <>
void Steps<Cpu>::plan_selection(const Context& context, const Coo& coo, const uint8_t* marks,
                                const Plan& plan) {
  context.parallel_for(
      plan.tally.tiles, 4 * kTilesWorthThread, [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t tile = begin; tile < end; ++tile) {
          const int64_t first = plan.a_before[tile] = tile * Plan::kTile;
          int kept = 0;
          for (int64_t i = 0; i < smaller<int64_t>(Plan::kTile, coo.entries() - first); ++i) {
            plan.picks[first + kept] = {static_cast<int16_t>(i), -1};
            kept += !marks || marks[first + i] != 0;
          }
          plan.tally.record(tile, kept);
        }
      });
}

template <>
void Steps<Cpu>::combine(const Context& context, const Combination& job) {
  // Wide rows cut a tile into several pieces of work.
  const int64_t rows = smaller<int64_t>(primitives::grain_for(job.type.width), Plan::kTile);
  const int64_t pieces = divide_up(smaller<int64_t>(job.target.capacity, Plan::kTile), rows);
  const int64_t grain = pieces > 1 ? 1 : kTilesWorthThread;
  context.parallel_for(job.plan.tally.tiles * pieces, grain, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t piece = begin; piece < end; ++piece) {
      Combination::Tile tile = job.tile(piece / pieces);
      const int64_t skipped = piece % pieces * rows;
      if (skipped >= tile.count) continue;
      tile.first += skipped;
      tile.picks += skipped;
      tile.count = static_cast<int>(smaller(tile.count - skipped, rows));
      combine_indices(job, tile);
      primitives::dispatch_element(job.type.dtype, [&]<class Element>(Element) {
        primitives::tuned_for<Element>([&] { combine_values<Element>(job, tile); });
      });
    }
  });
}

}  // namespace sorus::sparse
