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
  CHECK(sizeof(SorusArgument) == 16);
  CHECK(sizeof(SorusValue) == 24);
  CHECK(sizeof(SorusOption) == 48);
  CHECK(sizeof(SorusShape) == 272);
  CHECK(sizeof(SorusView) == 40);
  CHECK(sizeof(SorusFault) == 80);
}

// A field may be added at the end of a struct that has a size, but none may move.
TEST_CASE("every field keeps its offset") {
#define AT(field, offset) CHECK(offsetof(Pinned, field) == (offset))
  // clang-format off
  { using Pinned = SorusError; AT(code, 0); AT(position_axes, 4); AT(position, 8); AT(message, 40); }
  { using Pinned = SorusArgument; AT(name, 0); AT(flags, 8); AT(in_place, 12); }
  { using Pinned = SorusValue; AT(integer, 0); AT(real, 8); AT(list, 16); }
  { using Pinned = SorusOption; AT(name, 0); AT(kind, 8); AT(choice_count, 12); AT(choices, 16);
    AT(default_value, 24); }
  { using Pinned = SorusOperation; AT(size, 0); AT(name, 8); AT(summary, 16); AT(inputs, 24);
    AT(outputs, 32); AT(options, 40); AT(device_types, 48); AT(input_count, 56); AT(output_count, 60);
    AT(option_count, 64); AT(device_count, 68); AT(flags, 72); AT(implementation, 80); }
  { using Pinned = SorusPluginInfo; AT(size, 0); AT(name, 8); AT(path, 16); AT(failure, 24); }
  { using Pinned = SorusAllocator; AT(size, 0); AT(context, 8); AT(output, 16); AT(scratch, 24);
    AT(release, 32); }
  { using Pinned = SorusCall; AT(size, 0); AT(inputs, 8); AT(outputs, 16); AT(options, 24);
    AT(input_count, 32); AT(output_count, 36); AT(options_given, 40); AT(needs, 44); AT(flags, 48);
    AT(stream, 56); AT(status, 64); AT(allocator, 72); }
  { using Pinned = SorusShape; AT(dtype, 0); AT(ndim, 4); AT(dynamic_axis, 8); AT(shape, 16); }
  { using Pinned = SorusDeviceInfo; AT(size, 0); AT(name, 8); AT(memory_bytes, 264); AT(processors, 272);
    AT(compute_capability, 276); AT(shared_memory_bytes, 280); }
  { using Pinned = SorusView; AT(data, 0); AT(shape, 8); AT(strides, 16); AT(count, 24); AT(dtype, 32);
    AT(ndim, 36); }
  { using Pinned = SorusFault; AT(state, 0); AT(call_flags, 4); AT(operation, 8); AT(expected, 16);
    AT(input, 24); AT(position_axes, 28); AT(position, 32); AT(found, 64); AT(limit, 72); }
  { using Pinned = SorusServices; AT(size, 0); AT(allocate, 8); AT(free, 16); AT(parallel_for, 24);
    AT(read, 32); AT(allocate_output, 40); AT(notes, 48); AT(settle, 56); }
  { using Pinned = SorusContext; AT(size, 0); AT(operation, 8); AT(inputs, 16); AT(options, 24);
    AT(flags, 32); AT(needs, 36); AT(device, 40); AT(outputs, 48); AT(unsized, 56); AT(threads, 60);
    AT(stream, 64); AT(device_info, 72); AT(fault, 80); AT(services, 88); AT(deferred, 96); }
  { using Pinned = SorusImplementation; AT(size, 0); AT(infer, 8); AT(kernels, 16); AT(describe, 24); }
  { using Pinned = SorusProvider; AT(size, 0); AT(device_type, 8); AT(count, 16); AT(describe, 24);
    AT(enter, 32); AT(leave, 40); AT(allocate, 48); AT(free, 56); AT(allocate_lasting, 64); AT(retire, 72);
    AT(usage, 80); AT(trim, 88); AT(copy, 96); AT(transfer, 104); AT(create_stream, 112);
    AT(destroy_stream, 120); AT(order_streams, 128); AT(wait, 136); AT(is_capturing, 144);
    AT(acquire_fault, 152); AT(release_fault, 160); AT(notes_of, 168); }
  { using Pinned = SorusPlugin; AT(size, 0); AT(abi_major, 8); AT(abi_minor, 12); AT(name, 16);
    AT(operations, 24); AT(operation_count, 32); AT(provider, 40); }
  // clang-format on
#undef AT
}

TEST_SUITE_END();

}  // namespace sorus::test
