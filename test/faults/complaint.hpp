// Reads an error of the form "operation: argument: expected this, found that".
#pragma once

#include <cctype>
#include <charconv>
#include <optional>
#include <string_view>

#include "faults/example.hpp"
#include "support/outcome.hpp"

namespace sorus::test::faults {

struct Complaint {
  int code;
  int input = -1;  // at most one of these two is blamed
  int option = -1;
  std::string expected;
  Shape numbers;              // all that `expected` holds
  std::optional<Shape> list;  // those between its brackets

  Complaint(const SorusOperation& operation, const Outcome& outcome) : code(outcome.code) {
    std::string_view text = outcome.error.message;
    text.remove_prefix(text.find(": ") + 2);
    const std::string_view name = text.substr(0, text.find_first_of(":["));
    for (int i = 0; i < operation.input_count; ++i) input = name == operation.inputs[i].name ? i : input;
    for (int i = 0; i < operation.option_count; ++i) option = name == operation.options[i].name ? i : option;
    text.remove_prefix(text.find(':') + 1);
    expected = text.substr(0, text.find(", found"));
    numbers = numbers_in(expected);
    if (const size_t open = expected.find('['); open != std::string::npos) {
      list = numbers_in(std::string_view(expected).substr(open, expected.find(']') - open));
    }
  }

 private:
  static Shape numbers_in(std::string_view text) {
    Shape numbers;
    for (const char* at = text.data(); at < text.end();) {
      at = std::isdigit(*at) != 0 ? std::from_chars(at, text.end(), numbers.emplace_back()).ptr : at + 1;
    }
    return numbers;
  }
};

}  // namespace sorus::test::faults
