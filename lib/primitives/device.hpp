// For code that is written once for both devices.
#pragma once

#include <cstdint>

#include "sorus/loops.hpp"

namespace sorus::primitives {

// Tags that also find the overloads of this namespace.
struct Cpu : sorus::Cpu {};
struct Gpu : sorus::Gpu {};

// Several arrays in one allocation of scratch, since each allocation may be a call into a framework.
class Arena {
 public:
  template <class T>
  static int64_t room_for(int64_t count) {
    constexpr int64_t kMostBytes = int64_t{1} << 58;  // so that sums cannot overflow
    if (count > kMostBytes / int64_t{sizeof(T)}) throw std::bad_alloc();
    return round_up(count * int64_t{sizeof(T)}, 16);
  }

  // `bytes` is the sum of room_for over all that will be taken.
  Arena(const Context& context, int64_t bytes) : scratch_(context, bytes) {}

  template <class T>
  T* take(int64_t count) {
    T* const taken = reinterpret_cast<T*>(scratch_.data() + used_);
    used_ += room_for<T>(count);
    return taken;
  }

 private:
  Scratch<char> scratch_;
  int64_t used_ = 0;
};

}  // namespace sorus::primitives
