// Vector instructions in a binary that still runs on any CPU of its architecture.
#pragma once

namespace sorus {

#ifdef __x86_64__
namespace detail {
template <class Body>
[[gnu::target("avx2,fma,bmi,bmi2"), gnu::flatten]] void run_with_avx2(const Body& body) {
  body();
}
}  // namespace detail
#endif

// Runs body(), compiled with all that it calls for the best vector instructions that this CPU has.
template <class Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    return detail::run_with_avx2(body);
  }
#endif
  body();
}

}  // namespace sorus
