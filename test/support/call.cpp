#include "support/call.hpp"

#include <algorithm>

namespace sorus::test {

const SorusOperation* find(const std::string& name) {
  const SorusOperation* operation = nullptr;
  must(sorus_find, name.c_str(), &operation);
  return operation;
}

Call::Call(const std::string& name, std::initializer_list<const SorusTensor*> inputs,
           std::initializer_list<SorusTensor*> outputs)
    : operation_(find(name)) {
  std::copy(inputs.begin(), inputs.end(), inputs_.begin());
  std::copy(outputs.begin(), outputs.end(), given_.begin());
  outputs_ = given_;
  call_.size = sizeof call_;
  call_.inputs = inputs_.data();
  call_.input_count = static_cast<int32_t>(inputs.size());
  call_.outputs = outputs_.data();
  call_.output_count = operation_->output_count;
  call_.options = options_.data();
}

Call& Call::option(const std::string& name, SorusValue value) {
  for (int i = 0; i < operation_->option_count; ++i) {
    if (name != operation_->options[i].name) continue;
    options_.at(i) = value;
    call_.options_given |= 1U << i;
    return *this;
  }
  throw std::invalid_argument(std::string(operation_->name) + " has no option " + name);
}

Outcome Call::run() {
  created_ = {};
  outputs_ = given_;
  const Outcome outcome = attempt(sorus_call, operation_, &call_);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i] == given_[i]) continue;
    if (given_[i] != nullptr || outcome.code != SORUS_OK) {
      throw std::logic_error("the call replaced output " + std::to_string(i) + ", which it must leave alone");
    }
    created_[i].reset(outputs_[i]);
  }
  return outcome;
}

Outcome Call::infer(SorusShape* shapes) const { return attempt(sorus_infer, operation_, &call_, shapes); }

OwnedStatus create_status(DLDevice where) {
  SorusStatus* status = nullptr;
  must(sorus_status_create, where, &status);
  return {status, sorus_status_destroy};
}

int64_t used_memory() {
  int64_t used = 0;
  int64_t reserved = 0;
  must(sorus_memory_trim, device());
  must(sorus_memory_usage, device(), &used, &reserved);
  return used;
}

}  // namespace sorus::test
