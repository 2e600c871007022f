// Entries on the device, and calls that take them.
#pragma once

#include "sparse/oracle.hpp"
#include "support/call.hpp"

namespace sorus::test::sparse {

struct Storage {
  DLDataType type = kFloat32;
  DLDataType index_type = kInt64;
  Layout layout = kCompact;
  bool coalesced = false;  // the claim
};

struct Operand {
  explicit Operand(const Entries& entries, Storage storage = {})
      : shape(entries.shape),
        coalesced(storage.coalesced),
        indices(Array::of(storage.index_type, {entries.axes, entries.count()}, entries.indices(),
                          storage.layout)),
        values(Array::of(storage.type, entries.shape_of_values(), entries.values, storage.layout)) {}

  Shape shape;
  bool coalesced;
  Array indices;
  Array values;
};

// The operands must outlive the last run.
class SparseCall : public Call {
 public:
  using Outputs = std::initializer_list<SorusTensor*>;

  SparseCall(const std::string& name, const Operand& a, Outputs outputs = {});
  SparseCall(const std::string& name, const Operand& a, const Operand& b, Outputs outputs = {});
  SparseCall(const Array& dense, const Operand& a);         // add_to
  SparseCall(const Operand& source, const Array& indices);  // gather_coo

  // Runs, and says how the indices and values differ from these entries, if they do.
  std::string fault(const Entries& expected);

 private:
  void describe(const std::string& prefix, const Operand& operand);
};

// Runs the call, and says how one of its outputs differs from these values, if it does.
std::string fault_in(Call& call, int output, const Values& expected);

}  // namespace sorus::test::sparse
