#pragma once
#include <cstdlib>
#ifndef MINB
#define MINB 4
#define INFLIGHT 8
#define FWDB 5
#define FWDFLIGHT 8
#endif
inline long TUNE(const char* name, long fallback) {
  static const bool on = std::getenv("TUNING");
  if (!on) return fallback;
  const char* text = std::getenv(name);
  return text ? std::atol(text) : fallback;
}
