#pragma once
#include <cstdlib>
inline long TUNE(const char* name, long fallback) {
  const char* text = std::getenv(name);
  return text ? std::atol(text) : fallback;
}
