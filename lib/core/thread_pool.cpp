#include "core/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <new>
#include <thread>

#include "sorus/error.hpp"

namespace sorus::core {
namespace {

constexpr int32_t kMaxThreads = 1024;
// More pieces than threads, so that a thread that starts late or runs slowly holds nobody up.
constexpr int64_t kPiecesPerThread = 8;
// Waking a sleeping thread takes about this long, so a shorter gap is better spent awake.
constexpr std::chrono::microseconds kSpinTime{50};

// A counter that threads can wait on. It holds no lock, so a fork cannot catch it half way.
class Counter {
 public:
  uint32_t value() const { return value_; }

  void increment() {
    ++value_;
    if (sleepers_ > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, INT32_MAX, nullptr, nullptr, 0);
  }

  uint32_t wait_past(uint32_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (value_ == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    while (value_ == seen) {
      ++sleepers_;
      syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
      --sleepers_;
    }
    return value_;
  }

 private:
  std::atomic<uint32_t> value_ = 0;
  std::atomic<int32_t> sleepers_ = 0;
};

struct Job {
  SorusTask task;
  void* closure;
  int64_t count;
  int64_t pieces;
};

class Pool {
 public:
  // False if another call has the pool.
  bool try_run(const Job& job, int32_t helpers) {
    if (busy_.exchange(true)) return false;
    start_workers(helpers);
    job_ = job;
    next_piece_ = 0;
    uint32_t finished = finished_.value();
    const uint32_t before = finished;
    seats_ = helpers;
    jobs_.increment();
    work(0);
    // Only those that took a seat are waited for; the rest may still be asleep.
    const auto seated = static_cast<uint32_t>(helpers - seats_.exchange(0));
    while (finished - before != seated) finished = finished_.wait_past(finished);
    busy_ = false;
    return true;
  }

 private:
  void start_workers(int32_t wanted) {
    if (workers_ >= wanted) return;
    // The host program's signals must go to its own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    // If the system refuses a thread, the others do its share.
    guard(nullptr, [&] {
      for (; workers_ < wanted; ++workers_)
        std::thread([this, seen = jobs_.value()] { serve(seen); }).detach();
    });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  [[noreturn]] void serve(uint32_t seen) {
    for (;;) {
      seen = jobs_.wait_past(seen);
      int32_t seat = seats_;
      while (seat > 0 && !seats_.compare_exchange_weak(seat, seat - 1)) continue;
      if (seat == 0) continue;
      work(seat);
      finished_.increment();
    }
  }

  void work(int32_t worker) {
    const auto start = [&](int64_t piece) {
      return piece * (job_.count / job_.pieces) + std::min(piece, job_.count % job_.pieces);
    };
    for (int64_t piece = next_piece_++; piece < job_.pieces; piece = next_piece_++) {
      job_.task(job_.closure, start(piece), start(piece + 1), worker);
    }
  }

  std::atomic<bool> busy_ = false;
  int32_t workers_ = 0;
  Job job_{};
  std::atomic<int64_t> next_piece_ = 0;
  std::atomic<int32_t> seats_ = 0;
  Counter jobs_;
  Counter finished_;
};

constinit Pool pool;
constinit std::atomic<int32_t> chosen_threads = 0;

// A forked child has none of the workers, and starts its own.
[[gnu::constructor]] void reset_pool_after_fork() {
  pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool; });
}

}  // namespace

int32_t usable_cores() {
  cpu_set_t cores;
  const bool known = sched_getaffinity(0, sizeof cores, &cores) == 0;
  return std::clamp<int32_t>(
      known ? CPU_COUNT(&cores) : static_cast<int32_t>(std::thread::hardware_concurrency()), 1, kMaxThreads);
}

int32_t thread_count() {
  if (chosen_threads == 0) {
    const char* text = std::getenv("SORUS_NUM_THREADS");
    const int64_t asked = text ? std::strtol(text, nullptr, 10) : 0;
    int32_t unset = 0;
    chosen_threads.compare_exchange_strong(
        unset, asked > 0 ? static_cast<int32_t>(std::min<int64_t>(asked, kMaxThreads)) : usable_cores());
  }
  return chosen_threads;
}

void set_thread_count(int32_t count) {
  if (count < 1 || count > kMaxThreads) {
    fail(SORUS_ERROR_VALUE, "count: expected 1 to ", kMaxThreads, " threads, found ", count);
  }
  chosen_threads = count;
}

void parallel_for(int32_t threads, int64_t count, int64_t grain, SorusTask task, void* closure) noexcept {
  if (count <= 0) return;
  const int64_t pieces = std::min(count / std::max<int64_t>(grain, 1), threads * kPiecesPerThread);
  const auto helpers = static_cast<int32_t>(std::min<int64_t>(pieces, threads) - 1);
  if (helpers < 1 || !pool.try_run({task, closure, count, pieces}, helpers)) task(closure, 0, count, 0);
}

}  // namespace sorus::core
