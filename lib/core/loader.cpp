#include "core/loader.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>

#include "sorus/error.hpp"

namespace sorus::core {
namespace {

namespace fs = std::filesystem;

char library_path[PATH_MAX];

// At load, because the path may be relative to a working directory that changes later.
[[gnu::constructor]] void remember_library_path() {
  Dl_info info;
  if (!dladdr(library_path, &info) || !realpath(info.dli_fname, library_path)) library_path[0] = '\0';
}

// dlopen dies of SIGBUS on a file that was cut short, as by a copy that was interrupted. The table of
// sections comes last, so it shows that. Other faults are left to dlopen, which words them well.
void require_whole_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (!file) return;
  Elf64_Ehdr header;
  const bool is_elf = std::fread(&header, sizeof header, 1, file) == 1 &&
                      std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                      header.e_ident[EI_CLASS] == ELFCLASS64;
  std::fclose(file);
  if (!is_elf) return;
  const uint64_t expected = header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize;
  if (const uint64_t found = fs::file_size(path); found < expected) {
    fail(SORUS_ERROR_PLUGIN, "it is cut short: expected ", expected, " bytes, found ", found);
  }
}

template <class Entry>
bool are_named(const Entry* entries, int32_t count) {
  return count >= 0 && count <= SORUS_MAX_ARGUMENTS && (count == 0 || entries) &&
         std::all_of(entries, entries + count, [](const Entry& entry) { return entry.name; });
}

void check_operation(const SorusOperation* operation) {
  if (!operation || operation->size < sizeof(SorusOperation) || !operation->name || !operation->summary) {
    fail(SORUS_ERROR_PLUGIN, "it declares an operation without a size, name or summary");
  }
  if (!are_named(operation->inputs, operation->input_count) ||
      !are_named(operation->outputs, operation->output_count) ||
      !are_named(operation->options, operation->option_count)) {
    fail(SORUS_ERROR_PLUGIN, operation->name, " must have at most ", SORUS_MAX_ARGUMENTS,
         " each of inputs, outputs and options, all with names");
  }
  for (const SorusOption& option : std::span(operation->options, operation->option_count)) {
    const bool has_choices =
        option.choice_count > 0 && option.choices &&
        !std::ranges::contains(option.choices, option.choices + option.choice_count, nullptr);
    if (option.kind < SORUS_OPTION_BOOL || option.kind > SORUS_OPTION_INTS ||
        (option.kind == SORUS_OPTION_CHOICE && !has_choices)) {
      fail(SORUS_ERROR_PLUGIN, operation->name, "'s option ", option.name,
           " lacks a known kind or its choices");
    }
  }
  const SorusImplementation* code = operation->implementation;
  if (!code || code->size < offsetof(SorusImplementation, describe) || !code->infer ||
      operation->device_count < 1 || !operation->device_types || !code->kernels ||
      std::ranges::contains(code->kernels, code->kernels + operation->device_count, nullptr)) {
    fail(SORUS_ERROR_PLUGIN, operation->name, " lacks its shape function or a kernel");
  }
}

}  // namespace

std::vector<std::string> plugin_folders() {
  std::vector<std::string> folders;
  if (library_path[0] != '\0') folders.push_back(fs::path(library_path).parent_path());
  const char* variable = secure_getenv("SORUS_PLUGIN_PATH");
  for (std::string_view rest = variable ? variable : ""; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(':'));
    if (!entry.empty()) folders.emplace_back(entry);
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
  }
  return folders;
}

std::vector<std::string> plugin_files(const std::string& folder) {
  if (fs::path(folder).is_relative())
    fail(SORUS_ERROR_PLUGIN, "SORUS_PLUGIN_PATH takes only absolute folders");
  std::vector<std::string> files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("libsorus_") && name.ends_with(".so")) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::string canonical_path(const std::string& path) { return fs::weakly_canonical(fs::absolute(path)); }

const SorusPlugin& open_plugin(const std::string& path) {
  require_whole_file(path);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail(SORUS_ERROR_PLUGIN, dlerror());
  const auto entry = reinterpret_cast<decltype(&sorus_plugin)>(dlsym(handle, "sorus_plugin"));
  if (!entry) fail(SORUS_ERROR_PLUGIN, "it is not a plugin: it does not export sorus_plugin");
  const SorusPlugin* plugin = entry();
  if (!plugin) fail(SORUS_ERROR_PLUGIN, "it failed to start: sorus_plugin returned NULL");
  if (plugin->abi_major != SORUS_PLUGIN_ABI_MAJOR || plugin->abi_minor > SORUS_PLUGIN_ABI_MINOR) {
    fail(SORUS_ERROR_PLUGIN, "expected plugin ABI version ", SORUS_PLUGIN_ABI_MAJOR, ".",
         SORUS_PLUGIN_ABI_MINOR, ", found ", plugin->abi_major, ".", plugin->abi_minor);
  }
  if (plugin->size < sizeof *plugin || !plugin->name || plugin->operation_count < 0 ||
      (plugin->operation_count > 0 && !plugin->operations) ||
      (plugin->provider && plugin->provider->size < offsetof(SorusProvider, notes_of))) {
    fail(SORUS_ERROR_PLUGIN, "its SorusPlugin lacks a size, its name or its operations");
  }
  std::ranges::for_each(std::span(plugin->operations, plugin->operation_count), check_operation);
  return *plugin;
}

}  // namespace sorus::core
