// A caller's allocator that keeps accounts, and fails on request.
#pragma once

#include <map>
#include <thread>
#include <tuple>

#include "support/test.hpp"

namespace sorus::test {

// Its callbacks call back into Sorus, which shows that they run with no lock held.
class Ledger {
 public:
  explicit Ledger(void* stream = nullptr) : stream_(stream) {}
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger() { CHECK(scratch_.empty()); }

  SorusAllocator allocator{sizeof(SorusAllocator), this, give_output, give_scratch, release};
  int requests = 0;
  int doomed_request = -1;
  Shape output_indices;
  std::vector<SorusTensor*> outputs;
  int64_t scratch_bytes = 0;

 private:
  static Ledger& entered(void* context, DLDevice where) {
    Ledger& self = *static_cast<Ledger*>(context);
    CHECK(std::this_thread::get_id() == self.thread_);
    CHECK(where.device_type == device().device_type);
    CHECK(sorus_operation_at(0) != nullptr);
    return self;
  }

  static SorusTensor* give_output(void* context, int32_t index, const DLTensor* prototype) {
    Ledger& self = entered(context, prototype->device);
    SorusTensor* tensor = nullptr;
    if (self.requests++ == self.doomed_request) return nullptr;
    CHECK(attempt(sorus_tensor_create, prototype, self.stream_, &tensor) == kOk);
    self.output_indices.push_back(index);
    self.outputs.push_back(tensor);
    return tensor;
  }

  // Aligned to 16 bytes and no more, and full of NaN: the least that a kernel can count on.
  static void* give_scratch(void* context, size_t bytes, DLDevice where, void* stream) {
    constexpr int64_t kOffset = 16;
    Ledger& self = entered(context, where);
    CHECK(stream == self.stream_);
    if (self.requests++ == self.doomed_request) return nullptr;
    const int64_t length = static_cast<int64_t>(bytes) + kOffset;
    Array memory = Array::of(kUint8, {length}, Values(length, 0xff));
    void* data = static_cast<char*>(memory->data) + kOffset;
    self.scratch_bytes += static_cast<int64_t>(bytes);
    self.scratch_.emplace(data, std::move(memory));
    return data;
  }

  static void release(void* context, void* data, DLDevice where, void* stream) {
    Ledger& self = entered(context, where);
    CHECK(stream == self.stream_);
    CHECK(attempt(sorus_synchronize, where, stream) == kOk);
    CHECK_NOTHROW(std::ignore = self.scratch_.at(data).bytes());  // checks the guards
    self.scratch_.erase(data);
  }

  void* stream_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::map<void*, Array> scratch_;
};

}  // namespace sorus::test
