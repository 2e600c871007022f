// The rules of compressed indices, and which fault is reported.
#include "sparse/operand.hpp"
#include "support/random.hpp"
#include "support/test.hpp"

namespace sorus::test::sparse {
namespace {

enum CompressedLayout { kCsr, kCsc, kBsr, kBsc };

struct Options {
  Shape shape = {3, 4};
  bool sorted_distinct = true;
  CompressedLayout layout = kCsr;
  Shape blocksize = {};
  DLDataType type = kInt64;
  uint32_t flags = 0;
};

Outcome validate(const Values& pointers, const Values& plain, const Options& options = {}) {
  const auto batched = [&](const Values& values) {
    Shape shape(options.shape.begin(), options.shape.end() - 2);
    shape.push_back(std::ssize(values) / count_of(shape));
    return Array::of(options.type, shape, values);
  };
  const Array compressed = batched(pointers);
  const Array indices = batched(plain);
  Call call("sparse.validate", {compressed, indices});
  call.option("shape", list(options.shape)).option("sorted_distinct", integer(options.sorted_distinct));
  call.option("layout", integer(options.layout)).option("blocksize", list(options.blocksize));
  call->flags = options.flags;
  return call.run();
}

Failure broken(const std::string& phrase) { return {SORUS_ERROR_STRUCTURE, {phrase}}; }

const Values kPointers = {0, 2, 2, 3};
const Values kPlain = {1, 3, 0};

}  // namespace

TEST_SUITE_BEGIN("validate");

TEST_CASE("each rule has its message") {
  CHECK(validate(kPointers, kPlain) == kOk);
  CHECK(validate({1, 2, 2, 3}, kPlain) == broken("compressed[0]: expected 0 at the start, found 1"));
  CHECK(validate({0, 2, 2, 2}, kPlain) == broken("compressed[3]: expected 3 at the end"));
  CHECK(validate({0, 3, 1, 3}, kPlain) ==
        broken("compressed[2]: expected at least 3 at the end of row 1, found 1"));
  CHECK(validate(kPointers, {1, 4, 0}) ==
        broken("plain[1]: expected an index from 0 to 3 in row 0, found 4"));
  CHECK(validate(kPointers, {-1, 3, 0}) ==
        broken("plain[0]: expected an index from 0 to 3 in row 0, found -1"));
}

TEST_CASE("order and the length of a row can be waived") {
  for (const Values& plain : {Values{3, 1, 0}, Values{1, 1, 0}}) {
    CHECK(validate(kPointers, plain) == broken("plain[1]: expected more than the"));
    CHECK(validate(kPointers, plain, {.sorted_distinct = false}) == kOk);
  }
  CHECK(validate({0, 3}, {0, 1, 1}, {{1, 2}}) == broken("compressed[1]: expected at most 2"));
  CHECK(validate({0, 3}, {0, 1, 1}, {{1, 2}, false}) == kOk);
}

TEST_CASE("a pointer is checked before it is followed") {
  CHECK(validate({0, 5, 0}, {}, {{2, 4}}) == broken("compressed[1]"));
  CHECK(validate({0}, {}, {{0, 4}}) == kOk);
  for (const double wild : {-0x1p63, -0x1p40, 0x1p40, 0x1p62}) {
    const Values pointers{0, wild, 2, 3};
    CHECK(validate(pointers, kPlain) == broken("compressed[1]"));
    CHECK(validate(pointers, kPlain, {.sorted_distinct = false}) == broken("compressed["));
    const Shape shape{3, 4};
    CHECK(Call("sparse.from_csr", {Array::of(kInt64, {4}, pointers), Array::of(kInt64, {3}, kPlain),
                                   Array::of(kFloat32, {3}, kPlain)})
              .option("shape", list(shape))
              .run() == broken("compressed["));
  }
}

TEST_CASE("block layouts count in blocks") {
  const Values pointers{0, 1, 2};
  CHECK(validate(pointers, {1, 0}, {{4, 6}, true, kBsr, {2, 3}}) == kOk);
  CHECK(validate(pointers, {2, 0}, {{4, 6}, true, kBsr, {2, 3}}) == broken("plain[0]"));
  CHECK(validate(pointers, {1, 0}, {{5, 6}, true, kBsr, {2, 3}}) ==
        Failure{SORUS_ERROR_VALUE, {"blocksize"}});
  CHECK(validate(pointers, {2, 0}, {{6, 6}, true, kBsc, {2, 3}}) == kOk);
  CHECK(validate(kPointers, {1, 4, 0}, {{4, 3}, true, kCsc}) == broken("in column 0"));
}

TEST_CASE("both arrays have one type and one base") {
  const Shape shape{3, 4};
  CHECK(Call("sparse.validate", {Array::of(kInt32, {4}, kPointers), Array::of(kInt64, {3}, kPlain)})
            .option("shape", list(shape))
            .run() == Failure{SORUS_ERROR_TYPE, {"plain: expected the type of compressed, int32"}});
  CHECK(validate({1, 3, 3, 4}, {2, 4, 1}) == broken("compressed[0]"));
  CHECK(validate({1, 3, 3, 4}, {2, 4, 1}, {.flags = SORUS_ONE_BASED}) == kOk);
}

TEST_CASE("of several faults the first is reported") {
  Random random(1);
  for (const auto& [rows, count] : {std::pair{5, 9}, {3, 20000}, {20000, 50}, {900, 30000}}) {
    const Spread spread = rows == 900 ? Spread::kSkewed : Spread::kEven;
    const Compressed one = compress(coalesce(draw({rows, 9000}, 2, count, spread, 1), kFloat32));
    Compressed sound{6, one.rows, one.columns, {}, {}};
    for (int64_t batch = 0; batch < sound.batches; ++batch) {
      sound.pointers.insert(sound.pointers.end(), one.pointers.begin(), one.pointers.end());
      sound.plain.insert(sound.plain.end(), one.plain.begin(), one.plain.end());
    }
    for (int round = 0; round < (settings.reduced ? 5 : 60); ++round) {
      Compressed indices = sound;
      for (int fault = 0; fault < round % 5; ++fault) {
        Values& array = random.below(3) == 0 ? indices.pointers : indices.plain;
        const int64_t reach = random.below(2) == 0 ? 2 : 9000;
        array[random.below(std::ssize(array))] += static_cast<double>(random.below(2 * reach + 1) - reach);
      }
      const Options options{.shape = {2, 3, rows, one.columns},
                            .sorted_distinct = round % 3 != 2,
                            .type = round % 2 ? kInt32 : kInt64};
      INFO(rows, " rows, round ", round);
      const Shape expected = first_fault(indices, options.sorted_distinct);
      const Outcome outcome = validate(indices.pointers, indices.plain, options);
      CHECK(outcome.code == (expected.empty() ? SORUS_OK : SORUS_ERROR_STRUCTURE));
      CHECK(outcome.position() == expected);
    }
  }
}

TEST_CASE("from_csr sorts rows and sums their duplicates") {
  const Shape shape{3, 4};
  const Array pointers = Array::of(kInt32, {4}, {0, 3, 3, 4});
  const Array plain = Array::of(kInt32, {4}, {3, 1, 3, 0});
  const Array values = Array::of(kFloat32, {4}, {1, 2, 4, 8});
  Call call("sparse.from_csr", {pointers, plain, values});
  call.option("shape", list(shape));
  CHECK(fault_in(call, 0, {0, 0, 2, 1, 3, 0}) == "");
  CHECK(call.values(1) == Values{2, 5, 8});
}

TEST_SUITE_END();

}  // namespace sorus::test::sparse
