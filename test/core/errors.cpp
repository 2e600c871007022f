// What an error says, and that no misuse or exception gets further than one.
#include <cmath>
#include <cstring>
#include <functional>

#include "core/probe.hpp"

namespace sorus::test {

TEST_SUITE_BEGIN("errors");

TEST_CASE("versions are checked") {
  CHECK(std::strspn(sorus_version(), "0123456789.") >= std::strlen("0.1.0"));
  CHECK(attempt(sorus_check_abi, SORUS_ABI_MAJOR, SORUS_ABI_MINOR) == kOk);
  const Failure mismatch{SORUS_ERROR_PLUGIN, {"ABI version"}};
  CHECK(attempt(sorus_check_abi, SORUS_ABI_MAJOR, SORUS_ABI_MINOR + 1) == mismatch);
  CHECK(attempt(sorus_check_abi, SORUS_ABI_MAJOR + 1, 0) == mismatch);
  CHECK(attempt(sorus_check_abi, SORUS_ABI_MAJOR - 1, 0) == mismatch);
}

TEST_CASE("a message gives the operation and argument and what was expected and found") {
  const Array x = Array::of(kFloat32, {2, 3}, Values(6));
  const Array shift = Array::of(kFloat32, {1, 6}, Values(6));
  Call call = probe("affine", {x, shift});
  const Outcome outcome = call.run();
  CHECK(outcome.message() == "probe.affine: shift: expected shape [2, 3], found shape [1, 6]");
  CHECK(outcome.position().empty());
  call->flags = SORUS_REVERSED_AXES | SORUS_ONE_BASED;
  CHECK(call.run().message() == "probe.affine: shift: expected shape [3, 2], found shape [6, 1]");
}

TEST_CASE("the base applies to indices and their positions") {
  const Array source = floats({10, 20, 30});
  for (const DLDataType type : {kInt32, kInt64}) {
    Array indices = Array::of(type, {2}, {1, 3});
    Call call = probe("gather", {source, indices});
    const Outcome from_zero = call.run();
    CHECK(from_zero ==
          Failure{SORUS_ERROR_INDEX, {"probe.gather: indices[1]: expected an index from 0 to 2, found 3"}});
    CHECK(from_zero.position() == Shape{1});

    call->flags = SORUS_ONE_BASED;
    REQUIRE(call.run() == kOk);
    CHECK(call.values(0) == Values{10, 30});
    indices.assign({1, 0});
    const Outcome from_one = call.run();
    CHECK(from_one.message() == "probe.gather: indices[2]: expected an index from 1 to 3, found 0");
    CHECK(from_one.position() == Shape{2});
  }
}

TEST_CASE("whatever a plugin throws becomes an error and leaks nothing") {
  const Failure failures[] = {{SORUS_ERROR_INTERNAL, {"probe.throw: thrown on request"}},
                              {SORUS_ERROR_VALUE, {"probe.throw: x: expected anything else"}},
                              {SORUS_ERROR_MEMORY, {"probe.throw: ", "memory"}},
                              {SORUS_ERROR_INTERNAL, {"probe.throw: ", "unknown"}}};
  const Array x = floats({1});
  const int64_t before = used_memory();
  for (int what = 0; what < 4; ++what) {
    for (int where = 0; where < 3; ++where) {
      CHECK(probe("throw", {x}).option("what", integer(what)).option("where", integer(where)).run() ==
            failures[what]);
    }
  }
  CHECK(used_memory() == before);
  CHECK(seen_by_kernel(x) == Values{1});
}

TEST_CASE("a malformed call is refused") {
  const Array x = floats({1});
  const auto run_with = [&](const std::function<void(Call&)>& damage) {
    Call call = probe("affine", {x});
    damage(call);
    return call.run();
  };
  const auto names = [](const std::string& field) { return Failure{SORUS_ERROR_VALUE, {field}}; };
  CHECK(run_with([](Call& call) { call->size = 0; }) == names("call.size"));
  CHECK(run_with([](Call& call) { call->inputs = nullptr; }) == names("call.inputs"));
  CHECK(run_with([](Call& call) { call->outputs = nullptr; }) == names("call.outputs"));
  CHECK(run_with([](Call& call) { call.option("scale", real(1))->options = nullptr; }) ==
        names("call.options"));
  CHECK(run_with([](Call& call) { call->options_given = 1U << 4; }) == names("call.options_given"));
  CHECK(run_with([](Call& call) { call->needs = 1U << 30; }) == names("call.needs"));
  CHECK(run_with([](Call& call) { call->flags = 1U << 20; }) == names("call.flags"));
  CHECK(run_with([](Call& call) { call->input_count = -1; }) == Failure{SORUS_ERROR_TYPE, {"inputs"}});
  CHECK(run_with([](Call& call) { call->output_count = 3; }) == Failure{SORUS_ERROR_TYPE, {"outputs"}});
}

TEST_CASE("a NULL where a pointer is needed is an error") {
  const Array x = floats({1});
  Call call = probe("affine", {x});
  const SorusOperation* operation = find("probe.affine");
  SorusShape shapes[2];
  SorusTensor* tensor = nullptr;
  int64_t bytes = 0;
  const Outcome outcomes[] = {
      attempt(sorus_find, nullptr, &operation),
      attempt(sorus_find, "probe.affine", nullptr),
      attempt(sorus_load_plugin, nullptr),
      attempt(sorus_call, nullptr, &call.raw()),
      attempt(sorus_call, find("probe.affine"), nullptr),
      attempt(sorus_infer, nullptr, &call.raw(), shapes),
      call.infer(nullptr),
      attempt(sorus_status_create, kCpu, nullptr),
      attempt(sorus_status_poll, nullptr),
      attempt(sorus_status_wait, nullptr, nullptr),
      attempt(sorus_device_count, kDLCPU, nullptr),
      attempt(sorus_device_info, kCpu, nullptr),
      attempt(sorus_tensor_create, nullptr, nullptr, &tensor),
      attempt(sorus_tensor_create, &x.tensor().dl_tensor, nullptr, nullptr),
      attempt(sorus_copy, nullptr, &x.tensor(), nullptr),
      attempt(sorus_copy, &x.tensor(), nullptr, nullptr),
      attempt(sorus_stream_create, kCpu, nullptr),
      attempt(sorus_memory_usage, kCpu, &bytes, nullptr),
      attempt(sorus_memory_usage, kCpu, nullptr, &bytes),
  };
  for (const Outcome& outcome : outcomes) CHECK(outcome == Failure{SORUS_ERROR_VALUE, {"found NULL"}});
  sorus_status_destroy(nullptr);
}

TEST_CASE("the error struct may be NULL") {
  const SorusOperation* operation = nullptr;
  CHECK(sorus_find("no.such", &operation, nullptr) == SORUS_ERROR_PLUGIN);
  const Array x = floats({1});
  Call call = probe("throw", {x});
  CHECK(sorus_call(find("probe.throw"), &call.raw(), nullptr) == SORUS_ERROR_INTERNAL);
}

TEST_CASE("a message that is too long is cut") {
  const SorusOperation* operation = nullptr;
  const Outcome outcome = attempt(sorus_find, std::string(5000, 'a').c_str(), &operation);
  CHECK(outcome == Failure{SORUS_ERROR_PLUGIN, {"aaaa"}});
  CHECK(outcome.message().size() == sizeof outcome.error.message - 1);
}

TEST_CASE("a status keeps the first fault and its call's base") {
  const Array source = floats({10, 20});
  Array indices = Array::of(kInt32, {3}, {2, 7, 0});
  const OwnedStatus status = create_status();
  Call call = probe("gather", {source, indices});
  call->status = status.get();
  call->flags = SORUS_ONE_BASED;
  REQUIRE(call.run() == kOk);
  const Values values = call.values(0);
  CHECK((values[0] == 20 && std::isnan(values[1]) && std::isnan(values[2])));
  call->flags = 0;
  REQUIRE(call.run() == kOk);
  CHECK(attempt(sorus_status_poll, status.get()) == Failure{SORUS_ERROR_INDEX, {"indices[2]", "found 7"}});
  CHECK(attempt(sorus_status_poll, status.get()) == kOk);
}

TEST_SUITE_END();

}  // namespace sorus::test
