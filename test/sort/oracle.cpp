#include "sort/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "support/random.hpp"

namespace sorus::test::sort {
namespace {

bool is_real(DLDataType type) { return type.code == kDLFloat || type.code == kDLBfloat; }

template <class Number, class Less>
Sorted sort_numbers(const std::vector<Number>& numbers, const Shape& shape, const Patterns& elements,
                    const Options& options, Less precedes) {
  const int64_t axis = options.axis < 0 ? options.axis + std::ssize(shape) : options.axis;
  const int64_t length = shape.empty() ? 1 : shape[axis];
  const int64_t step = shape.empty() ? 1 : count_of({shape.begin() + axis + 1, shape.end()});
  Sorted sorted{Patterns(elements.size()), Patterns(elements.size())};
  std::vector<std::pair<Number, int64_t>> row(length);
  for (int64_t outer = 0; outer < std::ssize(elements); outer += length * step) {
    for (int64_t start = outer; start < outer + step; ++start) {
      for (int64_t i = 0; i < length; ++i) row[i] = {numbers[start + i * step], i};
      std::sort(row.begin(), row.end(), [&](const auto& a, const auto& b) {
        return precedes(a.first, b.first) || (!precedes(b.first, a.first) && a.second < b.second);
      });
      for (int64_t i = 0; i < length; ++i) {
        const int64_t source = start + row[i].second * step;
        sorted.values[start + i * step] = elements[source];
        sorted.indices[start + i * step] =
            (options.flat_indices ? source : row[i].second) + (options.one_based ? 1 : 0);
      }
    }
  }
  return sorted;
}

Patterns awkward_patterns(DLDataType type) {
  const uint64_t top = uint64_t{1} << (type.bits - 1);
  Patterns patterns{0, 1, top - 1, top, top + 1, top + (top - 1)};
  if (is_real(type)) {
    const uint64_t infinity = unpack(type, encode(type, {std::numeric_limits<double>::infinity()}))[0];
    for (const uint64_t magnitude : {infinity - 1, infinity, infinity + 1}) {
      patterns.insert(patterns.end(), {magnitude, top | magnitude});
    }
  }
  return patterns;
}

}  // namespace

Bytes pack(DLDataType type, const Patterns& patterns) {
  const int64_t size = size_of(type);
  Bytes bytes(patterns.size() * size);
  for (size_t i = 0; i < patterns.size(); ++i) std::memcpy(&bytes[i * size], &patterns[i], size);
  return bytes;
}

Patterns unpack(DLDataType type, const Bytes& bytes) {
  const int64_t size = size_of(type);
  Patterns patterns(bytes.size() / size);
  for (size_t i = 0; i < patterns.size(); ++i) std::memcpy(&patterns[i], &bytes[i * size], size);
  return patterns;
}

Sorted expected_sort(DLDataType type, const Shape& shape, const Patterns& elements, const Options& options) {
  if (is_real(type)) {
    return sort_numbers(
        decode(type, pack(type, elements)), shape, elements, options, [&](double a, double b) {
          if (std::isnan(a) || std::isnan(b)) {
            return options.descending && !options.nan_last ? !std::isnan(b) : !std::isnan(a);
          }
          if (options.descending) std::swap(a, b);
          return a < b || (options.signed_zeros && a == b && std::signbit(a) && !std::signbit(b));
        });
  }
  std::vector<__int128> numbers(elements.begin(), elements.end());
  for (__int128& number : numbers) {
    if (type.code == kDLBool) number = number == 0 ? 0 : 1;
    if (type.code == kDLInt && number >> (type.bits - 1) != 0) number -= __int128{1} << type.bits;
  }
  return sort_numbers(numbers, shape, elements, options,
                      [&](__int128 a, __int128 b) { return options.descending ? b < a : a < b; });
}

Patterns draw(DLDataType type, int64_t count, Spread spread, uint64_t seed) {
  Random random(seed);
  const Patterns awkward = awkward_patterns(type);
  const uint64_t centre = random.bits();
  uint64_t varying = 0;
  for (int i = 0; i < 12; ++i) varying |= uint64_t{1} << random.below(type.bits);
  const auto next = [&](int64_t i) {
    switch (spread) {
      case Spread::kAwkward:
        return random.below(2) == 0 ? awkward[random.below(std::ssize(awkward))] : random.bits();
      case Spread::kClustered:
        return centre ^ (random.bits() & varying & (random.below(8) == 0 ? ~uint64_t{0} : 0xffff));
      case Spread::kEqual:
        return centre;
      case Spread::kRising:
        return centre + i;
      case Spread::kFalling:
        return centre - i;
      default:
        return random.bits();
    }
  };
  Patterns patterns(count);
  for (int64_t i = 0; i < count; ++i) patterns[i] = next(i) & ~uint64_t{0} >> (64 - type.bits);
  return patterns;
}

}  // namespace sorus::test::sort
