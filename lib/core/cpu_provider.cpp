#include "core/cpu_provider.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "core/thread_pool.hpp"
#include "sorus/error.hpp"
#include "sorus/layout.hpp"

namespace sorus::core {
namespace {

constexpr size_t kAlignment = 64;  // JAX copies whatever is aligned less
constexpr size_t kHugePage = 2 << 20;
constexpr int64_t kCopyGrainBytes = 256 << 10;

constinit std::atomic<int64_t> used_bytes = 0;

void count(int32_t* devices) { *devices = 1; }

void describe(int32_t id, const SorusDeviceInfo** info) {
  if (id != 0) fail(SORUS_ERROR_DEVICE, "expected CPU device 0, found ", id);
  static const SorusDeviceInfo kInfo = {
      sizeof kInfo, "CPU", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), usable_cores(), 0, 0};
  *info = &kInfo;
}

void allocate(int32_t /*id*/, size_t bytes, void* /*stream*/, void** data) {
  if (posix_memalign(data, kAlignment, bytes) != 0) {
    fail(SORUS_ERROR_MEMORY, "out of host memory for ", bytes, " bytes");
  }
  ask_for_huge_pages(*data, bytes);
  used_bytes += static_cast<int64_t>(malloc_usable_size(*data));
}

void release(void* data) {
  used_bytes -= static_cast<int64_t>(malloc_usable_size(data));
  std::free(data);
}

void usage(int32_t /*id*/, int64_t* used, int64_t* reserved) { *used = *reserved = used_bytes; }

template <class Word>
void copy_words(void* closure, int64_t begin, int64_t end, int32_t /*worker*/) {
  const auto& plan = *static_cast<const StridedCopy*>(closure);
  const auto inner = plan.layout.innermost();
  while (begin < end) {
    const int64_t run = std::min(end - begin, inner.extent - begin % inner.extent);
    const auto at = plan.layout.offsets(begin);
    Word* to = static_cast<Word*>(plan.destination) + at.of[0];
    const Word* from = static_cast<const Word*>(plan.source) + at.of[1];
    if (inner.stride[0] == 1 && inner.stride[1] == 1) {
      std::memcpy(to, from, run * sizeof(Word));
    } else {
      for (int64_t i = 0; i < run; ++i) to[i * inner.stride[0]] = from[i * inner.stride[1]];
    }
    begin += run;
  }
}

void copy(const SorusView* destination, const SorusView* source, void* /*stream*/) {
  StridedCopy plan(*destination, *source);
  dispatch_bits(8 * plan.word_bytes, [&]<class Word>(Word) {
    parallel_for(thread_count(), plan.words, kCopyGrainBytes / plan.word_bytes, copy_words<Word>, &plan);
  });
}

void transfer(void* destination, const void* source, size_t bytes, void* /*stream*/) {
  std::memcpy(destination, source, bytes);
}

void create_stream(void** stream) { *stream = nullptr; }
void is_capturing(void* /*stream*/, int32_t* capturing) { *capturing = 0; }
void acquire_fault(SorusFault** fault) { *fault = new SorusFault{}; }

constexpr auto kNothingToDo = [](auto...) -> int { return SORUS_OK; };

}  // namespace

void ask_for_huge_pages(void* data, size_t bytes) {
  if (bytes < 2 * kHugePage) return;
  const size_t lead = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  madvise(static_cast<char*>(data) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

constinit const SorusProvider kCpuProvider = {
    .size = sizeof(SorusProvider),
    .device_type = kDLCPU,
    .count = guarded<count>,
    .describe = guarded<describe>,
    .enter = kNothingToDo,
    .leave = [](int32_t, void*) {},
    .allocate = guarded<allocate>,
    .free = [](int32_t, void* data, void*) { release(data); },
    .allocate_lasting = guarded<allocate>,
    .retire = [](int32_t, void* data, size_t) { release(data); },
    .usage = guarded<usage>,
    .trim = kNothingToDo,
    .copy = guarded<copy>,
    .transfer = guarded<transfer>,
    .create_stream = guarded<create_stream>,
    .destroy_stream = kNothingToDo,
    .order_streams = kNothingToDo,
    .wait = kNothingToDo,
    .is_capturing = guarded<is_capturing>,
    .acquire_fault = guarded<acquire_fault>,
    .release_fault = [](SorusFault* fault) { delete fault; },
    .notes_of = nullptr,
};

}  // namespace sorus::core
