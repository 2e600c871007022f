// The steps that are plain loops, for either device. Include that device's loops first.
#pragma once

#include "searches.hpp"

namespace sorus::sparse {
namespace simple {

struct WriteCount {
  Tally tally;
  bool is_full;
  int64_t capacity;
  const int32_t* spoiled;
  int64_t* count;

  SORUS_INLINE void operator()(int64_t /*item*/) const {
    *count = spoiled && *spoiled ? -1 : is_full ? capacity : smaller(tally.total(), capacity);
  }
};

struct WriteRunIndices {
  Runs runs;
  Cells cells;
  Target target;

  SORUS_INLINE void operator()(int64_t item) const {
    const uint64_t key = runs.keys[item];
    const int64_t run = runs.heads_before(item);
    if (runs.is_head(item)) target.store_key(cells, run, key);
  }
};

template <class Word>
struct MarkNonzero {
  Coo coo;
  int64_t width;
  Word magnitude;  // the bits that are not a real's sign
  uint8_t* marks;

  SORUS_INLINE void operator()(int64_t at) const {
    if (at >= coo.entries() * width || (static_cast<const Word*>(coo.values)[at] & magnitude) == 0) return;
#ifdef __CUDA_ARCH__
    marks[at / width] = 1;
#else
    __atomic_store_n(&marks[at / width], 1, __ATOMIC_RELAXED);
#endif
  }
};

// A strand makes every `strands`th check, until it or another has found a fault.
struct FindFirstFault {
  Compressed indices;
  Screening* found;
  int64_t strands;

  SORUS_INLINE void operator()(int64_t strand) const {
    if (indices.passes(*found)) return;
    const int64_t checks = indices.batches * indices.checks_in_batch();
    uint64_t* const first = &found->first_check_complement;
    for (int64_t number = strand; number < checks; number += strands) {
      const uint64_t complement = ~static_cast<uint64_t>(number);
#ifdef __CUDA_ARCH__
      if (complement < *static_cast<volatile uint64_t*>(first)) return;
      if (indices.fails(indices.check(number)))
        atomicMax(reinterpret_cast<unsigned long long*>(first), complement);
#else
      uint64_t best = __atomic_load_n(first, __ATOMIC_RELAXED);
      if (complement < best) return;
      if (!indices.fails(indices.check(number))) continue;
      while (best < complement && !std::atomic_ref(*first).compare_exchange_weak(best, complement)) continue;
#endif
    }
  }
};

struct ReportFirstFault {
  Compressed indices;
  Faults faults;
  const Screening* found;
  const char* row_name;
  int64_t* falls;

  SORUS_INLINE void operator()(int64_t /*item*/) const {
    if (falls) *falls = static_cast<int64_t>(found->falls);
    if (found->first_check_complement == 0) return;
    indices.report(indices.check(static_cast<int64_t>(~found->first_check_complement)), faults, row_name);
  }
};

struct CopyColumns {
  Coo matrix;
  primitives::IndexOutput plain;

  SORUS_INLINE void operator()(int64_t entry) const {
    if (entry < matrix.entries())
      plain.store(entry, static_cast<int64_t>(matrix.indices[matrix.at(1, entry)]));
  }
};

}  // namespace simple

template <class Device>
void SimpleSteps<Device>::clear(const Context& context, void* data, int64_t bytes) {
  primitives::clear(Device{}, context, data, bytes);
}

template <class Device>
void SimpleSteps<Device>::copy(const Context& context, void* to, const void* from, int64_t bytes) {
  primitives::copy(Device{}, context, to, from, bytes);
}

template <class Device>
void SimpleSteps<Device>::write_count(const Context& context, const Tally* tally, int64_t capacity,
                                      const int32_t* spoiled, int64_t* count) {
  for_each(Device{}, context, 1,
           simple::WriteCount{tally ? *tally : Tally{}, !tally, capacity, spoiled, count});
}

template <class Device>
void SimpleSteps<Device>::write_run_indices(const Context& context, const Runs& runs, const Cells& cells,
                                            const Target& target) {
  if (target.indices.data)
    for_each(Device{}, context, runs.items, simple::WriteRunIndices{runs, cells, target});
}

template <class Device>
void SimpleSteps<Device>::mark_nonzero(const Context& context, const Coo& coo, RowType type, uint8_t* marks) {
  const int parts = type.dtype.code == kDLComplex ? 2 : 1;
  const int signs = parts == 2 || is_real(type.dtype) ? 1 : 0;
  clear(context, marks, coo.capacity);
  dispatch_bits(type.dtype.bits / parts, [&]<class Word>(Word) {
    const auto magnitude = static_cast<Word>(static_cast<Word>(-1) >> signs);
    for_each(Device{}, context, coo.capacity * type.width * parts,
             simple::MarkNonzero<Word>{coo, type.width * parts, magnitude, marks});
  });
}

template <class Device>
void SimpleSteps<Device>::look_up(const Context& context, const Coo& source, const uint64_t* source_keys,
                                  const int32_t* spoiled, uint64_t* cells, int64_t count) {
  const simple::LookUp each{source, source_keys, spoiled, cells};
  if constexpr (simple::kIsCpu<Device>) {
    constexpr int64_t kStepsOfSearch = 16;
    simple::for_each_group(context, count, simple::LookUpTogether{each}, kStepsOfSearch);
  } else {
    for_each(Device{}, context, count, each);
  }
}

template <class Device>
void SimpleSteps<Device>::report_first_fault(const Context& context, const Compressed& indices,
                                             const Faults& faults, Screening* found, int64_t* falls) {
  const int64_t checks = indices.batches * indices.checks_in_batch();
  const int64_t strands = smaller<int64_t>(checks, simple::kIsCpu<Device> ? context.threads() : 1 << 17);
  bool may_fail = checks > 0;
  if constexpr (simple::kIsCpu<Device>) may_fail = !indices.passes(*found);
  if (may_fail)
    for_each(Device{}, context, strands, simple::FindFirstFault{indices, found, strands}, checks / strands);
  const bool reversed = (context.raw().flags & SORUS_REVERSED_AXES) != 0;
  const char* const row_name = indices.by_columns != reversed ? "column" : "row";
  for_each(Device{}, context, 1, simple::ReportFirstFault{indices, faults, found, row_name, falls});
}

template <class Device>
void SimpleSteps<Device>::expand(const Context& context, const Compressed& indices, const Target& target) {
  simple::search_each<Device>(context, indices.nnz, simple::RowOfEntry{indices, target});
}

template <class Device>
void SimpleSteps<Device>::compress(const Context& context, const Coo& matrix,
                                   primitives::IndexOutput pointers, primitives::IndexOutput plain) {
  if (pointers.data) {
    simple::search_each<Device>(context, matrix.cells.extents[0] + 1, simple::StartOfRow{matrix, pointers});
  }
  if (!plain.data) return;
  if (simple::kIsCpu<Device> && matrix.entry_stride == 1 && matrix.capacity > 0) {
    const int64_t bytes = plain.wide ? 8 : 4;  // the result has the matrix's type of index
    const char* const columns = static_cast<const char*>(matrix.indices.data) + matrix.at(1, 0) * bytes;
    return copy(context, plain.data, columns, matrix.entries() * bytes);
  }
  for_each(Device{}, context, matrix.capacity, simple::CopyColumns{matrix, plain});
}

}  // namespace sorus::sparse
