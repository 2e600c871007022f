// Where the build put things. Nothing is compiled in, so a build folder can be moved.
#pragma once

#include <dlfcn.h>
#include <sorus.h>

#include <filesystem>

namespace sorus::test {

inline std::filesystem::path library_file() {
  Dl_info info{};
  dladdr(sorus_version(), &info);
  return std::filesystem::canonical(info.dli_fname);
}

inline std::filesystem::path test_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path();
}

inline std::filesystem::path probe_file() { return test_folder() / "plugins/libsorus_probe.so"; }

}  // namespace sorus::test
