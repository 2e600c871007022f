#include "keys.hpp"

namespace sorus::sparse {
namespace {

// The loops take an axis at a time, so that they vectorise.
template <class Index, class Step>
bool fill_keys(const Coo& coo, Step step, int64_t first, int64_t count, uint64_t* __restrict keys,
               uint64_t shift) {
  uint64_t outside = 0;  // the top bit
  const auto base = static_cast<uint64_t>(coo.indices.base);
  if (coo.cells.axes == 0) std::fill_n(keys, count, shift);
  for (int axis = 0; axis < coo.cells.axes; ++axis) {
    const Index* const indices = static_cast<const Index*>(coo.indices.data) + coo.at(axis, first);
    const auto extent = static_cast<uint64_t>(coo.cells.extents[axis]);
    const uint64_t added = axis + 1 == coo.cells.axes ? shift : 0;
    const auto index_at = [&](int64_t i) {
      const uint64_t index = static_cast<uint64_t>(int64_t{indices[i * step]}) - base;
      outside |= index | (extent - 1 - index);
      return index + added;
    };
    if (axis == 0) {
      for (int64_t i = 0; i < count; ++i) keys[i] = index_at(i);
    } else {
      for (int64_t i = 0; i < count; ++i) keys[i] = keys[i] * extent + index_at(i);
    }
  }
  return outside >> 63 == 0;
}

bool rise(const uint64_t* keys, int64_t count) {
  uint64_t fell = 0;  // the top bit: sound keys are less than 2^63 apart
  for (int64_t i = 1; i < count; ++i) fell |= keys[i] - keys[i - 1] - 1;
  return fell >> 63 == 0;
}

}  // namespace

bool cpu::read_keys(const Coo& coo, const Faults& faults, int64_t first, int64_t count, uint64_t* keys,
                    uint64_t shift) {
  if (count == 0) return true;
  bool is_sound = true;
  vectorized([&] {
    const auto fill = [&](auto step) {
      return coo.indices.wide ? fill_keys<int64_t>(coo, step, first, count, keys, shift)
                              : fill_keys<int32_t>(coo, step, first, count, keys, shift);
    };
    is_sound = coo.entry_stride == 1 ? fill(std::integral_constant<int64_t, 1>{}) : fill(coo.entry_stride);
    if (is_sound && coo.coalesced)
      is_sound = rise(keys, count) && (first == 0 || coo.key(first - 1) < keys[0] - shift);
  });
  if (is_sound) return true;
  Stretch{first, count}.find_fault(coo, faults, 0, 1);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t key = coo.key(first + i);
    keys[i] = key == kNoCell ? key : key + shift;
  }
  return false;
}

template <>
void Steps<Cpu>::read_keys(const Context& context, const Coo& coo, const Faults& faults, KeyArray keys,
                           uint64_t bad_key) {
  context.parallel_for(
      coo.entries(), primitives::kElementsWorthThread, [&](int64_t begin, int64_t end, int /*worker*/) {
        cpu::for_each_chunk(coo, faults, begin, end,
                            [=](int64_t first, int64_t count, const uint64_t* chunk) {
                              if (!keys.data) return;
                              vectorized([=] {
                                for (int64_t i = 0; i < count; ++i)
                                  keys.store(first + i, chunk[i] == kNoCell ? bad_key : chunk[i]);
                              });
                            });
      });
}

}  // namespace sorus::sparse
