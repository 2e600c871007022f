// Heap work, counted by standing in for the C library's allocator. That is why this is a program of its own.
#include <cerrno>
#include <cstddef>

#include "core/probe.hpp"
#include "faults/every_operation.hpp"
#include "hinge/forest.hpp"
#include "support/thread_count.hpp"

namespace {

// Of this thread, which is the only one that a small call uses.
thread_local int64_t allocations = 0;
thread_local int64_t allocated_bytes = 0;
thread_local int64_t doomed_allocation = -1;

bool may_allocate(size_t bytes) {
  allocated_bytes += static_cast<int64_t>(bytes);
  return allocations++ != doomed_allocation;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, readability-inconsistent-*)
extern "C" {

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t bytes) noexcept { return may_allocate(bytes) ? __libc_malloc(bytes) : nullptr; }

void* calloc(size_t count, size_t bytes) noexcept {
  return may_allocate(count * bytes) ? __libc_calloc(count, bytes) : nullptr;
}

void* realloc(void* data, size_t bytes) noexcept {
  return may_allocate(bytes) ? __libc_realloc(data, bytes) : nullptr;
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return may_allocate(bytes) ? __libc_memalign(alignment, bytes) : nullptr;
}

int posix_memalign(void** data, size_t alignment, size_t bytes) noexcept {
  *data = aligned_alloc(alignment, bytes);
  return *data == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, readability-inconsistent-*)

namespace sorus::test {
namespace {

using hinge::Forest;

struct HeapWork {
  int64_t count;
  int64_t bytes;
};

HeapWork heap_work(Call& call) {
  REQUIRE(call.run() == kOk);  // the first call may set things up
  const HeapWork before{allocations, allocated_bytes};
  const int code = call.run().code;
  const HeapWork work{allocations - before.count, allocated_bytes - before.bytes};
  REQUIRE(code == SORUS_OK);
  return work;
}

}  // namespace

TEST_CASE("a small call with given outputs does no heap work") {
  for (const hinge::Types types : hinge::kAllTypes) {
    for (const Layout layout : {kCompact, kTransposed}) {
      const Forest forest(hinge::kSmall, {.x = layout, .parameters = layout, .outputs = layout},
                          {.types = types});
      const Array y = forest.poisoned_y();
      const auto gradients = forest.poisoned_gradients();
      Call forward = forest.forward(y);
      Call backward = forest.backward({gradients[0], gradients[1], gradients[2]});
      INFO(forest.variant.name(), ", layout ", layout);
      CHECK(heap_work(forward).count == 0);
      CHECK(heap_work(backward).count == 0);
    }
  }
}

TEST_CASE("a new output costs its memory and one small record") {
  const Array x = floats(Values(100'000));
  Call call = probe("affine", {x});
  const HeapWork work = heap_work(call);
  CHECK(work.count == 2);
  CHECK(work.bytes >= 400'000);
  CHECK(work.bytes < 402'000);
}

TEST_CASE("whichever heap allocation fails the call says so and leaks nothing") {
  const ThreadCount threads(1);
  const Forest forest({300, 40, {}, 20, 5, {4}}, {.grad = kTransposed}, {.types = {kFloat16, kFloat16}});
  const int64_t used = used_memory();
  {
    Call call = forest.backward();
    const int64_t needed = heap_work(call).count;
    CHECK(needed >= 7);
    for (int64_t nth = 0; nth < needed; ++nth) {
      doomed_allocation = allocations + nth;
      const Outcome outcome = call.run();
      doomed_allocation = -1;
      CHECK(outcome == Failure{SORUS_ERROR_MEMORY, {"tree.backward", "memory"}});
      CHECK(used_memory() == used);
    }
    REQUIRE(call.run() == kOk);
    CHECK(forest.mismatch(call) == "");
  }
  CHECK(used_memory() == used);
}

TEST_CASE("and so it is for every operation") {
  const ThreadCount threads(1);
  faults::for_every_operation([](const SorusOperation& operation, faults::Dice& dice) {
    if (std::string_view(operation.name).starts_with("probe.")) return;  // these misbehave on purpose
    const auto [example, expected] = faults::find_solved(operation, dice, faults::kSmall);
    INFO(example.text());
    faults::Trial trial(example, {.layouts = &dice});
    for (int64_t nth = 0;; ++nth) {
      doomed_allocation = allocations + nth;
      const Outcome outcome = trial.run();
      if (std::exchange(doomed_allocation, -1) >= allocations) break;
      // The standard sorts can do without their buffer.
      if (outcome.code != SORUS_OK) CHECK(outcome == Failure{SORUS_ERROR_MEMORY, {operation.name, "memory"}});
      if (outcome.code == SORUS_OK) CHECK(faults::mismatch(trial.result(), expected) == "");
      trial.restore_inputs();
    }
    CHECK(faults::mismatch(trial.result(), expected) == "");
  });
}

}  // namespace sorus::test
