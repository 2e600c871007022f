// Times the hinge operations through the C API, with outputs given. Run with --help for the arguments.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <numbers>
#include <sstream>
#include <utility>

#include "hinge/problem.hpp"
#include "support/call.hpp"
#include "support/random.hpp"

namespace sorus::test::hinge {
namespace {

constexpr const char* kUsage = R"(usage: bench_hinge [OPTION...] [ROW...]
Prints the median microseconds per call. With no row it runs `overhead` and the standard rows.
Rows:
  overhead                   calls too small to do any work
  tree:NAME, fern:NAME       letter-step, table-scalar, table-26, segment-8x8, pixel-scalar or deep-16;
                             on the CPU, the longest axis of x is divided by 16
  tree:B,C,S,T,D,E           batch, channels, spatial axes, trees, depth, leaf axes, such as
                             8,100,32x32,100,7,8x8 or 4096,5120,,100,7,
Options:
  --device=cpu|cuda          cuda if there is one
  --type=T, --parameters=T   float32, float64, float16 or bfloat16; parameters follow --type
  --index=int64|int32
  --pass=forward|backward    only one of the two
  --needs=MASK               of the backward pass: 1 for x, 2 for thresholds, 4 for weights
  --wait                     GPU calls wait for their index check; otherwise they are deferred
  --once                     one call for each row, for profilers
)";

const std::pair<std::string, Sizes> kNamedSizes[] = {
    {"letter-step", {53, 100, {}, 100, 10, {26}}},    {"table-scalar", {65536, 100, {}, 256, 7, {}}},
    {"table-26", {16384, 100, {}, 100, 10, {26}}},    {"segment-8x8", {8, 100, {32, 32}, 100, 7, {8, 8}}},
    {"pixel-scalar", {8, 64, {256, 256}, 64, 6, {}}}, {"deep-16", {1024, 1024, {}, 128, 16, {16}}},
};

struct Options {
  Types types{kFloat32, {}};
  DLDataType index = kInt64;
  std::string pass;
  uint32_t needs = 0;
  bool wait = false;
  bool once = false;
  std::vector<std::string> rows;
};

DLDataType parse_type(const std::string& name) {
  for (const DLDataType type : {kFloat16, kBfloat16, kFloat32, kFloat64, kInt32, kInt64}) {
    if (name_of(type) == name) return type;
  }
  throw std::invalid_argument("unknown type " + name);
}

Options parse_options(const std::vector<std::string>& arguments) {
  Options options;
  int32_t gpus = 0;
  attempt(sorus_device_count, kDLCUDA, &gpus);
  settings.device = gpus > 0 ? kCuda : kCpu;
  for (const std::string& argument : arguments) {
    const std::string value = argument.substr(argument.find('=') + 1);
    if (argument == "--device=cpu" || argument == "--device=cuda") {
      settings.device = value == "cpu" ? kCpu : kCuda;
    } else if (argument.starts_with("--type=")) {
      options.types.data = parse_type(value);
    } else if (argument.starts_with("--parameters=")) {
      options.types.parameters = parse_type(value);
    } else if (argument.starts_with("--index=")) {
      options.index = parse_type(value);
    } else if (argument == "--pass=forward" || argument == "--pass=backward") {
      options.pass = value;
    } else if (argument.starts_with("--needs=")) {
      options.needs = std::stoul(value);
    } else if (argument == "--wait" || argument == "--once") {
      (argument == "--wait" ? options.wait : options.once) = true;
    } else if (argument.starts_with("-")) {
      throw std::invalid_argument(kUsage);
    } else {
      options.rows.push_back(argument);
    }
  }
  if (options.types.parameters.bits == 0) options.types.parameters = options.types.data;
  if (options.rows.empty()) {
    options.rows = {"overhead"};
    for (const auto& [name, sizes] : kNamedSizes) options.rows.push_back("tree:" + name);
    options.rows.insert(options.rows.end(), {"fern:table-scalar", "fern:segment-8x8"});
  }
  return options;
}

Sizes parse_sizes(const std::string& text) {
  for (auto [name, sizes] : kNamedSizes) {
    if (name != text) continue;
    int64_t* longest = sizes.batch >= sizes.channels ? &sizes.batch : &sizes.channels;
    for (int64_t& length : sizes.space) longest = length > *longest ? &length : longest;
    if (on_cpu()) *longest /= 16;
    return sizes;
  }
  std::istringstream fields(text);
  const auto axes = [&] {
    std::string field;
    std::getline(fields, field, ',');
    std::istringstream lengths(field);
    Shape shape;
    while (std::getline(lengths, field, 'x')) shape.push_back(std::stoll(field));
    return shape;
  };
  if (std::count(text.begin(), text.end(), ',') != 5) throw std::invalid_argument(kUsage);
  return {axes().at(0), axes().at(0), axes(), axes().at(0), static_cast<int>(axes().at(0)), axes()};
}

// Repeats a long run of random values, since drawing them all would take longer than the benchmark.
OwnedTensor random_tensor(DLDataType type, const Shape& shape, const std::function<double()>& draw) {
  constexpr int64_t kPrimePeriod = 1'000'003;
  Values period(std::min(kPrimePeriod, count_of(shape)));
  std::generate(period.begin(), period.end(), draw);
  const Bytes pattern = encode(type, period);
  Bytes bytes(count_of(shape) * size_of(type));
  for (size_t done = 0; done < bytes.size(); done += pattern.size()) {
    std::memcpy(&bytes[done], pattern.data(), std::min(pattern.size(), bytes.size() - done));
  }
  OwnedTensor tensor = create_tensor(type, shape);
  must(sorus_copy, tensor.get(), &View(bytes.data(), type, shape, {}, kCpu).tensor(), nullptr);
  return tensor;
}

// The median over five loops of back-to-back calls, each followed by one wait.
double microseconds(const std::function<int()>& work, const Options& options, const SorusError& error) {
  const auto loop = [&](int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < calls; ++i) {
      if (work() != SORUS_OK) throw std::runtime_error(error.message);
    }
    must(sorus_synchronize, device(), nullptr);
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    return elapsed.count() / static_cast<double>(calls);
  };
  const double first = loop(1);
  if (options.once) return first;
  const auto calls = static_cast<int64_t>(std::clamp(20'000 / loop(2), 1.0, on_cpu() ? 1e5 : 200.0));
  std::array<double, 5> times{};
  for (double& time : times) time = loop(calls);
  std::sort(times.begin(), times.end());
  return times[2];
}

void run_row(const std::string& row, const Problem& problem, const Options& options,
             bool new_outputs = false) {
  Random random(1);
  const auto uniform = [&] { return random.signed_fraction(52); };
  const auto normal = [&] {
    return std::sqrt(-2 * std::log(0.5 - uniform() / 2)) * std::cos(std::numbers::pi * uniform());
  };
  const auto channel = [&] { return static_cast<double>(random.below(problem.channels)); };
  const auto [data, parameters] = options.types;
  const OwnedTensor x = random_tensor(data, problem.x_shape(), normal);
  const OwnedTensor thresholds = random_tensor(parameters, problem.node_shape(), uniform);
  const OwnedTensor ordinals = random_tensor(options.index, problem.node_shape(), channel);
  const OwnedTensor weights = random_tensor(parameters, problem.weight_shape(), normal);
  const OwnedTensor grad = random_tensor(data, problem.y_shape(), normal);
  const SorusTensor* inputs[] = {x.get(), thresholds.get(), ordinals.get(), weights.get(), grad.get()};
  const OwnedStatus status = create_status();

  for (const std::string pass : {"forward", "backward"}) {
    if (!options.pass.empty() && pass != options.pass) continue;
    const bool forward = pass == "forward";
    std::vector<OwnedTensor> owned;
    std::vector<SorusTensor*> outputs;
    for (const SorusTensor* like :
         forward ? std::vector{inputs[4]} : std::vector{inputs[0], inputs[1], inputs[3]}) {
      owned.push_back(create_tensor(like->dl_tensor.dtype, shape_of(like)));
      outputs.push_back(new_outputs ? nullptr : owned.back().get());
    }
    SorusCall call{};
    call.size = sizeof call;
    call.inputs = inputs;
    call.input_count = forward ? 4 : 5;
    call.outputs = outputs.data();
    call.output_count = static_cast<int32_t>(outputs.size());
    call.needs = forward ? 0 : options.needs;
    call.status = on_cpu() || options.wait ? nullptr : status.get();

    const SorusOperation* operation = find(problem.kind() + "." + pass);
    SorusError error{};
    const auto work = [&] {
      const int code = sorus_call(operation, &call, &error);
      for (size_t i = 0; new_outputs && i < outputs.size(); ++i)
        OwnedTensor(std::exchange(outputs[i], nullptr)).reset();
      return code;
    };
    std::printf("%-40s %-8s %12.2f us\n", row.c_str(), pass.c_str(), microseconds(work, options, error));
    std::fflush(stdout);
    must(sorus_status_poll, status.get());
  }
}

void run(const Options& options) {
  const SorusDeviceInfo* info = nullptr;
  must(sorus_device_info, device(), &info);
  std::printf("%s; %d CPU threads; %s x, %s parameters, %s ordinals\n", info->name, sorus_num_threads(),
              name_of(options.types.data).c_str(), name_of(options.types.parameters).c_str(),
              name_of(options.index).c_str());
  for (const std::string& row : options.rows) {
    if (row == "overhead") {
      run_row("overhead: no walk", {{0, 2, {}, 1, 1, {}}, false}, options);
      run_row("overhead: one walk", {{1, 2, {}, 1, 1, {}}, false}, options);
      run_row("overhead: one walk, new outputs", {{1, 2, {}, 1, 1, {}}, false}, options, true);
    } else if (row.starts_with("tree:") || row.starts_with("fern:")) {
      run_row(row, {parse_sizes(row.substr(row.find(':') + 1)), row.starts_with("fern")}, options);
    } else {
      throw std::invalid_argument(kUsage);
    }
  }
}

}  // namespace
}  // namespace sorus::test::hinge

int main(int argc, char** argv) {
  using namespace sorus::test::hinge;
  try {
    run(parse_options({argv + 1, argv + argc}));
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
