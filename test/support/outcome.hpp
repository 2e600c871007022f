// What a function of the C API returned, in a form that a failed check prints in full.
#pragma once

#include <sorus.h>

#include <iosfwd>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/elements.hpp"

namespace sorus::test {

struct Outcome {
  int code = SORUS_OK;
  SorusError error{};

  [[nodiscard]] std::string message() const { return error.message; }
  [[nodiscard]] Shape position() const { return {error.position, error.position + error.position_axes}; }
};

// Matches an outcome with this code whose message has all of these phrases.
struct Failure {
  int code;
  std::vector<std::string> phrases;
};

inline const Outcome kOk{};

bool operator==(const Outcome& outcome, const Outcome& other);
bool operator==(const Outcome& outcome, const Failure& failure);
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);
std::ostream& operator<<(std::ostream& stream, const Failure& failure);

// Calls a function of the C API, adding its last argument.
template <class Function, class... Arguments>
Outcome attempt(Function function, Arguments... arguments) {
  Outcome outcome;
  outcome.code = function(arguments..., &outcome.error);
  return outcome;
}

// For set-up, where a failure ends the test.
template <class Function, class... Arguments>
void must(Function function, Arguments... arguments) {
  const Outcome outcome = attempt(function, arguments...);
  if (outcome.code != SORUS_OK) throw std::runtime_error(outcome.message());
}

}  // namespace sorus::test
