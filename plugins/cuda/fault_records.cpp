#include "fault_records.hpp"

#include <atomic>
#include <new>

#include "device.hpp"
#include "sorus/cuda.cuh"

namespace sorus::cuda {
namespace {

// Records are pinned by the page, and never unpinned: a kernel that outlives its status still writes safely.
struct FaultPage {
  struct alignas(128) Slot {
    SorusFault fault;
    std::atomic<bool> taken;
    int64_t notes[SORUS_NOTES];
  };
  Slot slots[63];
  FaultPage* next;
};

constinit std::atomic<FaultPage*> fault_pages = nullptr;

}  // namespace

void acquire_fault(SorusFault** fault) {
  for (;;) {
    for (FaultPage* page = fault_pages; page; page = page->next) {
      for (FaultPage::Slot& slot : page->slots) {
        if (slot.taken || slot.taken.exchange(true)) continue;
        slot.fault = {};
        *fault = &slot.fault;
        return;
      }
    }
    const RelaxedCapture relaxed;
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, sizeof(FaultPage), cudaHostAllocPortable | cudaHostAllocMapped),
          "creating a status");
    auto* page = new (memory) FaultPage{};
    while (!fault_pages.compare_exchange_weak(page->next, page)) continue;
  }
}

void release_fault(SorusFault* fault) { reinterpret_cast<FaultPage::Slot*>(fault)->taken = false; }
int64_t* notes_of(SorusFault* fault) { return reinterpret_cast<FaultPage::Slot*>(fault)->notes; }

}  // namespace sorus::cuda
