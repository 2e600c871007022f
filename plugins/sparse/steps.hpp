// The steps that the operations are made of. None waits for the GPU. Each device defines Steps, in cpu/ and
// cuda/, and compiles SimpleSteps from simple_steps.hpp.
#pragma once

#include "compressed.hpp"
#include "coo.hpp"
#include "merge.hpp"
#include "primitives/runs.hpp"
#include "rows.hpp"

namespace sorus::sparse {

using primitives::Cpu;
using primitives::Gpu;
using primitives::KeyArray;
using primitives::Runs;
using primitives::Tally;

template <class Device>
struct Steps {
  // Checks the indices and their claim to be coalesced. `keys` may have no data; a bad index gives `bad_key`.
  static void read_keys(const Context&, const Coo&, const Faults&, KeyArray keys, uint64_t bad_key);

  // Checks both operands as it goes.
  static void plan_merge(const Context&, const Merge&, const Faults&, const Plan&);
  // Picks the entries whose `marks` are not 0, or all of them if that is null.
  static void plan_selection(const Context&, const Coo&, const uint8_t* marks, const Plan&);
  static void combine(const Context&, const Combination&);

  static void scatter_runs(const Context&, const Scatter&, const Runs&);
  // These check each entry, and skip one with a bad index. The first needs distinct cells.
  static void scatter_entries(const Context&, const Scatter&, const Coo&, const Faults&);
  static void accumulate(const Context&, const Scatter&, const Coo&, const Faults&);
  static void fetch(const Context&, const Fetch&);

  static void screen(const Context&, const Compressed&, Screening*);
};

template <class Device>
struct SimpleSteps {
  static void clear(const Context&, void* data, int64_t bytes);
  static void copy(const Context&, void* to, const void* from, int64_t bytes);
  // The tally's total, or all of `capacity` if there is no tally; -1 if `spoiled` is given and set.
  static void write_count(const Context&, const Tally*, int64_t capacity, const int32_t* spoiled,
                          int64_t* count);
  static void write_run_indices(const Context&, const Runs&, const Cells&, const Target&);
  static void mark_nonzero(const Context&, const Coo&, RowType, uint8_t* marks);
  // Replaces each of `cells` by its entry among the source's keys, or by Fetch::kAbsent.
  static void look_up(const Context&, const Coo& source, const uint64_t* source_keys, const int32_t* spoiled,
                      uint64_t* cells, int64_t count);

  // Reports the first fault, if the screening found any. `falls` may be null, or gets the screening's.
  static void report_first_fault(const Context&, const Compressed&, const Faults&, Screening*,
                                 int64_t* falls);
  // Between one batch of compressed indices and a matrix whose first axis is its rows.
  static void expand(const Context&, const Compressed&, const Target&);
  static void compress(const Context&, const Coo&, primitives::IndexOutput pointers,
                       primitives::IndexOutput plain);
};

}  // namespace sorus::sparse
