#include "../steps.hpp"
#include "primitives/cpu/loops.hpp"

namespace sorus::sparse {
namespace {

template <class Index>
Screening screen_entries(const Compressed indices, int64_t begin, int64_t end) {
  const auto* const plain = static_cast<const Index*>(indices.plain.data);
  Screening found{};
  if (begin == 0 && end > 0) found.broken = !indices.allows_index(plain[begin++]);
  for (int64_t entry = begin; entry < end; ++entry) {
    found.broken |= !indices.allows_index(plain[entry]);
    found.falls += plain[entry] <= plain[entry - 1];
  }
  return found;
}

template <class Index>
Screening screen_pointers(const Compressed indices, int64_t begin, int64_t end) {
  Screening found{};
  int64_t batch = begin / (indices.rows + 1);
  int64_t row = begin % (indices.rows + 1);
  for (int64_t pointer = begin; pointer < end; ++pointer) {
    indices.screen_pointer<Index>(batch, row, found);
    if (row++ == indices.rows) {
      row = 0;
      ++batch;
    }
  }
  return found;
}

}  // namespace

// A piece takes its share of both arrays, so that with even rows the starts of its rows are in the cache.
template <>
void Steps<Cpu>::screen(const Context& context, const Compressed& indices, Screening* found) {
  const int64_t entries = indices.batches * indices.nnz;
  const int64_t pointers = indices.batches * (indices.rows + 1);
  const int64_t pieces = divide_up(entries + pointers, primitives::kElementsWorthThread);
  context.parallel_for(pieces, 2, [&](int64_t begin, int64_t end, int /*worker*/) {
    Screening own{};
    const auto screen_as = [&]<class Index>(Index) {
      for (int64_t piece = begin; piece < end; ++piece) {
        const auto start = [&](int64_t count, int64_t of) {
          return smaller(count, of * divide_up(count, pieces));
        };
        own += screen_entries<Index>(indices, start(entries, piece), start(entries, piece + 1));
        own += screen_pointers<Index>(indices, start(pointers, piece), start(pointers, piece + 1));
      }
    };
    vectorized([&] { indices.plain.wide ? screen_as(int64_t{}) : screen_as(int32_t{}); });
    std::atomic_ref(found->broken) |= own.broken;
    std::atomic_ref(found->falls) += own.falls;
  });
}

}  // namespace sorus::sparse
