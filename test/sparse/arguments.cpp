// Bad input, the caller's buffers, and the memory that the operations ask for.
#include <algorithm>
#include <cmath>

#include "device/ledger.hpp"
#include "sparse/operand.hpp"
#include "support/test.hpp"

namespace sorus::test::sparse {
namespace {

const Entries kSound = coalesce(draw({300, 200, 4}, 2, 9000, Spread::kEven, 1), kFloat32);

// Room for any result of two operands like kSound.
struct Buffers {
  explicit Buffers(Layout layout = kCompact)
      : indices(Array::poisoned(kInt64, {2, length}, layout)),
        values(Array::poisoned(kFloat32, {length, 4}, layout)) {}

  int64_t length = 2 * kSound.count() + 3;
  Array indices;
  Array values;
  Array count = Array::poisoned(kInt64, {});
};

Outcome run_deferred(Call& call) {
  const OwnedStatus status = create_status();
  call->status = status.get();
  const Outcome outcome = call.run();
  const Outcome later = attempt(sorus_status_wait, status.get(), nullptr);
  call->status = nullptr;
  return outcome == kOk ? later : outcome;
}

// Every operation must refuse `bad`, waiting or deferred, and write nothing out of bounds.
void check_refusals(const Operand& bad, const Failure& refusal) {
  const Operand sound(kSound, {.coalesced = true});
  const auto check = [&](Call&& call) {
    INFO(call.name());
    CHECK(call.run() == refusal);
    CHECK(run_deferred(call) == refusal);
  };
  const auto check_both_forms = [&](const std::string& name, const auto&... operands) {
    check(SparseCall(name, operands...));
    const Buffers buffers;
    check(SparseCall(name, operands..., {buffers.indices, buffers.values, buffers.count}));
    CHECK(buffers.count.values() == Values{-1});
    CHECK_NOTHROW(std::ignore = std::pair(buffers.indices.bytes(), buffers.values.bytes()));
  };
  check_both_forms("coalesce", bad);
  check_both_forms("add", sound, bad);
  check_both_forms("multiply", bad, sound);
  check(SparseCall("to_dense", bad));
  check(SparseCall("to_csr", bad));
  check(SparseCall(bad, sound.indices));
  for (const int deterministic : {0, 1}) {
    const Array dense = Array::poisoned(kFloat32, bad.shape);
    SparseCall call(dense, bad);
    CHECK(call.option("deterministic", integer(deterministic)).run() == refusal);
    CHECK(dense.untouched());
    CHECK(run_deferred(call) == refusal);
    CHECK_NOTHROW(std::ignore = dense.bytes());
  }
  CHECK(SparseCall("add", sound, sound).fault(add(kSound, kSound, 1, kFloat32)) == "");
}

}  // namespace

TEST_SUITE_BEGIN("arguments");

TEST_CASE("an index outside its axis is refused with its place") {
  struct Fault {
    int64_t axis;
    int64_t entry;
    int64_t index;
  };
  const int64_t last = kSound.count() - 1;
  for (const auto [axis, entry, index] :
       {Fault{1, 0, 200}, {0, 2048, -1}, {1, 1023, int64_t{1} << 32}, {0, last, 300}}) {
    for (const bool coalesced : {false, true}) {
      const std::string place = "indices[" + std::to_string(axis) + ", " + std::to_string(entry) + "]";
      INFO(place, " coalesced ", coalesced);
      Operand bad(kSound, {.coalesced = coalesced});
      Values indices = kSound.indices();
      indices[axis * kSound.count() + entry] = static_cast<double>(index);
      bad.indices.assign(indices);
      check_refusals(bad, {SORUS_ERROR_INDEX, {place, "found " + std::to_string(index)}});
    }
  }
}

TEST_CASE("a column past the end is not taken for the next row") {
  Operand a({{2, 3}, 2, {0, 3}, {1, 2}});
  a.indices.assign({0, 1, 3, 0});
  const Outcome outcome = SparseCall("coalesce", a).run();
  CHECK(outcome == Failure{SORUS_ERROR_INDEX,
                           {"sparse.coalesce: indices[1, 0]: expected an index from 0 to 2, found 3"}});
  CHECK(outcome.position() == Shape{1, 0});
}

TEST_CASE("a false claim to be coalesced is refused") {
  for (const Shape& cells : {Shape{2, 0}, Shape{1, 1}}) {
    CHECK(SparseCall("coalesce", Operand({{3}, 1, cells, {1, 1}}, {.coalesced = true})).run() ==
          Failure{SORUS_ERROR_INDEX, {"indices[0, 1]", "coalesced"}});
  }
  for (const int64_t entry : {int64_t{1}, int64_t{1024}, kSound.count() - 1}) {
    Entries repeated = kSound;
    repeated.cells[entry] = repeated.cells[entry - 1];
    check_refusals(Operand(repeated, {.coalesced = true}),
                   {SORUS_ERROR_INDEX, {"indices[1, " + std::to_string(entry) + "]", "coalesced"}});
  }
  Entries reversed = kSound;
  std::ranges::reverse(reversed.cells);
  for (const Entries& wild : {reversed, draw(kSound.shape, 2, kSound.count(), Spread::kSkewed, 2)}) {
    check_refusals(Operand(wild, {.coalesced = true}), {SORUS_ERROR_INDEX, {"coalesced"}});
  }
}

TEST_CASE("a deferred gather gives NaN for a bad index alone") {
  const Operand source({{3}, 1, {0, 2}, {5, 7}});
  const Array dense = Array::of(kFloat32, {3}, {5, 0, 7});
  const Array indices = Array::of(kInt32, {1, 3}, {2, 3, 1});
  const auto check = [](Call&& call) {
    CHECK(run_deferred(call) == Failure{SORUS_ERROR_INDEX, {"indices[0, 1]"}});
    const Values values = call.values(0);
    CHECK(Values{values[0], values[2]} == Values{7, 0});
    CHECK(std::isnan(values[1]));
  };
  check(SparseCall(source, indices));
  check(Call("sparse.gather", {dense, indices}));
}

TEST_CASE("shapes and types that do not fit are refused") {
  const Operand column({{2, 1}, 2, {0}, {1}});
  Operand matrix({{2, 3}, 2, {0}, {1}});
  CHECK(SparseCall("multiply", column, matrix).run() ==
        Failure{SORUS_ERROR_VALUE, {"b_shape: expected the shape of a, [2, 1], found [2, 3]"}});
  CHECK(SparseCall("add", matrix, Operand({{2, 3}, 1, {0}, {1, 2, 3}})).run() ==
        Failure{SORUS_ERROR_VALUE, {"b_indices", "as many sparse axes"}});
  const Operand whole({{2, 3}, 2, {0}, {1}}, {kInt32});
  CHECK(SparseCall("add", matrix, whole).run() == Failure{SORUS_ERROR_TYPE, {"b_values", "found int32"}});
  CHECK(SparseCall("add", whole, whole).option("alpha", real(0.5)).run() ==
        Failure{SORUS_ERROR_VALUE, {"alpha"}});
  CHECK(SparseCall(Array::poisoned(kFloat32, {3, 2}), matrix).run() ==
        Failure{SORUS_ERROR_VALUE, {"dense: expected shape [2, 3], found shape [3, 2]"}});
  matrix.values = Array::poisoned(kFloat32, {2});
  CHECK(SparseCall("coalesce", matrix).run() == Failure{SORUS_ERROR_VALUE, {"values: expected shape [1]"}});
  matrix.indices = Array::poisoned(kFloat32, {2, 2});
  CHECK(SparseCall("coalesce", matrix).run() ==
        Failure{SORUS_ERROR_TYPE, {"indices: expected int32 or int64"}});
}

TEST_CASE("buffers take the entries and a count and keep the rest") {
  const Entries drawn = draw(kSound.shape, 2, kSound.count(), Spread::kSkewed, 2);
  const Entries summed = coalesce(drawn, kFloat32);
  const Operand a(drawn);
  const Operand b(kSound, {.coalesced = true});
  for (const Layout layout : {kCompact, kTransposed | kGaps}) {
    const auto check = [&](const Entries& expected, const std::string& name, const auto&... operands) {
      INFO(name);
      const Buffers buffers(layout);
      Values indices = buffers.indices.values();
      Values values = buffers.values.values();
      SparseCall call(name, operands..., {buffers.indices, buffers.values, buffers.count});
      REQUIRE(run_deferred(call) == kOk);
      const Values filled = expected.indices();
      for (const int64_t axis : {0, 1}) {
        std::copy_n(&filled[axis * expected.count()], expected.count(), &indices[axis * buffers.length]);
      }
      std::ranges::copy(expected.values, values.begin());
      CHECK(buffers.count.values() == Values{static_cast<double>(expected.count())});
      CHECK(buffers.indices.values() == indices);
      CHECK(buffers.values.values() == values);
    };
    check(summed, "coalesce", a);
    check(add(summed, kSound, 1, kFloat32), "add", a, b);
    check(multiply(summed, kSound, kFloat32), "multiply", a, b);
  }
}

TEST_CASE("buffers are refused without a count or below their bound") {
  const Operand a(kSound);
  const Buffers buffers;
  CHECK(SparseCall("coalesce", a, {buffers.indices, buffers.values}).run() ==
        Failure{SORUS_ERROR_VALUE, {"count"}});
  const Array values = Array::poisoned(kFloat32, {kSound.count() - 1, 4});
  CHECK(SparseCall("coalesce", a, {buffers.indices, values, buffers.count}).run() ==
        Failure{SORUS_ERROR_VALUE, {"values"}});
  CHECK(buffers.indices.untouched());
}

TEST_CASE("the scratch of coalesce is at most twice its input") {
  struct Input {
    Shape shape;
    int64_t axes;
    DLDataType index_type;
  };
  for (const auto& [shape, axes, index_type] : {Input{{1000003, 1000003}, 2, kInt64},
                                                {{1000003}, 1, kInt64},
                                                {{1000, 1000}, 2, kInt32},
                                                {{1000003, 16}, 1, kInt32}}) {
    INFO(shape);
    const Entries entries = draw(shape, axes, 50001, Spread::kEven, 1);
    const Operand a(entries, {.index_type = index_type});
    Ledger ledger;
    SparseCall call("coalesce", a);
    call->allocator = &ledger.allocator;
    CHECK(call.fault(coalesce(entries, kFloat32)) == "");
    CHECK(ledger.scratch_bytes <= 2 * entries.count() * (axes * size_of(index_type) + 4 * entries.width()));
  }
}

TEST_CASE("a call that gets no memory fails and the next one works") {
  const Operand a(kSound);
  const Entries doubled = add(kSound, kSound, 1, kFloat32);
  SparseCall call("add", a, a);
  Ledger counting;
  call->allocator = &counting.allocator;
  REQUIRE(call.fault(doubled) == "");
  for (int request = 0; request < counting.requests; ++request) {
    Ledger failing;
    failing.doomed_request = request;
    call->allocator = &failing.allocator;
    CHECK(call.run() == Failure{SORUS_ERROR_MEMORY, {"no memory"}});
    CHECK(call.fault(doubled) == "");
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::sparse
