// Declaring operations, and exporting them as a plugin.
#pragma once

#include <sorus_plugin.h>

#include <deque>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sorus/context.hpp"
#include "sorus/error.hpp"

namespace sorus {

struct Argument {
  const char* name;
  uint32_t flags = 0;     // SORUS_OPTIONAL, SORUS_STRIDED
  uint32_t in_place = 0;  // see SorusArgument
};

constexpr SorusOption bool_option(const char* name, bool value) {
  return {name, SORUS_OPTION_BOOL, 0, nullptr, {value, 0, nullptr}};
}
constexpr SorusOption int_option(const char* name, int64_t value) {
  return {name, SORUS_OPTION_INT, 0, nullptr, {value, 0, nullptr}};
}
constexpr SorusOption real_option(const char* name, double value) {
  return {name, SORUS_OPTION_REAL, 0, nullptr, {0, value, nullptr}};
}
// The first choice is the default. `choices` must be static.
constexpr SorusOption choice_option(const char* name, std::span<const char* const> choices) {
  return {name, SORUS_OPTION_CHOICE, static_cast<int32_t>(choices.size()), choices.data(), {}};
}
// The default is the empty list.
constexpr SorusOption ints_option(const char* name) { return {name, SORUS_OPTION_INTS, 0, nullptr, {}}; }

using Kernel = void (*)(const Context&);

// Its functions report errors by throwing. `infer` runs before every kernel, which can rely on its checks.
struct Operation {
  std::string name;
  std::string summary;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  std::vector<SorusOption> options = {};
  uint32_t flags = 0;
  void (*infer)(const Arguments&, SorusShape* outputs);
  Kernel cpu = nullptr;
  Kernel cuda = nullptr;
  // Throws the Error for a fault that a kernel reported, or returns to leave the wording to the core.
  void (*describe)(const SorusFault&) = nullptr;
};

namespace detail {

// An Operation as the C structs that the core reads.
class ExportedOperation : public SorusOperation {
 public:
  explicit ExportedOperation(Operation declared) : SorusOperation{}, declared_(std::move(declared)) {
    for (const auto* list : {&declared_.inputs, &declared_.outputs}) {
      for (const Argument& each : *list) arguments_.push_back({each.name, each.flags, each.in_place});
    }
    add_kernel<&Operation::cpu>(kDLCPU);
    add_kernel<&Operation::cuda>(kDLCUDA);
    implementation_ = {sizeof implementation_, declared_.infer ? guarded<infer> : nullptr, kernels_.data(),
                       declared_.describe ? guarded<describe> : nullptr};
    size = sizeof(SorusOperation);
    name = declared_.name.c_str();
    summary = declared_.summary.c_str();
    input_count = static_cast<int32_t>(declared_.inputs.size());
    output_count = static_cast<int32_t>(declared_.outputs.size());
    option_count = static_cast<int32_t>(declared_.options.size());
    device_count = static_cast<int32_t>(devices_.size());
    inputs = arguments_.data();
    outputs = inputs + input_count;
    options = declared_.options.data();
    device_types = devices_.data();
    flags = declared_.flags;
    implementation = &implementation_;
  }
  ExportedOperation(const ExportedOperation&) = delete;
  ExportedOperation& operator=(const ExportedOperation&) = delete;

 private:
  static const Operation& called(const SorusContext* context) {
    return static_cast<const ExportedOperation*>(context->operation)->declared_;
  }

  static void infer(const SorusContext* context, SorusShape* shapes) {
    called(context).infer(Arguments(*context), shapes);
  }

  static void describe(const SorusFault* fault) {
    static_cast<const ExportedOperation*>(fault->operation)->declared_.describe(*fault);
  }

  template <Kernel Operation::* Device>
  static void run(const SorusContext* context) {
    (called(context).*Device)(Context(*context));
  }

  template <Kernel Operation::* Device>
  void add_kernel(int32_t device_type) {
    if (!(declared_.*Device)) return;
    devices_.push_back(device_type);
    kernels_.push_back(guarded<&run<Device>>);
  }

  Operation declared_;
  std::vector<SorusArgument> arguments_;
  std::vector<int32_t> devices_;
  std::vector<SorusKernel> kernels_;
  SorusImplementation implementation_{};
};

class ExportedPlugin : public SorusPlugin {
 public:
  ExportedPlugin(const char* plugin_name, std::vector<Operation> declared)
      : SorusPlugin{sizeof(SorusPlugin),
                    SORUS_PLUGIN_ABI_MAJOR,
                    SORUS_PLUGIN_ABI_MINOR,
                    plugin_name,
                    nullptr,
                    0,
                    nullptr} {
    for (Operation& each : declared) pointers_.push_back(&exported_.emplace_back(std::move(each)));
    operations = pointers_.data();
    operation_count = static_cast<int32_t>(pointers_.size());
  }

 private:
  std::deque<ExportedOperation> exported_;
  std::vector<const SorusOperation*> pointers_;
};

}  // namespace detail
}  // namespace sorus

// For Operation::cuda, in a file that nvcc compiles or whose build defines SORUS_HAS_CUDA if it found nvcc.
#if defined(SORUS_HAS_CUDA) || defined(__CUDACC__)
#define SORUS_IF_CUDA(...) __VA_ARGS__
#else
#define SORUS_IF_CUDA(...) nullptr
#endif

// Defines the plugin's one symbol, from its name and its sorus::Operations. Nothing is ever destroyed:
// other threads may still be calling while the process exits.
#define SORUS_PLUGIN(plugin_name, ...)                                                                       \
  extern "C" const SorusPlugin* sorus_plugin() {                                                             \
    static const SorusPlugin* plugin = nullptr;                                                              \
    if (!plugin) {                                                                                           \
      sorus::guard(nullptr, [] { plugin = new sorus::detail::ExportedPlugin(plugin_name, {__VA_ARGS__}); }); \
    }                                                                                                        \
    return plugin;                                                                                           \
  }
