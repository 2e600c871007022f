// What every test file includes: doctest, taught to print vectors, and the support library.
#pragma once

#include <doctest/doctest.h>

#include <vector>

#include "support/call.hpp"

template <class Element>
struct doctest::StringMaker<std::vector<Element>> {
  static String convert(const std::vector<Element>& elements) {
    constexpr size_t kMostShown = 24;
    String text = "[";
    for (size_t i = 0; i < elements.size() && i < kMostShown; ++i) {
      text += String(i == 0 ? "" : ", ") + toString(elements[i]);
    }
    return text + (elements.size() > kMostShown ? ", ...]" : "]");
  }
};
