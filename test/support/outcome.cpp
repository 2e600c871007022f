#include "support/outcome.hpp"

#include <algorithm>
#include <ostream>

namespace sorus::test {

bool operator==(const Outcome& outcome, const Outcome& other) {
  return outcome.code == other.code && (outcome.code == SORUS_OK || outcome.message() == other.message());
}

bool operator==(const Outcome& outcome, const Failure& failure) {
  const std::string message = outcome.message();
  const auto is_said = [&](const std::string& phrase) { return message.contains(phrase); };
  return outcome.code == failure.code && outcome.error.code == failure.code && !message.empty() &&
         std::all_of(failure.phrases.begin(), failure.phrases.end(), is_said);
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  if (outcome.code == SORUS_OK) return stream << "success";
  return stream << "error " << outcome.code << " \"" << outcome.message() << '"';
}

std::ostream& operator<<(std::ostream& stream, const Failure& failure) {
  stream << "error " << failure.code;
  for (const std::string& phrase : failure.phrases) stream << " with \"" << phrase << '"';
  return stream;
}

}  // namespace sorus::test
