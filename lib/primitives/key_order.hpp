// The one place that decides how elements are ordered: it maps their bits to unsigned keys that ascend.
#pragma once

#include <cstdint>

#include "sorus/dtype.hpp"
#include "sorus/portable.hpp"

namespace sorus::primitives {

// By default NaNs tie and are largest, and the zeros tie.
struct Ordering {
  bool descending = false;
  bool nan_last = false;      // even when descending
  bool signed_zeros = false;  // -0 is less than +0
};

// `Bits` is the unsigned type of the element's width. The rest is data, so one kernel serves each width.
template <class Bits>
class KeyOrder {
 public:
  KeyOrder(DLDataType dtype, Ordering ordering) {
    constexpr Bits kTopBit = kAllBits ^ (kAllBits >> 1);
    const Bits direction = ordering.descending ? kAllBits : 0;
    flip_ = direction ^ (dtype.code == kDLInt || is_real(dtype) ? kTopBit : 0);
    last_ = ~flip_;
    if (is_real(dtype)) {
      const int fraction_bits = dtype.code == kDLBfloat ? 7
                                : dtype.bits == 16      ? 10
                                : dtype.bits == 32      ? 23
                                                        : 52;
      const bool nan_first = ordering.descending && !ordering.nan_last;
      sign_ = kTopBit;
      negative_flip_ = ~direction;
      // Moving the negative numbers one step towards the positive ones makes the zeros meet.
      negative_shift_ = ordering.signed_zeros ? 0 : direction | 1;
      largest_magnitude_ = static_cast<Bits>(uint64_t{kAllBits >> 1} >> fraction_bits << fraction_bits);
      beyond_key_ = nan_first ? 0 : kAllBits;
      last_ = nan_first ? sign_ | largest_magnitude_ : kAllBits;
    } else if (dtype.code == kDLBool) {  // every byte but 0 is true
      largest_magnitude_ = 0;
      beyond_key_ = 1 ^ direction;
    }
  }

  SORUS_INLINE Bits key(Bits element) const {
    // All three are computed first, so that choosing needs no branch.
    const Bits positive = element ^ flip_;
    const Bits negative = (element ^ negative_flip_) + negative_shift_;
    const Bits beyond = beyond_key_;
    const Bits number = element & sign_ ? negative : positive;
    return static_cast<Bits>(element & ~sign_) > largest_magnitude_ ? beyond : number;
  }

  // An integer's key is itself with some bits flipped, so the key of its key is the integer again.
  SORUS_INLINE bool is_integer() const { return largest_magnitude_ == kAllBits; }

  // Calls visit(function like `key`), with a cheaper function if the type is an integer.
  template <class Visit>
  SORUS_INLINE void with_key(Visit visit) const {
    if (is_integer()) return visit([&](Bits element) -> Bits { return element ^ flip_; });
    visit([&](Bits element) { return key(element); });
  }

  // An element that no other follows, so a stable sort leaves padding made of it at the end.
  SORUS_INLINE Bits last() const { return last_; }

 private:
  static constexpr Bits kAllBits = static_cast<Bits>(-1);

  Bits flip_;
  Bits last_;
  Bits sign_ = 0;  // of reals only
  Bits negative_flip_ = 0;
  Bits negative_shift_ = 0;
  Bits largest_magnitude_ = kAllBits;
  Bits beyond_key_ = 0;  // shared by all larger magnitudes: the NaNs
};

}  // namespace sorus::primitives
