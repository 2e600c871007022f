#include <numeric>

#include "keys.hpp"
#include "primitives/cpu/segment_sum.hpp"

namespace sorus::sparse {
namespace {

template <class Element>
void expect_entry(const Scatter& job, int64_t entry) {
  const auto* const rows = static_cast<const Element*>(job.values);
  primitives::prefetch_row(rows + entry * job.type.width, job.type.width * sizeof(Element));
}

template <class Element>
void expect_cell(const Scatter& job, uint64_t cell) {
  if (cell >= job.dense.cells) return;
  const int64_t width = job.dense.has_contiguous_rows() ? job.type.width : 1;
  primitives::prefetch_row(job.dense.at<Element>(cell, 0), width * sizeof(Element));
}

template <class Element>
struct PrefetchedRuns : ScatteredRuns<Element> {
  using ScatteredRuns<Element>::ScatteredRuns;

  void expect_read(primitives::Position position) const { expect_entry<Element>(this->scatter, position); }

  void expect_write(int64_t item, int64_t /*column*/) const {
    if (!this->scatter.by_run) expect_cell<Element>(this->scatter, this->keys[item]);
  }
};

// One float32 addition rounds as it would by way of float64, and spares the conversions.
void add_plain_row(const Scatter& job, int64_t entry, uint64_t cell) {
  if (cell >= job.dense.cells) return;
  float* const __restrict row = job.dense.at<float>(cell, 0);
  const float* const terms = static_cast<const float*>(job.values) + entry * job.type.width;
  for (int64_t column = 0; column < job.type.width; ++column) row[column] += terms[column];
}

// Some entries of a chunk, and their cells.
struct Updates {
  int64_t first;
  const uint16_t* offsets;  // from the first entry
  const uint64_t* cells;
  int64_t count;
};

template <class Element>
void scatter_scalars(const Scatter& shared, const Updates updates) {
  const Scatter job = shared;  // which no store can alias
  const Element* const values = static_cast<const Element*>(job.values) + updates.first;
  job.dense.with_row_starts<Element>([&](const auto start_of) {
    for (int64_t i = 0; i < updates.count; ++i) {
      if (updates.cells[i] >= job.dense.cells) continue;
      const auto value = Vector<Element, 1>::load(values + updates.offsets[i]);
      job.write_at<Element, 1>(start_of(updates.cells[i]), primitives::widen(value));
    }
  });
}

template <class Element>
void scatter_rows(const Scatter& shared, const Updates updates) {
  const Scatter job = shared;  // which no store can alias
  const auto [first, offsets, cells, count] = updates;
  const bool contiguous = job.dense.has_contiguous_rows();
  const bool is_plain_sum =
      std::is_same_v<Element, float> && contiguous && job.adds && job.alpha.factor.real == 1;
  const int64_t ahead = primitives::rows_ahead(job.type.bytes());
  for (int64_t i = 0; i < count; ++i) {
    if (i + ahead < count) {
      expect_cell<Element>(job, cells[i + ahead]);
      expect_entry<Element>(job, first + offsets[i + ahead]);
    }
    if (is_plain_sum) {
      add_plain_row(job, first + offsets[i], cells[i]);
      continue;
    }
    primitives::for_each_vector<Element>(job.type.width, contiguous, [&](int64_t column, auto length) {
      job.write<Element, length>(cells[i], column,
                                 primitives::widen(job.read<Element, length>(first + offsets[i], column)));
    });
  }
}

// Scatters those of entries [begin, end) whose cells are this owner's. Each page of cells has one owner.
void scatter_owned(const Scatter& job, const Coo& coo, const Faults& faults, int64_t begin, int64_t end,
                   uint64_t owner, uint64_t owners) {
  const int page_bits =
      larger(9 - static_cast<int>(std::bit_width(static_cast<uint64_t>(job.type.bytes()))), 0);
  std::array<uint16_t, cpu::kChunk> offsets;
  std::iota(offsets.begin(), offsets.begin() + smaller(end - begin, cpu::kChunk), 0);
  const auto keep_owned = [&](uint64_t* cells, int64_t count) {
    int64_t owned = 0;
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t cell = cells[i];
      const uint64_t hash = (cell >> page_bits) * 0x9e3779b97f4a7c15 >> 32;
      cells[owned] = cell;
      offsets[owned] = static_cast<uint16_t>(i);
      owned += hash * owners >> 32 == owner;
    }
    return owned;
  };
  cpu::for_each_chunk(coo, faults, begin, end, [&](int64_t first, int64_t count, uint64_t* cells) {
    const Updates updates{first, offsets.data(), cells, owners == 1 ? count : keep_owned(cells, count)};
    primitives::dispatch_element(job.type.dtype, [&]<class Element>(Element) {
      if (job.type.width == 1) return scatter_scalars<Element>(job, updates);
      primitives::tuned_for<Element>([&] { scatter_rows<Element>(job, updates); });
    });
  });
}

template <class Word>
void fetch_scalars(const Fetch& job, int64_t begin, int64_t end) {
  const uint64_t* const cells = job.cells;
  Word* const values = static_cast<Word*>(job.values);
  job.source.with_row_starts<Word>([&, held = job.source.cells](const auto start_of) {
    for (int64_t query = begin; query < end; ++query)
      values[query] =
          cells[query] < held ? *start_of(cells[query]) : job.read<Word, 1>(cells[query], 0).at[0];
  });
}

template <class Word>
void fetch_rows(const Fetch& job, int64_t begin, int64_t end) {
  const int64_t width = job.type.width;
  const bool copies_rows = job.source.has_contiguous_rows() && width > 4;
  for (int64_t query = begin; query < end; ++query) {
    const uint64_t cell = job.cells[query];
    Word* const row = static_cast<Word*>(job.values) + query * width;
    if (copies_rows && cell < job.source.cells) {
      std::copy_n(job.source.at<Word>(cell, 0), width, row);
    } else {
      for (int64_t column = 0; column < width; ++column) job.read<Word, 1>(cell, column).store(row + column);
    }
  }
}

}  // namespace

template <>
void Steps<Cpu>::scatter_runs(const Context& context, const Scatter& job, const Runs& runs) {
  primitives::dispatch_element(job.type.dtype, [&]<class Element>(Element) {
    segment_sum(Cpu{}, context, runs, PrefetchedRuns<Element>(job, runs), job.dense.has_contiguous_rows());
  });
}

template <>
void Steps<Cpu>::scatter_entries(const Context& context, const Scatter& job, const Coo& coo,
                                 const Faults& faults) {
  context.parallel_for(
      coo.capacity, primitives::grain_for(job.type.width),
      [&](int64_t begin, int64_t end, int /*worker*/) { scatter_owned(job, coo, faults, begin, end, 0, 1); });
}

// Every thread reads all the indices, which costs far less than the updates that they share out.
template <>
void Steps<Cpu>::accumulate(const Context& context, const Scatter& job, const Coo& coo,
                            const Faults& faults) {
  const int64_t owners =
      std::clamp<int64_t>(coo.capacity / primitives::grain_for(job.type.width), 1, context.threads());
  context.parallel_for(owners, 1, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t owner = begin; owner < end; ++owner)
      scatter_owned(job, coo, faults, 0, coo.capacity, owner, owners);
  });
}

template <>
void Steps<Cpu>::fetch(const Context& context, const Fetch& job) {
  dispatch_bits(job.type.dtype.bits, [&]<class Word>(Word) {
    const auto fetch_some = job.type.width == 1 ? fetch_scalars<Word> : fetch_rows<Word>;
    context.parallel_for(job.count, primitives::grain_for(job.type.width),
                         [&](int64_t begin, int64_t end, int /*worker*/) { fetch_some(job, begin, end); });
  });
}

}  // namespace sorus::sparse
