// Builds a SorusCall, and owns what it points to and the outputs that it creates.
#pragma once

#include <sorus.h>

#include <array>
#include <initializer_list>
#include <string>

#include "support/array.hpp"
#include "support/outcome.hpp"

namespace sorus::test {

const SorusOperation* find(const std::string& name);

inline SorusValue integer(int64_t value) { return {value, 0, nullptr}; }
inline SorusValue real(double value) { return {0, value, nullptr}; }
inline SorusValue list(const Shape& values) { return {std::ssize(values), 0, values.data()}; }

class Call {
 public:
  // The tensors must outlive the last run. Outputs that are not listed are NULL, which asks for new ones.
  Call(const std::string& name, std::initializer_list<const SorusTensor*> inputs,
       std::initializer_list<SorusTensor*> outputs = {});
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // The remaining fields: needs, flags, stream, status, allocator.
  SorusCall* operator->() { return &call_; }
  [[nodiscard]] const SorusCall& raw() const { return call_; }
  Call& option(const std::string& name, SorusValue value);

  // Each run starts from the given outputs, and frees those that the previous one created.
  Outcome run();
  Outcome infer(SorusShape* shapes) const;

  [[nodiscard]] std::string name() const { return operation_->name; }
  [[nodiscard]] SorusTensor* output(int index) const { return outputs_.at(index); }
  [[nodiscard]] Values values(int index) const { return values_of(output(index), call_.stream); }
  OwnedTensor take(int index) { return std::move(created_.at(index)); }

 private:
  template <class Entry>
  using PerArgument = std::array<Entry, SORUS_MAX_ARGUMENTS>;

  const SorusOperation* operation_;
  PerArgument<const SorusTensor*> inputs_{};
  PerArgument<SorusTensor*> given_{};
  PerArgument<SorusTensor*> outputs_{};
  PerArgument<OwnedTensor> created_;
  PerArgument<SorusValue> options_{};
  SorusCall call_{};
};

using OwnedStatus = std::unique_ptr<SorusStatus, decltype(&sorus_status_destroy)>;

OwnedStatus create_status(DLDevice where = device());

// The bytes of Sorus's own memory in live tensors and scratch, after a trim.
int64_t used_memory();

}  // namespace sorus::test
