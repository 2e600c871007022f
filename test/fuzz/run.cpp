// Gives each tensor exactly the memory that its description spans, so that any stray access is caught.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <ranges>

#include "fuzz/case.hpp"
#include "support/call.hpp"

namespace sorus::test::fuzz {
namespace {

// A call that is larger is only checked, by sorus_infer, which reads no data.
constexpr int64_t kMostElements = 4096;
constexpr int64_t kMostSpanBytes = 1 << 20;
constexpr size_t kMostScratchBytes = 64 << 20;

void require(bool holds, const char* promise, const Case& edited, const Outcome& outcome) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n%s\n%s\n", promise, edited.example.text().c_str(), outcome.error.message);
  std::abort();
}

class Tensor {
 public:
  Tensor(DLDataType type, const Shape& shape, const Placement& placement)
      : view(nullptr, type, shape, strides_of(shape, placement), kCpu), damage_(placement.damage) {
    measure();
    view->byte_offset = placement.byte_offset;
  }

  View view;
  Bytes memory;
  bool is_small = true;

  void allocate(const Bytes& pattern) {
    constexpr uint64_t kNowhere = 1 << 12;
    if (!is_small || view->byte_offset > kMostSpanBytes) {
      is_small = false;
      view->data = reinterpret_cast<void*>(kNowhere);
      return;
    }
    memory.resize(view->byte_offset + below_ + above_);
    for (size_t at = view->byte_offset; !pattern.empty() && at < memory.size(); at += pattern.size()) {
      std::memcpy(&memory[at], pattern.data(), std::min(pattern.size(), memory.size() - at));
    }
    view->data = memory.data() + below_;
  }

  bool lie_on(Tensor& other) {
    if (!is_small || view->byte_offset > other.memory.size() ||
        view->byte_offset + below_ + above_ > other.memory.size())
      return false;
    view->data = other.memory.data() + below_;
    return true;
  }

  SorusTensor* damaged() {
    if (damage_ == Damage::kNoData) view->data = nullptr;
    if (damage_ == Damage::kNoShape) view->shape = nullptr;
    if (damage_ == Damage::kManyAxes) view->ndim = SORUS_MAX_AXES + 1;
    if (damage_ == Damage::kNegativeAxes) view->ndim = -1;
    if (damage_ == Damage::kVersion) ++view.tensor().version.major;
    if (damage_ == Damage::kDevice) view->device.device_type = kDLOpenCL;
    if (damage_ == Damage::kReadOnly) view.tensor().flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    return view;
  }

 private:
  static Shape strides_of(const Shape& shape, const Placement& placement) {
    Shape strides(shape.size());
    uint64_t step = 1;
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (axis < placement.strides.size()) step = placement.strides[axis].value_or(step);
      strides[axis] = static_cast<int64_t>(step);
      step *= shape[axis];
    }
    return strides;
  }

  // In doubles, which cannot overflow and are exact for whatever is small.
  void measure() {
    const auto element = static_cast<double>(size_of(view->dtype));
    bool is_empty = false;
    double count = 1;  // without the empty axes, since a kernel may loop over the others
    double below = 0;
    double above = element;
    for (int axis = 0; axis < view->ndim; ++axis) {
      const auto length = static_cast<double>(view->shape[axis]);
      is_empty = is_empty || length <= 0;
      if (length <= 0) continue;
      count *= length;
      const double reach = (length - 1) * static_cast<double>(view->strides[axis]) * element;
      (reach < 0 ? below : above) += std::abs(reach);
    }
    is_small = count <= kMostElements && (is_empty || below + above <= kMostSpanBytes);
    if (!is_small || is_empty) return;
    below_ = static_cast<size_t>(below);
    above_ = static_cast<size_t>(above);
  }

  Damage damage_;
  size_t below_ = 0;  // the bytes spanned on each side of the first element's address
  size_t above_ = 0;
};

struct ScratchAllocator : SorusAllocator {
  int64_t requests_to_doom;
  int64_t live = 0;

  explicit ScratchAllocator(int64_t doomed)
      : SorusAllocator{sizeof(SorusAllocator), this, nullptr, give, take_back}, requests_to_doom(doomed) {}

  static void* give(void* context, size_t bytes, DLDevice /*device*/, void* /*stream*/) {
    auto& self = *static_cast<ScratchAllocator*>(context);
    if (self.requests_to_doom-- == 0 || bytes > kMostScratchBytes) return nullptr;
    ++self.live;
    return std::malloc(bytes);
  }

  static void take_back(void* context, void* data, DLDevice /*device*/, void* /*stream*/) {
    --static_cast<ScratchAllocator*>(context)->live;
    std::free(data);
  }
};

bool is_worded(const Outcome& outcome, const SorusOperation& operation) {
  return outcome.code == SORUS_OK ||
         (outcome.code != SORUS_ERROR_INTERNAL && outcome.code == outcome.error.code &&
          outcome.message().starts_with(operation.name));
}

}  // namespace

void run(const Case& edited) {
  const SorusOperation& operation = *edited.example.operation;
  faults::Request request(edited.example);
  std::deque<Tensor> tensors;
  faults::PerArgument<Tensor*> inputs{};
  for (int i = 0; i < operation.input_count; ++i) {
    const faults::Operand& input = edited.example.inputs[i];
    if (!input.given) continue;
    inputs[i] = &tensors.emplace_back(input.type, input.shape, edited.inputs[i]);
    inputs[i]->allocate(input.elements);
    request.input_slots[i] = inputs[i]->damaged();
  }
  faults::PerArgument<SorusShape> shapes;
  Outcome outcome = attempt(sorus_infer, &operation, &request, shapes.data());
  require(is_worded(outcome, operation), "an error names its operation and is not internal", edited, outcome);
  if (outcome.code != SORUS_OK) return;

  bool shares_memory = false;
  for (int i = 0; i < operation.output_count; ++i) {
    if (shapes[i].ndim < 0) continue;
    Shape shape = faults::shape_of(shapes[i]);
    if (!Tensor(shapes[i].dtype, shape, {}).is_small) return;
    const Placement& placement = edited.outputs[i];
    if (const int under = edited.example.input_under(i); under >= 0) {
      request.output_slots[i] = request.input_slots[under];
      shares_memory = true;
    } else if (placement.given) {
      if (!shape.empty()) shape.back() += placement.extra_length;
      Tensor& output = tensors.emplace_back(shapes[i].dtype, shape, placement);
      Tensor* const host = placement.shares_with < 0 ? nullptr : inputs[placement.shares_with];
      if (host != nullptr && output.lie_on(*host)) {
        shares_memory = true;
      } else {
        output.allocate({});
      }
      request.output_slots[i] = output.damaged();
    }
  }
  if (!std::ranges::all_of(tensors, &Tensor::is_small)) return;

  const auto before = tensors | std::views::transform(&Tensor::memory) | std::ranges::to<std::vector>();
  const faults::PerArgument<SorusTensor*> given = request.output_slots;
  const OwnedStatus status = create_status(kCpu);
  ScratchAllocator allocator(edited.doomed_request);
  request.status = edited.deferred ? status.get() : nullptr;
  request.allocator = &allocator;
  must(sorus_set_num_threads, edited.threads);
  outcome = attempt(sorus_call, &operation, &request);

  require(is_worded(outcome, operation), "an error names its operation and is not internal", edited, outcome);
  require(is_worded(attempt(sorus_status_poll, status.get()), operation), "so does a deferred one", edited,
          outcome);
  require(allocator.live == 0, "all scratch is released", edited, outcome);
  require(outcome.code == SORUS_OK || request.output_slots == given, "a failed call creates nothing", edited,
          outcome);
  const bool refused = outcome.code == SORUS_ERROR_TYPE || outcome.code == SORUS_ERROR_VALUE;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const bool is_input = std::ranges::count(inputs, &tensors[i]) > 0;
    if (!refused && (!is_input || shares_memory)) continue;
    require(tensors[i].memory == before[i], "only the outputs of an accepted call change", edited, outcome);
  }
  for (int i = 0; i < operation.output_count; ++i) {
    if (request.output_slots[i] != given[i]) TensorDeleter()(request.output_slots[i]);
  }
}

}  // namespace sorus::test::fuzz
