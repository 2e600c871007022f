// Every test program takes doctest's options and those of settings.hpp.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <string_view>

#include "support/outcome.hpp"
#include "support/settings.hpp"

int main(int argc, char** argv) {
  using namespace sorus::test;
  constexpr int kSkipped = 77;

  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    if (argument == "--reduced") {
      settings.reduced = true;
    } else if (argument == "--device=cuda") {
      settings.device = kCuda;
    } else if (argument.starts_with("--device") && argument != "--device=cpu") {
      std::fprintf(stderr, "expected --device=cpu or --device=cuda, found %s\n", argv[i]);
      return 2;
    }
  }
  if (!on_cpu()) {
    int32_t count = 0;
    const Outcome outcome = attempt(sorus_device_count, kDLCUDA, &count);
    if (count == 0) {
      std::printf("skipped: %s\n", outcome.error.message);
      return kSkipped;
    }
  }
  return doctest::Context(argc, argv).run();
}
