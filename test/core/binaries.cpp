// What the shared objects export and depend on, and the layouts that bindings rely on.
#include <elf.h>
#include <sorus_plugin.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "support/files.hpp"
#include "support/test.hpp"

namespace sorus::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

class SharedObject {
 public:
  explicit SharedObject(const fs::path& file) : bytes_(fs::file_size(file), '\0') {
    std::ifstream(file, std::ios::binary).read(bytes_.data(), std::ssize(bytes_));
  }

  [[nodiscard]] Names exports() const {
    return names<Elf64_Sym>(SHT_DYNSYM, [](const Elf64_Sym& symbol) {
      return symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL ? symbol.st_name : 0;
    });
  }

  [[nodiscard]] Names dependencies() const {
    return names<Elf64_Dyn>(
        SHT_DYNAMIC, [](const Elf64_Dyn& entry) { return entry.d_tag == DT_NEEDED ? entry.d_un.d_val : 0; });
  }

 private:
  template <class Record>
  [[nodiscard]] Record record(uint64_t table, uint64_t index = 0) const {
    Record result;
    std::memcpy(&result, &bytes_.at(table + index * sizeof result), sizeof result);
    return result;
  }

  // `name_of_entry` gives an offset into the section's strings, or 0 to leave the entry out.
  template <class Entry, class NameOf>
  [[nodiscard]] Names names(uint32_t section_type, NameOf name_of_entry) const {
    const auto header = record<Elf64_Ehdr>(0);
    Names found;
    for (uint64_t i = 0; i < header.e_shnum; ++i) {
      const auto section = record<Elf64_Shdr>(header.e_shoff, i);
      if (section.sh_type != section_type) continue;
      const uint64_t strings = record<Elf64_Shdr>(header.e_shoff, section.sh_link).sh_offset;
      for (uint64_t j = 0; j < section.sh_size / sizeof(Entry); ++j) {
        const uint64_t name = name_of_entry(record<Entry>(section.sh_offset, j));
        if (name != 0) found.emplace_back(&bytes_.at(strings + name));
      }
    }
    std::sort(found.begin(), found.end());
    return found;
  }

  std::string bytes_;
};

std::vector<fs::path> plugin_files() {
  std::vector<fs::path> files{probe_file()};
  for (const fs::path& file : fs::directory_iterator(library_file().parent_path())) {
    if (file.filename().string().starts_with("libsorus_") && file.extension() == ".so") files.push_back(file);
  }
  REQUIRE(files.size() >= 3);
  return files;
}

}  // namespace

TEST_SUITE_BEGIN("binaries");

TEST_CASE("the library exports its API and nothing else") {
  Names expected{"call",           "check_abi",    "copy",          "device_count",    "device_info",
                 "find",           "infer",        "load_plugin",   "memory_trim",     "memory_usage",
                 "num_threads",    "operation_at", "plugin_at",     "set_num_threads", "status_create",
                 "status_destroy", "status_poll",  "status_wait",   "stream_create",   "stream_destroy",
                 "stream_order",   "synchronize",  "tensor_create", "version"};
  for (std::string& name : expected) name.insert(0, "sorus_");
  CHECK(SharedObject(library_file()).exports() == expected);
}

TEST_CASE("a plugin exports one symbol") {
  for (const fs::path& file : plugin_files()) {
    INFO(file.string());
    CHECK(SharedObject(file).exports() == Names{"sorus_plugin"});
  }
}

TEST_CASE("nothing depends on another part of Sorus or on CUDA or OpenMP or the host's C++ library") {
  std::vector<fs::path> files = plugin_files();
  files.push_back(library_file());
  for (const fs::path& file : files) {
    const Names dependencies = SharedObject(file).dependencies();
    CHECK(!dependencies.empty());
    for (const std::string& dependency : dependencies) {
      INFO(file.string(), " needs ", dependency);
      for (const char* barred : {"libsorus", "libcu", "libgomp", "libomp", "libstdc++"}) {
        CHECK(!dependency.starts_with(barred));
      }
    }
  }
}

TEST_CASE("structs without a size field keep their layout") {
  CHECK(sizeof(SorusError) == 1024);
  CHECK(offsetof(SorusError, message) == 40);
  CHECK(sizeof(SorusArgument) == 16);
  CHECK(sizeof(SorusValue) == 24);
  CHECK(sizeof(SorusOption) == 48);
  CHECK(sizeof(SorusShape) == 272);
  CHECK(sizeof(SorusView) == 40);
  CHECK(sizeof(SorusFault) == 80);
}

TEST_SUITE_END();

}  // namespace sorus::test
