// The rules of CSR, CSC, BSR and BSC indices. A "row" is whatever the pointers divide the entries into.
//
// A screening tells quickly that all is well, with no regard to which row an entry is in: if the plain
// indices fall no more often than they do at the starts of rows, they rise within each. Only if it fails is
// the first fault looked for.
#pragma once

#include "coo.hpp"
#include "primitives/merge_path.hpp"

namespace sorus::sparse {

// It starts as zeros.
struct Screening {
  uint64_t broken;                  // nonzero if a rule other than the order is
  uint64_t falls;                   // within rows
  uint64_t first_check_complement;  // of the first check that fails, so that a maximum finds it

  SORUS_INLINE Screening& operator+=(const Screening& other) {
    broken |= other.broken;
    falls += other.falls;
    return *this;
  }
};

struct Compressed {
  enum Input { kPointers, kPlain };

  IndexArray pointers;
  IndexArray plain;
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t nnz;  // in each batch
  bool sorted_distinct;
  bool by_columns;

  SORUS_INLINE int64_t pointer_at(int64_t batch, int64_t row) const { return batch * (rows + 1) + row; }
  SORUS_INLINE bool passes(const Screening& found) const {
    return !found.broken && !(sorted_distinct && found.falls);
  }

  SORUS_INLINE bool allows_step(int64_t from, int64_t to) const {
    const uint64_t step = static_cast<uint64_t>(to) - static_cast<uint64_t>(from);
    return from <= to && (!sorted_distinct || step <= static_cast<uint64_t>(columns));
  }

  template <class Index>
  SORUS_INLINE bool allows_index(Index index) const {
    return static_cast<uint64_t>(int64_t{index}) - plain.base < static_cast<uint64_t>(columns);
  }

  // Screens the pointer `row` of a batch, which may be its last.
  template <class Index>
  SORUS_INLINE void screen_pointer(int64_t batch, int64_t row, Screening& found) const {
    const Index* const pointer = static_cast<const Index*>(pointers.data) + pointer_at(batch, row);
    const uint64_t start = static_cast<uint64_t>(int64_t{pointer[0]}) - pointers.base;
    found.broken |= (row == 0 && start != 0) || (row == rows && start != static_cast<uint64_t>(nnz));
    if (row == rows) return;
    found.broken |= !allows_step(pointer[0], pointer[1]);
    if (pointer[0] == pointer[1] || start >= static_cast<uint64_t>(nnz)) return;
    const int64_t entry = batch * nnz + static_cast<int64_t>(start);
    const Index* const index = static_cast<const Index*>(plain.data) + entry;
    if (entry > 0) found.falls -= index[0] <= index[-1];
  }

  // Always one of the rows, if there are any, whatever the pointers hold.
  SORUS_INLINE int64_t row_of(int64_t batch, int64_t entry) const {
    return primitives::partition_point<int64_t>(0, rows - 1, [&](int64_t row) {
      return pointers[pointer_at(batch, row + 1)] <= static_cast<uint64_t>(entry);
    });
  }

  // Checks are numbered in the order in which their faults are reported.
  SORUS_INLINE int64_t checks_in_batch() const { return 2 + rows + (sorted_distinct ? 2 : 1) * nnz; }

  struct Check {
    SorusRule rule;
    int64_t batch;
    int64_t place;  // in the batch's pointers, or its plain indices
  };

  SORUS_INLINE Check check(int64_t number) const {
    const int64_t batch = number / checks_in_batch();
    const int64_t step = number % checks_in_batch() - 2;
    if (step < 0) return step == -2 ? Check{SORUS_RULE_START, batch, 0} : Check{SORUS_RULE_END, batch, rows};
    if (step < rows) return {SORUS_RULE_STEP, batch, step + 1};
    if (step < rows + nnz) return {SORUS_RULE_RANGE, batch, step - rows};
    return {SORUS_RULE_ORDER, batch, step - rows - nnz};
  }

  SORUS_INLINE bool fails(const Check& check) const {
    const int64_t pointer = pointer_at(check.batch, check.rule < SORUS_RULE_RANGE ? check.place : 0);
    const int64_t entry = check.batch * nnz + check.place;
    switch (check.rule) {
      case SORUS_RULE_START:
        return pointers[pointer] != 0;
      case SORUS_RULE_END:
        return pointers[pointer] != static_cast<uint64_t>(nnz);
      case SORUS_RULE_STEP:
        return !allows_step(pointers.stored(pointer - 1), pointers.stored(pointer));
      case SORUS_RULE_RANGE:
        return !allows_index(plain.stored(entry));
      default:
        return check.place > 0 && plain[entry] <= plain[entry - 1] &&
               pointers[pointer + row_of(check.batch, check.place)] != static_cast<uint64_t>(check.place);
    }
  }

  // The position is {rule, batch, row, place}, and the limit what describe_broken_rule words the rule with.
  SORUS_INLINE void report(const Check& check, const Faults& faults, const char* row_name) const {
    const auto [rule, batch, place] = check;
    if (rule < SORUS_RULE_RANGE) {
      const int64_t at = pointer_at(batch, place);
      const int64_t found = pointers.stored(at);
      const bool falls = rule == SORUS_RULE_STEP && found < pointers.stored(at - 1);
      // A step that is too long cannot overflow here, as `found` is more.
      const int64_t bound = rule == SORUS_RULE_STEP ? pointers.stored(at - 1) + (falls ? 0 : columns)
                                                    : (rule == SORUS_RULE_END ? nnz : 0) + pointers.base;
      const int64_t row = rule == SORUS_RULE_STEP ? place - 1 : place;
      return faults.report(kPointers, {4, {rule, batch, row, place}}, found, bound, row_name);
    }
    const int64_t at = batch * nnz + place;
    faults.report(kPlain, {4, {rule, batch, row_of(batch, place), place}}, plain.stored(at),
                  rule == SORUS_RULE_RANGE ? columns : plain.stored(at - 1), row_name);
  }
};

// Throws the error for a fault that Compressed::report wrote.
void describe_broken_rule(const SorusFault& fault);

}  // namespace sorus::sparse
