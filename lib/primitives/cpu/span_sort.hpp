// Sorting unsigned keys with their positions, stably, on one thread.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "primitives/row_sort.hpp"
#include "sorus/vectorize.hpp"

namespace sorus::primitives::cpu {

// Chosen on an AMD EPYC with AVX2.
struct Tuning {
  int64_t longest_compared = 160;     // of 32-bit keys; wider ones fill half the lanes
  int64_t compared_group = 16;        // neighbouring small buckets are compared together up to this
  int64_t longest_cached = 1 << 17;   // a longer span is split by its highest digit first
  int64_t shortest_shared = 1 << 16;  // a shorter row is not worth sharing among threads
  int64_t grain = 1 << 12;            // the fewest elements that are worth a thread
};
inline constexpr Tuning kTuning;

inline constexpr int kDigitBits = 8;
inline constexpr int kDigits = 1 << kDigitBits;

template <class Key>
struct Entries {
  Key* keys;
  Position* positions;

  Entries operator+(int64_t offset) const { return {keys + offset, positions + offset}; }

  SORUS_INLINE void prefetch_line_after(int64_t place) const {
    constexpr int64_t kLine = 64;
    __builtin_prefetch(reinterpret_cast<char*>(keys + place) + kLine);
    __builtin_prefetch(reinterpret_cast<char*>(positions + place) + kLine);
  }

  void copy_to(Entries target, int64_t count) const {
    std::copy_n(keys, count, target.keys);
    std::copy_n(positions, count, target.positions);
  }
};

// Entries to sort, and as much room again. The result goes to `room` if `moves`, and else replaces them.
template <class Key>
struct Span {
  Entries<Key> entries;
  Entries<Key> room;
  int64_t count;
  bool moves = false;

  Span part(int64_t begin, int64_t end) const { return {entries + begin, room + begin, end - begin, moves}; }
  // The same task, once its entries have been moved to the room.
  Span moved() const { return {room, entries, count, !moves}; }
  void finish() const {
    if (moves) entries.copy_to(room, count);
  }
};

template <class Key>
struct KeyRange {
  Key least = static_cast<Key>(-1);
  Key most = 0;

  void include(const Key* keys, int64_t count) {
    vectorized([&] {
      Key low = least;
      Key high = most;
      for (int64_t i = 0; i < count; ++i) {
        low = smaller(low, keys[i]);
        high = larger(high, keys[i]);
      }
      least = low;
      most = high;
    });
  }

  int bits() const { return std::bit_width(static_cast<Key>(most - least)); }
};

// A digit of a key's distance from the least key.
template <class Key>
struct Digit {
  Key least;
  int shift;
  uint32_t mask = kDigits - 1;

  static Digit highest(KeyRange<Key> range, int bits) {
    return {range.least, larger(range.bits() - bits, 0), (1U << bits) - 1};
  }

  uint32_t operator()(Key key) const {
    return static_cast<uint32_t>(static_cast<Key>(key - least) >> shift) & mask;
  }
};

template <class Key>
void count_digits(const Span<Key> span, const Digit<Key> digit, uint32_t* counts) {
  for (int64_t i = 0; i < span.count; ++i) ++counts[digit(span.entries.keys[i])];
}

// Advances each digit's place past the entries that it puts there. A target that is not `kCached` has too
// many streams for the hardware to fetch ahead.
template <bool kCached, class Key>
void distribute(const Span<Key> span, const Digit<Key> digit, uint32_t* places, const Entries<Key> target) {
  int64_t i = 0;
  // Two at a time, so that a run of one digit waits for its counter half as often.
  for (; i + 1 < span.count; i += 2) {
    const Key first = span.entries.keys[i];
    const Key second = span.entries.keys[i + 1];
    const uint32_t first_place = places[digit(first)];
    const uint32_t second_place = places[digit(second)] + (digit(first) == digit(second) ? 1 : 0);
    places[digit(first)] = first_place + 1;
    places[digit(second)] = second_place + 1;
    if constexpr (!kCached) {
      target.prefetch_line_after(first_place);
      target.prefetch_line_after(second_place);
    }
    target.keys[first_place] = first;
    target.keys[second_place] = second;
    target.positions[first_place] = span.entries.positions[i];
    target.positions[second_place] = span.entries.positions[i + 1];
  }
  if (i < span.count) {
    const uint32_t place = places[digit(span.entries.keys[i])]++;
    target.keys[place] = span.entries.keys[i];
    target.positions[place] = span.entries.positions[i];
  }
}

inline void counts_to_places(std::array<uint32_t, kDigits>& counts) {
  uint32_t place = 0;
  for (uint32_t& count : counts) place += std::exchange(count, place);
}

template <class Key>
inline constexpr int kLongestCompared = kTuning.longest_compared / (sizeof(Key) == 8 ? 2 : 1);

// Calls put(i, place) for each of at most kLongestCompared keys, after key_at(i) for all of them. A key's
// place is the number of keys that precede it. Counting those needs no branch, and fills vector lanes.
template <class Key, class KeyAt, class Put>
void place_by_comparing_all(int count, const KeyAt& key_at, const Put& put) {
  using Lane = std::conditional_t<sizeof(Key) == 8, int64_t, int32_t>;
  using Vector [[gnu::vector_size(32)]] = Lane;
  constexpr int kLanes = 32 / sizeof(Lane);
  std::array<Lane, kLongestCompared<Key> + kLanes> keys;  // signed, as vector comparisons are
  for (int i = 0; i < count; ++i) keys[i] = static_cast<Lane>(key_at(i)) ^ std::numeric_limits<Lane>::min();
  std::fill_n(keys.begin() + count, kLanes, 0);
  Vector lane{};
  for (int i = 0; i < kLanes; ++i) lane[i] = i;
  for (int first = 0; first < count; first += kLanes) {
    const int end = smaller(first + kLanes, count);
    Vector own;
    std::memcpy(&own, &keys[first], sizeof own);
    Vector places = Vector{} + first;  // a comparison that holds gives -1
    for (int i = 0; i < first; ++i) places += keys[i] > own;
    for (int i = first; i < end; ++i) places -= (keys[i] < own) | ((keys[i] == own) & (lane > i - first));
    for (int i = end; i < count; ++i) places -= keys[i] < own;
    const auto found = std::bit_cast<std::array<Lane, kLanes>>(places);
    for (int i = first; i < end; ++i) put(i, found[i - first]);
  }
}

template <class Key>
void sort_by_comparing_all(const Span<Key> span) {
  vectorized([span] {
    place_by_comparing_all<Key>(
        static_cast<int>(span.count), [&](int i) { return span.entries.keys[i]; },
        [&](int i, int64_t place) {
          span.room.keys[place] = span.entries.keys[i];
          span.room.positions[place] = span.entries.positions[i];
        });
  });
  span.moved().finish();
}

// Sorts by kPasses digits, of which the lowest starts at bit `shift`.
template <int kPasses, class Key>
void sort_from_lowest_digit(Span<Key> span, Key least, int shift) {
  const auto digit = [=](int pass) { return Digit<Key>{least, shift + pass * kDigitBits}; };
  std::array<std::array<uint32_t, kDigits>, kPasses> places{};
  for (int64_t i = 0; i < span.count; ++i) {
    const Key key = span.entries.keys[i];
    for (int pass = 0; pass < kPasses; ++pass) ++places[pass][digit(pass)(key)];
  }
  for (int pass = 0; pass < kPasses; ++pass) {
    if (places[pass][0] == span.count) continue;  // the least key's digits are 0, and all share this one
    counts_to_places(places[pass]);
    distribute<true>(span, digit(pass), places[pass].data(), span.room);
    span = span.moved();
  }
  span.finish();
}

template <class Key>
void sort_span(Span<Key> span);

// The highest few digits of wide keys tell most of them apart. Only those that they leave tied need more.
template <class Key>
void sort_by_highest_digits(const Span<Key> span, KeyRange<Key> range) {
  constexpr int kPasses = 3;
  const int shift = range.bits() - kPasses * kDigitBits;
  sort_from_lowest_digit<kPasses>(span, range.least, shift);
  const Span<Key> sorted = span.moves ? span.moved() : span;
  const auto prefix = [&](int64_t i) { return (sorted.entries.keys[i] - range.least) >> shift; };
  for (int64_t begin = 0, end = 1; begin < span.count; begin = end++) {
    while (end < span.count && prefix(end) == prefix(begin)) ++end;
    if (end - begin > 1) sort_span(sorted.part(begin, end));
  }
}

// Sorts each bucket of a span that has been distributed by its highest digit.
template <class Key>
void sort_buckets(const Span<Key> span, const std::array<uint32_t, kDigits>& ends) {
  int64_t begin = 0;
  int64_t end = 0;
  for (const uint32_t next_end : ends) {
    if (next_end - begin > kTuning.compared_group && end > begin) {
      sort_span(span.part(std::exchange(begin, end), end));
    }
    end = next_end;
  }
  sort_span(span.part(begin, end));
}

// Recursion takes a digit off the range each time, so it is at most eight deep.
template <class Key>
void sort_span(const Span<Key> span) {
  if (span.count <= kLongestCompared<Key>) return sort_by_comparing_all(span);
  KeyRange<Key> range;
  range.include(span.entries.keys, span.count);
  if (range.bits() == 0) return span.finish();
  const bool is_cached = span.count <= kTuning.longest_cached;
  if (range.bits() <= kDigitBits || (is_cached && range.bits() <= 32)) {
    return sort_from_lowest_digit<smaller<int>(sizeof(Key), 4)>(span, range.least, 0);
  }
  if constexpr (sizeof(Key) == 8) {
    if (is_cached) return sort_by_highest_digits(span, range);
  }
  const auto digit = Digit<Key>::highest(range, kDigitBits);
  std::array<uint32_t, kDigits> places{};
  count_digits(span, digit, places.data());
  counts_to_places(places);
  distribute<false>(span, digit, places.data(), span.room);
  sort_buckets(span.moved(), places);
}

}  // namespace sorus::primitives::cpu
