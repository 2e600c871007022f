// What the command line of a test program chose.
#pragma once

#include <dlpack/dlpack.h>

namespace sorus::test {

inline constexpr DLDevice kCpu{kDLCPU, 0};
inline constexpr DLDevice kCuda{kDLCUDA, 0};

// It cannot follow a forked child that starts threads.
#ifdef __SANITIZE_THREAD__
inline constexpr bool kHasThreadSanitizer = true;
#else
inline constexpr bool kHasThreadSanitizer = false;
#endif

struct Settings {
  DLDevice device = kCpu;  // --device=cpu or --device=cuda
  bool reduced = false;    // --reduced: every case, with fewer types, for runs under a sanitizer
};

inline Settings settings;

inline DLDevice device() { return settings.device; }
inline bool on_cpu() { return device().device_type == kDLCPU; }

}  // namespace sorus::test
