// Sets the number of CPU threads for as long as it lives.
#pragma once

#include "support/outcome.hpp"

namespace sorus::test {

class ThreadCount {
 public:
  explicit ThreadCount(int32_t count) { must(sorus_set_num_threads, count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { sorus_set_num_threads(before_, nullptr); }

 private:
  int32_t before_ = sorus_num_threads();
};

}  // namespace sorus::test
