// The CPU's sort: a row for each thread or, if rows are few and long, all threads for each row.
#include <vector>

#include "primitives/cpu/span_sort.hpp"

namespace sorus::primitives::cpu {
namespace {

// The three steps around sorting one row's keys, each for any range of the row.
template <class Bits>
class Row {
 public:
  Row(const RowSort& problem, const KeyOrder<Bits>& order, int64_t row, Entries<Bits> entries)
      : problem_(problem),
        order_(order),
        at_(problem.rows.offsets(row)),
        input_(static_cast<const Bits*>(problem.input) + at_.of[kInput]),
        entries_(entries) {}

  void read_keys(int64_t begin, int64_t end) const {
    with_step(kInput, [=, order = order_, input = input_, entries = entries_](auto step) {
      for (int64_t i = begin; i < end; ++i) entries.keys[i] = order.key(input[i * step]);
      for (int64_t i = begin; i < end; ++i) entries.positions[i] = static_cast<Position>(i);
    });
  }

  // Keys have lost the bits of NaNs and zeros, so reals are fetched again: the whole row, before any is
  // written.
  void replace_keys_by_values(int64_t begin, int64_t end) const {
    if (!problem_.values || order_.is_integer()) return;
    const int64_t step = problem_.along.stride[kInput];
    const Bits* const input = input_;
    const Entries<Bits> entries = entries_;
    for (int64_t i = begin; i < end; ++i) entries.keys[i] = input[entries.positions[i] * step];
  }

  void write(int64_t begin, int64_t end) const {
    if (problem_.values) {
      Bits* const values = static_cast<Bits*>(problem_.values) + at_.of[kValues];
      const Bits flip = order_.is_integer() ? order_.key(0) : 0;
      with_step(kValues, [=, sorted = entries_.keys](auto step) {
        for (int64_t i = begin; i < end; ++i) values[i * step] = sorted[i] ^ flip;
      });
    }
    if (!problem_.indices.data) return;
    problem_.indices.wide ? write_indices<int64_t>(begin, end) : write_indices<uint32_t>(begin, end);
  }

 private:
  template <class Index>
  void write_indices(int64_t begin, int64_t end) const {
    Index* const indices = static_cast<Index*>(problem_.indices.data) + at_.of[kIndices];
    const int64_t first = at_.of[kNumbering] + problem_.indices.base;
    const int64_t numbering = problem_.along.stride[kNumbering];
    with_step(kIndices, [=, positions = entries_.positions](auto step) {
      for (int64_t i = begin; i < end; ++i) {
        indices[i * step] = static_cast<Index>(first + positions[i] * numbering);
      }
    });
  }

  // Calls loop(step), with a constant for the step that lets it vectorise.
  template <class Loop>
  void with_step(Strided tensor, const Loop& loop) const {
    const int64_t step = problem_.along.stride[tensor];
    if (step != 1) return loop(step);
    vectorized([&] { loop(std::integral_constant<int64_t, 1>{}); });
  }

  const RowSort& problem_;
  const KeyOrder<Bits>& order_;
  RowLayout::Offsets at_;
  const Bits* input_;
  Entries<Bits> entries_;
};

// All threads split the span by its highest digit, and then share the buckets.
template <class Key>
void sort_together(const Context& context, const Span<Key> span) {
  constexpr int kSplitBits = 9;  // with more, the buckets' ends no longer stay in the cache
  constexpr int kBuckets = 1 << kSplitBits;
  const int64_t pieces = smaller<int64_t>(context.threads(), divide_up(span.count, kTuning.grain));
  const auto for_each_piece = [&](const auto& body) {
    context.parallel_for(pieces, 1, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        body(i, span.part(span.count * i / pieces, span.count * (i + 1) / pieces));
      }
    });
  };

  std::vector<KeyRange<Key>> ranges(pieces);
  for_each_piece([&](int64_t i, Span<Key> piece) { ranges[i].include(piece.entries.keys, piece.count); });
  KeyRange<Key> range;
  for (const KeyRange<Key>& each : ranges) {
    range = {smaller(range.least, each.least), larger(range.most, each.most)};
  }
  if (range.bits() == 0) return for_each_piece([](int64_t /*i*/, Span<Key> piece) { piece.finish(); });

  const auto digit = Digit<Key>::highest(range, kSplitBits);
  std::vector<uint32_t> places(pieces * kBuckets);
  for_each_piece([&](int64_t i, Span<Key> piece) { count_digits(piece, digit, &places[i * kBuckets]); });
  uint32_t place = 0;
  for (int bucket = 0; bucket < kBuckets; ++bucket) {
    for (int64_t i = 0; i < pieces; ++i) place += std::exchange(places[i * kBuckets + bucket], place);
  }
  for_each_piece(
      [&](int64_t i, Span<Key> piece) { distribute<false>(piece, digit, &places[i * kBuckets], span.room); });

  // A bucket that would hold the others up is split again. The rest go to whoever has their first entry.
  const uint32_t* const ends = &places[(pieces - 1) * kBuckets];
  const int64_t largest_share = larger(kTuning.shortest_shared, span.count / (2 * pieces));
  const auto bucket = [&](int64_t i) { return span.moved().part(i == 0 ? 0 : ends[i - 1], ends[i]); };
  context.parallel_for(span.count, kTuning.grain, [&](int64_t begin, int64_t end, int /*worker*/) {
    int64_t i = begin == 0 ? 0 : std::lower_bound(ends, ends + kBuckets, begin) - ends + 1;
    for (; i < kBuckets && (i == 0 || ends[i - 1] < end); ++i) {
      if (bucket(i).count <= largest_share) sort_span(bucket(i));
    }
  });
  for (int i = 0; i < kBuckets; ++i) {
    if (bucket(i).count > largest_share) sort_together(context, bucket(i));
  }
}

template <class Bits>
Entries<Bits> entries_in(const Buffers& buffers) {
  return {static_cast<Bits*>(buffers.keys), buffers.positions};
}

template <class Bits>
void sort_each_row_together(const Context& context, const RowSort& problem, const KeyOrder<Bits>& order) {
  const int64_t length = problem.length();
  Buffers borrowed = problem.row_count() == 1 ? problem.borrow_outputs() : Buffers{};
  if (borrowed.keys == problem.input) borrowed.keys = nullptr;
  const CompletedBuffers buffers(context, {}, length * sizeof(Bits), length);
  const CompletedBuffers room(context, borrowed, length * sizeof(Bits), length);
  for (int64_t number = 0; number < problem.row_count(); ++number) {
    const Row<Bits> row(problem, order, number, entries_in<Bits>(buffers));
    const auto in_parallel = [&](auto step) {
      context.parallel_for(length, kTuning.grain,
                           [&](int64_t begin, int64_t end, int /*worker*/) { (row.*step)(begin, end); });
    };
    in_parallel(&Row<Bits>::read_keys);
    sort_together<Bits>(context, {entries_in<Bits>(buffers), entries_in<Bits>(room), length});
    in_parallel(&Row<Bits>::replace_keys_by_values);
    in_parallel(&Row<Bits>::write);
  }
}

template <class Bits>
void sort_rows_apart(const Context& context, const RowSort& problem, const KeyOrder<Bits>& order) {
  constexpr int64_t kApart = 128;  // elements, so that no two threads write to one cache line
  const int64_t length = problem.length();
  const int64_t grain = divide_up(kTuning.grain, length);
  // Each task sorts a share of the rows in buffers of its own, so few rows need few buffers.
  const int64_t tasks = std::clamp<int64_t>(problem.row_count() / grain, 1, context.threads());
  const int64_t pitch = 2 * length + (tasks > 1 ? kApart : 0);
  const CompletedBuffers buffers(context, {}, tasks * pitch * sizeof(Bits), tasks * pitch);
  std::atomic<int64_t> next_row = 0;
  const int64_t batch = larger(grain, problem.row_count() / (8 * tasks));
  context.parallel_for(tasks, 1, [&](int64_t task, int64_t /*end*/, int /*worker*/) {
    const Entries<Bits> entries = entries_in<Bits>(buffers) + task * pitch;
    for (int64_t first = 0; (first = next_row.fetch_add(batch)) < problem.row_count();) {
      for (int64_t number = first, end = smaller(first + batch, problem.row_count()); number < end;
           ++number) {
        const Row<Bits> row(problem, order, number, entries);
        row.read_keys(0, length);
        sort_span<Bits>({entries, entries + length, length});
        row.replace_keys_by_values(0, length);
        row.write(0, length);
      }
    }
  });
}

// Straight from the input to the outputs: with buffers, most of the time would go to starting loops.
template <class Bits>
void sort_short_rows(const RowSort& problem, const KeyOrder<Bits> order, int64_t begin, int64_t end) {
  const RowLayout::Axis along = problem.along;
  const RowLayout::Axis across = problem.rows.innermost();
  const IndexOutput indices = problem.indices;
  auto* const values = static_cast<Bits*>(problem.values);
  RowLayout::Offsets at{};
  for (int64_t row = begin, run_end = begin; row < end; ++row) {
    if (row == run_end) {
      at = problem.rows.offsets(row);
      run_end = round_up(row + 1, across.extent);
    }
    std::array<Bits, kLongestCompared<Bits>> elements;
    const Bits* const input = static_cast<const Bits*>(problem.input) + at.of[kInput];
    place_by_comparing_all<Bits>(
        static_cast<int>(along.extent),
        [&](int i) { return order.key(elements[i] = input[i * along.stride[kInput]]); },
        [&](int i, int64_t place) {
          if (values) values[at.of[kValues] + place * along.stride[kValues]] = elements[i];
          if (!indices.data) return;
          indices.store(at.of[kIndices] + place * along.stride[kIndices],
                        at.of[kNumbering] + i * along.stride[kNumbering]);
        });
    for (int i = 0; i < kStridedCount; ++i) at.of[i] += across.stride[i];
  }
}

}  // namespace

void sort_keys(const Context& context, int key_width, Buffers entries, Buffers room, int64_t count) {
  const auto sort_as = [&]<class Key>(Key) {
    const Span<Key> span{entries_in<Key>(entries), entries_in<Key>(room), count};
    count < kTuning.shortest_shared / 4 ? sort_span(span) : sort_together(context, span);
  };
  key_width == 64 ? sort_as(uint64_t{}) : sort_as(uint32_t{});
}

void sort(const Context& context, const RowSort& problem) {
  if (problem.count() == 0) return;
  const bool has_few_long_rows = problem.length() >= kTuning.shortest_shared &&
                                 (problem.row_count() == 1 || problem.row_count() < context.threads());
  dispatch_bits(problem.dtype.bits, [&]<class Bits>(Bits) {
    const KeyOrder<Bits> order(problem.dtype, problem.ordering);
    if (has_few_long_rows) return sort_each_row_together(context, problem, order);
    if (problem.length() > kLongestCompared<Bits>) return sort_rows_apart(context, problem, order);
    context.parallel_for(problem.row_count(), kTuning.grain / problem.length(),
                         [&](int64_t begin, int64_t end, int /*worker*/) {
                           vectorized([&] { sort_short_rows(problem, order, begin, end); });
                         });
  });
}

}  // namespace sorus::primitives::cpu
