// A stream that does not wait for the default one. On the CPU it is NULL.
#pragma once

#include "support/outcome.hpp"
#include "support/settings.hpp"

namespace sorus::test {

class Stream {
 public:
  Stream() { must(sorus_stream_create, device(), &handle_); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { sorus_stream_destroy(device(), handle_, nullptr); }

  [[nodiscard]] void* get() const { return handle_; }
  void wait() const { must(sorus_synchronize, device(), handle_); }

 private:
  void* handle_ = nullptr;
};

}  // namespace sorus::test
