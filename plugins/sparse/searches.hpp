// The simple steps that search: for a cell among keys, and between entries and their rows.
#pragma once

#include "steps.hpp"

namespace sorus::sparse::simple {

template <class Device>
inline constexpr bool kIsCpu = std::is_same_v<Device, Cpu>;

// Calls step(first, count) on the CPU for each Step::kGroup queries, of which one costs `cost` elements.
template <class Step>
void for_each_group(const Context& context, int64_t queries, const Step& step, int64_t cost = 1) {
  const auto run_group = [step, queries](int64_t group) {
    const int64_t first = group * Step::kGroup;
    step(first, smaller(Step::kGroup, queries - first));
  };
  for_each(Cpu{}, context, divide_up(queries, Step::kGroup), run_group, Step::kGroup * cost);
}

struct LookUp {
  Coo source;
  const uint64_t* keys;
  const int32_t* spoiled;
  uint64_t* cells;

  SORUS_INLINE void operator()(int64_t query) const {
    const auto is_before = [&, cell = cells[query]](int64_t at) { return keys[at] < cell; };
    answer(query, primitives::partition_point<int64_t>(0, source.entries(), is_before));
  }

  // `entry` is the only one that can hold the query's cell.
  SORUS_INLINE void answer(int64_t query, int64_t entry) const {
    const uint64_t cell = cells[query];
    const uint64_t found = entry < source.entries() && keys[entry] == cell ? entry : Fetch::kAbsent;
    cells[query] = cell == kNoCell || (spoiled && *spoiled) ? kNoCell : found;
  }
};

struct LookUpTogether {
  static constexpr int64_t kGroup = 32;

  LookUp each;

  void operator()(int64_t first, int64_t count) const {
    int64_t entries[kGroup];
    primitives::partition_points(0, each.source.entries(), count, entries, [&](int64_t i, int64_t at) {
      return each.keys[at] < each.cells[first + i];
    });
    for (int64_t i = 0; i < count; ++i) each.answer(first + i, entries[i]);
  }
};

// A Search has ascending places, and gives each query the number of them that are before it. A place is
// before every query from its `threshold` on. Whatever the thresholds are, that number is at most `places()`.
template <class Search>
SORUS_INLINE bool is_before(const Search& search, int64_t place, int64_t query) {
  return search.threshold(place) <= static_cast<uint64_t>(query);
}

template <class Search>
SORUS_INLINE int64_t count_before(const Search& search, int64_t query, int64_t least = 0) {
  return primitives::partition_point(least, search.places(),
                                     [&](int64_t place) { return is_before(search, place, query); });
}

template <class Search>
struct SearchEach {
  Search search;

  SORUS_INLINE void operator()(int64_t query) const { search.write(query, count_before(search, query)); }
};

// For a CPU, on which a scan of a few places costs less than a search.
template <class Search>
struct SearchInGroups {
  static constexpr int64_t kGroup = 1024;
  static constexpr int64_t kMostScannedForQuery = 8;

  Search search;

  void operator()(int64_t first, int64_t count) const {
    const int64_t least = count_before(search, first);
    const int64_t most = count_before(search, first + count - 1, least);
    int64_t found[kGroup];
    if (most - least > kMostScannedForQuery * count) {
      primitives::partition_points(least, most, count, found, [&](int64_t i, int64_t place) {
        return is_before(search, place, first + i);
      });
    } else {
      std::fill_n(found, count, least);
      for (int64_t place = least; place < most; ++place)
        found[smaller<uint64_t>(search.threshold(place) - first, count - 1)] = place + 1;
      for (int64_t i = 0, so_far = least; i < count; ++i) found[i] = so_far = larger(so_far, found[i]);
    }
    for (int64_t i = 0; i < count; ++i) search.write(first + i, found[i]);
  }
};

template <class Device, class Search>
void search_each(const Context& context, int64_t queries, const Search& search) {
  if constexpr (kIsCpu<Device>) {
    for_each_group(context, queries, SearchInGroups<Search>{search});
  } else {
    for_each(Device{}, context, queries, SearchEach<Search>{search});
  }
}

struct RowOfEntry {
  Compressed indices;
  Target target;

  SORUS_INLINE int64_t places() const { return larger<int64_t>(indices.rows - 1, 0); }
  SORUS_INLINE uint64_t threshold(int64_t row) const { return indices.pointers[row + 1]; }
  SORUS_INLINE void write(int64_t entry, int64_t row) const {
    target.store_index(0, entry, row);
    target.store_index(1, entry, indices.plain[entry]);
  }
};

struct StartOfRow {
  Coo matrix;
  primitives::IndexOutput pointers;

  SORUS_INLINE int64_t places() const { return matrix.entries(); }
  SORUS_INLINE uint64_t threshold(int64_t entry) const { return matrix.indices[matrix.at(0, entry)] + 1; }
  SORUS_INLINE void write(int64_t row, int64_t entry) const { pointers.store(row, entry); }
};

}  // namespace sorus::sparse::simple
