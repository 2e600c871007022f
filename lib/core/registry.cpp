#include "core/registry.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/cpu_provider.hpp"
#include "core/loader.hpp"
#include "sorus/error.hpp"

namespace sorus::core {
namespace {

constexpr int32_t kDeviceTypes = 64;

constinit std::array<std::atomic<const SorusProvider*>, kDeviceTypes> providers{};
constinit std::mutex mutex;

// A child must not inherit the lock from a thread that it does not have.
[[gnu::constructor]] void hold_lock_across_fork() {
  const auto unlock = [] { mutex.unlock(); };
  pthread_atfork([] { mutex.lock(); }, unlock, unlock);
}

struct Entry {
  const SorusPlugin* plugin;  // null if it failed
  std::string name;
  std::string path;
  std::string failure;
  SorusPluginInfo info;
};

class Registry {
 public:
  Registry() {
    for (const std::string& folder : plugin_folders()) {
      remembering_failure(folder, [&] {
        for (const std::string& file : plugin_files(folder)) remembering_failure(file, [&] { load(file); });
      });
    }
  }

  void load(const std::string& path) {
    const std::string file = canonical_path(path);
    const SorusPlugin& plugin = open_plugin(file);
    if (std::ranges::count(entries_, &plugin, &Entry::plugin) > 0) return;
    const SorusProvider* provider = plugin.provider;
    if (provider && (provider->device_type <= kDLCPU || provider->device_type >= kDeviceTypes ||
                     providers[provider->device_type])) {
      fail(SORUS_ERROR_PLUGIN, "device type ", provider->device_type,
           " is invalid or already has a provider");
    }
    // On a copy, so that a clash leaves none of the plugin's operations behind.
    std::vector<const SorusOperation*> grown = operations_;
    for (const SorusOperation* operation : std::span(plugin.operations, plugin.operation_count)) {
      if (named(grown, operation->name)) {
        fail(SORUS_ERROR_PLUGIN, "an operation named ", operation->name, " is already loaded");
      }
      grown.push_back(operation);
    }
    record({&plugin, plugin.name, file, "", {}});
    operations_.swap(grown);
    if (provider) providers[provider->device_type] = provider;
  }

  // Tells whether `body` succeeded. If not, each failed look-up will say why.
  template <class Body>
  bool remembering_failure(const std::string& path, Body body) {
    if (guard(&last_failure_, body) == SORUS_OK) return true;
    const bool known = std::ranges::any_of(entries_, [&](const Entry& entry) {
      return entry.path == path && entry.failure == last_failure_.message;
    });
    if (!known) record({nullptr, path.substr(path.rfind('/') + 1), path, last_failure_.message, {}});
    return false;
  }

  const char* last_failure() const { return last_failure_.message; }

  // The newest first: if the text is cut short, that is the one the user is after.
  std::string failures() const {
    std::string text;
    for (const Entry& entry : entries_) {
      if (!entry.plugin) text.insert(0, join("; ", entry.path, " did not load: ", entry.failure));
    }
    return text;
  }

  const SorusOperation* find(std::string_view name) const { return named(operations_, name); }
  const SorusOperation* operation_at(size_t at) const {
    return at < operations_.size() ? operations_[at] : nullptr;
  }
  const SorusPluginInfo* plugin_at(size_t at) const {
    return at < entries_.size() ? &entries_[at].info : nullptr;
  }

 private:
  static const SorusOperation* named(const std::vector<const SorusOperation*>& among, std::string_view name) {
    const auto found = std::ranges::find(among, name, &SorusOperation::name);
    return found == among.end() ? nullptr : *found;
  }

  void record(Entry added) {
    Entry& entry = entries_.emplace_back(std::move(added));
    entry.info = {sizeof entry.info, entry.name.c_str(), entry.path.c_str(),
                  entry.plugin ? nullptr : entry.failure.c_str()};
  }

  std::deque<Entry> entries_;
  std::vector<const SorusOperation*> operations_;
  SorusError last_failure_{};
};

// The registry, for the length of one expression or scope.
class Locked {
 public:
  Registry* operator->() const {
    static Registry* const kRegistry = new Registry;  // never destroyed: calls may outlast main
    return kRegistry;
  }

 private:
  std::lock_guard<std::mutex> lock_{mutex};
};

}  // namespace

void load_plugin(const char* path) {
  const Locked registry;
  if (!registry->remembering_failure(path, [&] { registry->load(path); })) {
    fail(SORUS_ERROR_PLUGIN, path, " did not load: ", registry->last_failure());
  }
}

const SorusOperation& find_operation(const char* name) {
  const Locked registry;
  const SorusOperation* operation = registry->find(name);
  if (!operation)
    fail(SORUS_ERROR_PLUGIN, "no plugin has an operation named '", name, "'", registry->failures());
  return *operation;
}

const SorusOperation* operation_at(int32_t index) { return Locked()->operation_at(index); }
const SorusPluginInfo* plugin_at(int32_t index) { return Locked()->plugin_at(index); }

const SorusProvider& find_provider(int32_t device_type) {
  if (device_type == kDLCPU) return kCpuProvider;
  const auto loaded = [&] {
    return device_type > 0 && device_type < kDeviceTypes ? providers[device_type].load() : nullptr;
  };
  if (const SorusProvider* provider = loaded()) return *provider;
  const std::string failures = Locked()->failures();  // this also loads the plugins, if nothing has yet
  if (const SorusProvider* provider = loaded()) return *provider;
  if (device_type == kDLCUDA) {
    fail(SORUS_ERROR_DEVICE, "the cuda plugin is not loaded, as in a build without nvcc", failures);
  }
  fail(SORUS_ERROR_DEVICE, "no plugin provides device type ", device_type, failures);
}

}  // namespace sorus::core
