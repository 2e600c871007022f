// Runs an example in one of the many ways that must all give the same result.
#pragma once

#include <deque>
#include <optional>

#include "faults/dice.hpp"
#include "faults/example.hpp"
#include "support/call.hpp"

namespace sorus::test::faults {

// By default the plainest: compact inputs in allocations of their exact size, and new outputs.
struct Manner {
  DLDevice where = device();
  Dice* layouts = nullptr;  // draws a layout for each tensor, which also gets guard bytes
  bool gives_outputs = false;
  bool deferred = false;
  void* stream = nullptr;
  const SorusAllocator* allocator = nullptr;
};

struct Result {
  Outcome outcome;
  std::vector<Operand> outputs;  // if it succeeded
};

class Trial {
 public:
  // The example must outlive it.
  explicit Trial(const Example& example, const Manner& manner = {});

  // Makes the call, and waits for it.
  Outcome run();
  // The two halves of that. A call frees the outputs that the last one created.
  Outcome start();
  Outcome finish();
  void free_outputs();
  // Undoes what a call did in place.
  void restore_inputs();

  // Throws if the call wrote to an input or a guard, or to anything though it refused an argument.
  [[nodiscard]] Result result() const;

  Request request;

 private:
  struct Placed {
    std::optional<Array> guarded;
    OwnedTensor exact;
    bool is_output = false;

    [[nodiscard]] SorusTensor* tensor() const { return guarded ? *guarded : exact.get(); }
  };

  Placed& place(const Operand& operand);
  static void assign(Placed& placed, const Operand& operand);
  [[nodiscard]] Bytes bytes_of(const SorusTensor* tensor) const;

  const Example& example_;
  Manner manner_;
  OwnedStatus status_{nullptr, sorus_status_destroy};
  std::deque<Placed> placed_;
  PerArgument<Placed*> inputs_{};
  PerArgument<OwnedTensor> created_;
  PerArgument<SorusShape> shapes_;
  Outcome outcome_;
};

// On the CPU, in the plainest manner.
Result reference(const Example& example);

// Empty if both failed alike, or agree on every integer and to rounding on the rest. An output of `found`
// may be a buffer that is longer than the expected one.
std::string mismatch(const Result& found, const Result& expected);

}  // namespace sorus::test::faults
