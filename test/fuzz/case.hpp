// A call whose every field the fuzzer can edit, and the memory behind it.
#pragma once

#include <memory>
#include <optional>

#include "faults/example.hpp"

namespace sorus::test::fuzz {

// The ways in which a description can be wrong, besides its numbers.
enum class Damage : uint8_t {
  kNone,
  kNoData,
  kNoShape,
  kManyAxes,
  kNegativeAxes,
  kVersion,
  kDevice,
  kReadOnly,
  kKinds
};

// How a tensor lies in memory.
struct Placement {
  std::vector<std::optional<int64_t>> strides;  // an axis without one follows the next
  uint64_t byte_offset = 0;
  Damage damage = Damage::kNone;
  int shares_with = -1;      // the input on whose memory an output lies, if it fits there
  int64_t extra_length = 0;  // of an output's last axis
  bool given = false;        // of an output
};

struct Case {
  faults::Example example;
  faults::PerArgument<Placement> inputs{};
  faults::PerArgument<Placement> outputs{};
  bool deferred = false;
  int64_t doomed_request = -1;  // of scratch
  int32_t threads = 1;
};

// Aborts if the library breaks a promise that the sanitizers would not notice.
void run(const Case& edited);

}  // namespace sorus::test::fuzz
