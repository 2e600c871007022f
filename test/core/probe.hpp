// Calls to the probe plugin, which runs on the CPU.
#pragma once

#include "support/files.hpp"
#include "support/test.hpp"

namespace sorus::test {

inline Call probe(const std::string& name, std::initializer_list<const SorusTensor*> inputs,
                  std::initializer_list<SorusTensor*> outputs = {}) {
  must(sorus_load_plugin, probe_file().c_str());
  return {"probe." + name, inputs, outputs};
}

inline Array floats(const Values& values) { return Array::of(kFloat32, {std::ssize(values)}, values); }

// What a kernel reads from a tensor, in row-major order.
inline Values seen_by_kernel(const SorusTensor* tensor) {
  Call call = probe("affine", {tensor});
  REQUIRE(call.run() == kOk);
  return call.values(0);
}

}  // namespace sorus::test
