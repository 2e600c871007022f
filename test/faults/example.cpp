#include "faults/example.hpp"

#include <bit>
#include <sstream>

namespace sorus::test::faults {
namespace {

std::string text_of(const Shape& shape) {
  std::string text;
  for (const int64_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return "[" + text + "]";
}

}  // namespace

int Example::input_under(int output) const {
  const uint32_t allowed = operation->outputs[output].in_place;
  if (!in_place || allowed == 0 || !inputs[std::countr_zero(allowed)].given) return -1;
  return std::countr_zero(allowed);
}

void Example::replace_length(int64_t length, int64_t replacement) {
  for (Operand& input : inputs) std::ranges::replace(input.shape, length, replacement);
  for (int i = 0; i < operation->option_count; ++i) {
    std::ranges::replace(options[i].list, length, replacement);
    if (operation->options[i].kind == SORUS_OPTION_INT && options[i].integer == length) {
      options[i].integer = replacement;
    }
  }
}

std::string Example::text() const {
  std::ostringstream text;
  text << operation->name << ": ";
  for (int i = 0; i < operation->input_count; ++i) {
    if (!inputs[i].given) continue;
    text << operation->inputs[i].name << " " << name_of(inputs[i].type) << text_of(inputs[i].shape) << ", ";
  }
  for (int i = 0; i < operation->option_count; ++i) {
    if (!options[i].given) continue;
    const int32_t kind = operation->options[i].kind;
    text << operation->options[i].name << "="
         << (kind == SORUS_OPTION_INTS   ? text_of(options[i].list)
             : kind == SORUS_OPTION_REAL ? std::to_string(options[i].real)
                                         : std::to_string(options[i].integer))
         << ", ";
  }
  text << "needs " << needs << ", flags " << flags << (in_place ? ", in place" : "");
  return text.str();
}

Request::Request(const Example& example) : SorusCall{} {
  size = sizeof(SorusCall);
  inputs = input_slots.data();
  outputs = output_slots.data();
  options = values.data();
  input_count = example.operation->input_count;
  output_count = example.operation->output_count;
  needs = example.needs;
  flags = example.flags;
  for (int i = 0; i < example.operation->option_count; ++i) {
    const Setting& setting = example.options[i];
    const bool is_list = example.operation->options[i].kind == SORUS_OPTION_INTS;
    values[i] = {is_list ? std::ssize(setting.list) : setting.integer, setting.real, setting.list.data()};
    options_given |= uint32_t{setting.given} << i;
  }
}

DLDataType part_of(DLDataType type) {
  return type.code == kDLComplex ? DLDataType{kDLFloat, static_cast<uint8_t>(type.bits / 2), 1} : type;
}

std::vector<const SorusOperation*> operations() {
  std::vector<const SorusOperation*> found;
  for (int32_t i = 0; const SorusOperation* operation = sorus_operation_at(i); ++i) {
    const auto runs_on = [&](int32_t type) {
      return std::ranges::contains(operation->device_types, operation->device_types + operation->device_count,
                                   type);
    };
    if (runs_on(kDLCPU) && runs_on(device().device_type)) found.push_back(operation);
  }
  return found;
}

}  // namespace sorus::test::faults
