// Reading keys on the CPU, a cached chunk at a time.
#pragma once

#include <array>

#include "../steps.hpp"
#include "primitives/cpu/loops.hpp"

namespace sorus::sparse::cpu {

// Fills in the keys of entries [first, first + count), each plus `shift`, and checks them. It says whether
// all are sound; a bad index gives kNoCell.
bool read_keys(const Coo& coo, const Faults& faults, int64_t first, int64_t count, uint64_t* keys,
               uint64_t shift = 0);

inline constexpr int64_t kChunk = 512;

// Calls visit(first entry, count, keys) for chunks that cover [begin, end).
template <class Visit>
void for_each_chunk(const Coo& coo, const Faults& faults, int64_t begin, int64_t end, const Visit& visit) {
  std::array<uint64_t, kChunk> keys;
  for (int64_t first = begin; first < end; first += kChunk) {
    const int64_t count = smaller(kChunk, end - first);
    read_keys(coo, faults, first, count, keys.data());
    visit(first, count, keys.data());
  }
}

}  // namespace sorus::sparse::cpu
