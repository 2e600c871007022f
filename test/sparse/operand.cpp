#include "sparse/operand.hpp"

#include <cmath>

namespace sorus::test::sparse {
namespace {

std::string mismatch(const std::string& name, const Values& found, const Values& expected) {
  if (found.size() != expected.size()) {
    return name + ": expected " + std::to_string(expected.size()) + " elements, found " +
           std::to_string(found.size());
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == expected[i] || (std::isnan(found[i]) && std::isnan(expected[i]))) continue;
    return name + "[" + std::to_string(i) + "]: expected " + std::to_string(expected[i]) + ", found " +
           std::to_string(found[i]);
  }
  return "";
}

}  // namespace

SparseCall::SparseCall(const std::string& name, const Operand& a, Outputs outputs)
    : Call("sparse." + name, {a.indices, a.values}, outputs) {
  describe("", a);
}

SparseCall::SparseCall(const Array& dense, const Operand& a)
    : Call("sparse.add_to", {dense, a.indices, a.values}, {dense}) {
  describe("", a);
}

SparseCall::SparseCall(const Operand& source, const Array& indices)
    : Call("sparse.gather_coo", {source.indices, source.values, indices}) {
  describe("", source);
}

SparseCall::SparseCall(const std::string& name, const Operand& a, const Operand& b, Outputs outputs)
    : Call("sparse." + name, {a.indices, a.values, b.indices, b.values}, outputs) {
  describe("a_", a);
  describe("b_", b);
}

void SparseCall::describe(const std::string& prefix, const Operand& operand) {
  option(prefix + "shape", list(operand.shape));
  option(prefix + "coalesced", integer(operand.coalesced));
}

std::string SparseCall::fault(const Entries& expected) {
  if (const Outcome outcome = run(); outcome != kOk) return outcome.message();
  if (shape_of(output(1)) != expected.shape_of_values()) {
    return "expected " + std::to_string(expected.count()) + " entries, found " +
           std::to_string(shape_of(output(1))[0]);
  }
  return mismatch("indices", values(0), expected.indices()) + mismatch("values", values(1), expected.values);
}

std::string fault_in(Call& call, int output, const Values& expected) {
  const Outcome outcome = call.run();
  return outcome == kOk ? mismatch(call.name(), call.values(output), expected) : outcome.message();
}

}  // namespace sorus::test::sparse
