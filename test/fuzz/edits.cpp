// The libFuzzer target. An input picks one of many valid calls, and the rest of it is a list of edits.
#include <bit>
#include <cstring>
#include <span>

#include "faults/search.hpp"
#include "fuzz/case.hpp"

namespace sorus::test::fuzz {
namespace {

using faults::Example;

// Past its end an input reads as zeros.
class Reader {
 public:
  explicit Reader(std::span<const uint8_t> bytes) : rest_(bytes) {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }

  uint8_t byte() {
    if (is_done()) return 0;
    return std::exchange(rest_, rest_.subspan(1)).front();
  }

  // Small, next to a power of 2 of either sign, or any 64 bits.
  int64_t number() {
    const uint8_t kind = byte();
    if (kind < 128) return kind < 120 ? kind : 119 - kind;
    uint64_t bits = 0;
    if (kind < 240) {
      bits = (uint64_t{1} << byte() % 64) + kind % 3 - 1;
      return static_cast<int64_t>(kind < 224 ? bits : -bits);
    }
    for (int i = 0; i < 8; ++i) bits = bits << 8 | byte();
    return static_cast<int64_t>(bits);
  }

  template <class Range>
  auto& among(Range& range) {
    return range[byte() % std::size(range)];
  }

 private:
  std::span<const uint8_t> rest_;
};

void edit_list(Shape& list, Reader& reader) {
  const uint8_t how = reader.byte() % 4;
  if (list.empty() || how == 0) {
    list.insert(list.begin() + reader.byte() % (std::ssize(list) + 1), reader.number());
  } else if (how == 1) {
    list.erase(list.begin() + reader.byte() % std::ssize(list));
  } else {
    const int64_t length = reader.number();
    reader.among(list) = length;
  }
}

void edit_placement(Placement& placement, Reader& reader) {
  const uint8_t how = reader.byte() % 8;
  if (how == 0) {
    placement.byte_offset = reader.number();
  } else if (how == 1) {
    placement.damage = static_cast<Damage>(reader.byte() % static_cast<int>(Damage::kKinds));
  } else {
    placement.strides.resize(6);
    placement.strides[how - 2] = reader.number();
  }
}

void edit_input(Case& edited, Reader& reader) {
  Example& example = edited.example;
  if (example.inputs.empty()) return;
  const size_t index = reader.byte() % example.inputs.size();
  faults::Operand& input = example.inputs[index];
  switch (reader.byte() % 8) {
    case 0:
      return edit_list(input.shape, reader);
    case 1:  // in every argument, which tends to keep the call valid
      if (!input.shape.empty()) {
        const int64_t length = reader.among(input.shape);
        example.replace_length(length, reader.number());
      }
      return;
    case 2: {  // likewise
      const DLDataType before = input.type;
      const DLDataType after = reader.among(faults::kElementTypes);
      for (faults::Operand& each : example.inputs) {
        if (each.type.code == before.code && each.type.bits == before.bits) each.type = after;
      }
      return;
    }
    case 3:
      input.type = reader.byte() < 200 ? reader.among(faults::kElementTypes)
                                       : DLDataType{reader.byte(), reader.byte(), reader.byte()};
      return;
    case 4:
      input.given = !input.given;
      return;
    case 5:
      return edit_placement(edited.inputs[index], reader);
    default: {
      const size_t bytes = std::clamp<size_t>(size_of(input.type), 1, sizeof(int64_t));
      const size_t at = reader.byte() * bytes;
      const int64_t value = reader.number();
      input.elements.resize(std::max(input.elements.size(), at + bytes));
      std::memcpy(&input.elements[at], &value, bytes);
    }
  }
}

void edit_output(Case& edited, Reader& reader) {
  if (edited.example.operation->output_count == 0) return;
  Placement& output = edited.outputs[reader.byte() % edited.example.operation->output_count];
  output.given = true;
  const uint8_t how = reader.byte() % 4;
  if (how == 0) output.shares_with = reader.byte() % SORUS_MAX_ARGUMENTS;
  if (how == 1) output.extra_length = reader.byte() % 4 - 1;
  if (how == 2) edit_placement(output, reader);
}

void edit_option(Example& example, Reader& reader) {
  if (example.options.empty()) return;
  faults::Setting& option = reader.among(example.options);
  option.given = true;
  const uint8_t how = reader.byte() % 4;
  if (how == 0) option.integer = reader.number();
  if (how == 1) option.real = static_cast<double>(reader.number());
  if (how == 2) option.real = std::bit_cast<double>(reader.number());
  if (how == 3) edit_list(option.list, reader);
}

void edit_call(Case& edited, Reader& reader) {
  const uint8_t how = reader.byte() % 6;
  if (how == 0) edited.example.needs = static_cast<uint32_t>(reader.number());
  if (how == 1) edited.example.flags = reader.byte() % 5;
  if (how == 2) edited.example.in_place = !edited.example.in_place;
  if (how == 3) edited.deferred = true;
  if (how == 4) edited.doomed_request = reader.byte() % 16;
  if (how == 5) edited.threads = 1 + reader.byte() % 4;
}

std::vector<std::vector<Example>> find_starts() {
  constexpr int kForEachOperation = 32;
  constexpr int64_t kMostElements = 256;
  std::vector<std::vector<Example>> starts;
  for (const SorusOperation* operation : faults::operations()) {
    faults::Dice dice(1);
    std::vector<Example>& examples = starts.emplace_back();
    while (examples.size() < kForEachOperation)
      examples.push_back(find_example(*operation, dice, kMostElements));
  }
  return starts;
}

std::vector<std::vector<Example>> starts;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  starts = find_starts();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  Reader reader({bytes, count});
  Case edited{reader.among(reader.among(starts))};
  while (!reader.is_done()) {
    const uint8_t what = reader.byte() % 8;
    if (what < 4) edit_input(edited, reader);
    if (what == 4) edit_output(edited, reader);
    if (what == 5 || what == 6) edit_option(edited.example, reader);
    if (what == 7) edit_call(edited, reader);
  }
  run(edited);
  return 0;
}

}  // namespace sorus::test::fuzz
