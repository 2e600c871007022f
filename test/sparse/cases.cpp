// Every operation against the oracle, on each side of every change of method.
#include <cmath>

#include "device/ledger.hpp"
#include "sparse/operand.hpp"
#include "support/random.hpp"
#include "support/test.hpp"

namespace sorus::test::sparse {
namespace {

constexpr int64_t kMostDenseElements = 1 << 22;

struct Case {
  Shape shape;
  int64_t axes;
  int64_t count;
  Spread spread = Spread::kEven;
  Storage storage = {};
};

// One case's entries, raw and summed.
struct Sample {
  Sample(const Case& of, int64_t count, uint64_t seed)
      : entries(draw(of.shape, of.axes, count, of.spread, seed)),
        sum(coalesce(entries, of.storage.type)),
        raw(entries, of.storage),
        coalesced(sum, {of.storage.type, of.storage.index_type, of.storage.layout, true}) {}

  Entries entries;
  Entries sum;
  Operand raw;
  Operand coalesced;
};

void check_algebra(const Sample& a, const Sample& b, DLDataType type) {
  const Entries sum = add(a.sum, b.sum, -2, type);
  const Entries product = multiply(a.sum, b.sum, type);
  for (const auto form : {&Sample::raw, &Sample::coalesced}) {
    INFO("coalesced ", (a.*form).coalesced);
    SparseCall coalescing("coalesce", a.*form);
    CHECK(coalescing.fault(a.sum) == "");
    coalescing.option("drop_zeros", integer(1));
    CHECK(coalescing.fault(without_zeros(a.sum)) == "");
    SparseCall adding("add", a.*form, b.*form);
    adding.option("alpha", real(-2));
    CHECK(adding.fault(sum) == "");
    adding.option("drop_zeros", integer(1));
    CHECK(adding.fault(without_zeros(sum)) == "");
    CHECK(SparseCall("multiply", a.coalesced, b.*form).fault(product) == "");
    SparseCall gathering(a.*form, b.raw.indices);
    CHECK(fault_in(gathering, 0, gather(a.sum, b.entries.cells)) == "");
  }
}

void check_dense(const Sample& a, const Sample& b, const Storage& storage) {
  const Values start = to_dense(b.sum);
  Array dense = Array::of(storage.type, a.sum.shape, start, storage.layout);
  Call gathering("sparse.gather", {dense, a.raw.indices});
  CHECK(fault_in(gathering, 0, gather(b.sum, a.entries.cells)) == "");
  for (const Operand* operand : {&a.raw, &a.coalesced}) {
    INFO("coalesced ", operand->coalesced);
    SparseCall scattering("to_dense", *operand);
    CHECK(fault_in(scattering, 0, to_dense(a.sum)) == "");
    const Values total = to_dense(add(b.sum, operand->coalesced ? a.sum : a.entries, 3, storage.type));
    for (const int deterministic : {0, 1}) {
      dense.assign(start);
      SparseCall adding(dense, *operand);
      adding.option("alpha", real(3)).option("deterministic", integer(deterministic));
      CHECK(fault_in(adding, 0, total) == "");
      CHECK_NOTHROW(std::ignore = dense.bytes());  // checks the guards
    }
  }
}

void check_conversions(const Sample& a) {
  for (const int by_columns : {0, 1}) {
    INFO("by columns ", by_columns);
    const Entries matrix = by_columns ? transposed(a.sum) : a.sum;
    const Compressed expected = compress(matrix);
    for (const Operand* operand : {&a.raw, &a.coalesced}) {
      SparseCall there("to_csr", *operand);
      there.option("layout", integer(by_columns));
      REQUIRE(fault_in(there, 0, expected.pointers) == "");
      CHECK(there.values(1) == expected.plain);
      CHECK(there.values(2) == matrix.values);
      Call back("sparse.from_csr", {there.output(0), there.output(1), there.output(2)});
      back.option("shape", list(a.sum.shape)).option("layout", integer(by_columns));
      REQUIRE(fault_in(back, 0, a.sum.indices()) == "");
      CHECK(back.values(1) == a.sum.values);
    }
  }
}

void check(const Case& of) {
  INFO(of.shape, ", ", of.count, " entries, spread ", static_cast<int>(of.spread), ", ",
       name_of(of.storage.type), ", ", name_of(of.storage.index_type), ", layout ", of.storage.layout);
  const Sample a(of, of.count, 1);
  const Sample b(of, of.count - of.count / 3, 2);
  check_algebra(a, b, of.storage.type);
  if (count_of(of.shape) <= kMostDenseElements) check_dense(a, b, of.storage);
  if (of.axes == 2 && of.shape[0] + of.shape[1] <= kMostDenseElements) check_conversions(a);
}

}  // namespace

TEST_SUITE_BEGIN("cases");

TEST_CASE("numbers of entries") {
  for (const int64_t count : {0, 1, 33, 257, 2041, 2048, 2049, 32768, 32769}) {
    if (settings.reduced && count % 2 == 0) continue;
    for (const Spread spread : {Spread::kEven, Spread::kSkewed}) check({{300, 401}, 2, count, spread});
  }
}

TEST_CASE("numbers of axes and of bits in a key") {
  constexpr int64_t kHuge = int64_t{1} << 31;
  for (const Shape& shape : {Shape{}, Shape{200}, Shape{256, 256}, Shape{7, 1, 90, 5, 300},
                             Shape{65536, 65536}, Shape{70000, 70000}, Shape{kHuge, kHuge - 1}}) {
    for (const int64_t count : {700, 40000}) {
      if (settings.reduced && count > 700 && shape != Shape{70000, 70000}) continue;
      check({shape, std::ssize(shape), count, Spread::kEven, {.index_type = kInt32}});
    }
  }
}

TEST_CASE("widths and types") {
  for (const DLDataType type : {kFloat32, kBfloat16, kFloat16, kFloat64, kInt32, kInt64}) {
    for (const int64_t width : {0, 1, 3, 8, 64, 133, 1100}) {
      if (settings.reduced && type.bits != 16 && name_of(type) != "float32") continue;
      check({{30, 7, width}, 2, width > 100 ? 190 : 1021, Spread::kSkewed, {type}});
    }
  }
}

TEST_CASE("layouts") {
  for (const Layout layout : {kTransposed, kBackwards | kGaps, kPadded, kOffByOne, kChannelsLast}) {
    check({{40, 50, 2, 4}, 2, 3000, Spread::kSkewed, {.layout = layout}});
  }
}

TEST_CASE("runs that cross many tiles") {
  check({{9, 128}, 1, 17001, Spread::kOneCell});
  if (!settings.reduced) check({{9}, 1, 600001, Spread::kOneCell});
}

TEST_CASE("many entries") {
  if (settings.reduced) return;
  check({{40001, 64}, 1, 140001, Spread::kSkewed});
  const Case of{{1000003, 1000003}, 2, 900001};
  check_algebra({of, of.count, 1}, {of, of.count, 2}, kFloat32);
}

TEST_CASE("operands of very different sizes or types of index") {
  const Entries many = coalesce(draw({90000}, 1, 30000, Spread::kEven, 1), kFloat32);
  const Entries few = coalesce(draw({90000}, 1, 9, Spread::kEven, 2), kFloat32);
  const Entries none{{90000}, 1, {}, {}};
  for (const auto& [a, b] :
       {std::pair{&many, &few}, {&few, &many}, {&many, &none}, {&none, &many}, {&many, &many}}) {
    const Operand first(*a, {.index_type = kInt32, .coalesced = true});
    const Operand second(*b, {.coalesced = true});
    CHECK(SparseCall("add", first, second).fault(add(*a, *b, 1, kFloat32)) == "");
    CHECK(SparseCall("multiply", second, first).fault(multiply(*a, *b, kFloat32)) == "");
  }
}

TEST_CASE("sums have the same bits on every run") {
  for (const int64_t width : {1, 40}) {
    Entries entries = draw({5000, width}, 1, (settings.reduced ? 9000 : 400000) / width, Spread::kSkewed, 1);
    Random random(2);
    for (double& value : entries.values)
      value = std::ldexp(random.signed_fraction(52), static_cast<int>(random.below(40)));
    const Operand a(entries, {kFloat64});
    const auto results = [&] {
      const Array dense = Array::of(kFloat64, a.shape, Values(count_of(a.shape), 0.1));
      REQUIRE(SparseCall(dense, a).option("deterministic", integer(1)).run() == kOk);
      std::vector<Values> all{dense.values()};
      const auto keep = [&](SparseCall&& call) {
        REQUIRE(call.run() == kOk);
        all.push_back(call.values(1));
      };
      keep({"coalesce", a});
      keep({"add", a, a});
      keep({"multiply", a, a});
      return all;
    };
    const auto first = results();
    for (int run = 0; run < 3; ++run) CHECK(results() == first);
  }
}

TEST_CASE("no kernel counts on the alignment or the contents of scratch") {
  for (const int64_t count : {900, 35000}) {
    const Case of{{700, 900, 4}, 2, count, Spread::kSkewed};
    const Sample a(of, count, 1);
    Ledger ledger;
    SparseCall call("add", a.raw, a.coalesced);
    call.option("drop_zeros", integer(1))->allocator = &ledger.allocator;
    CHECK(call.fault(without_zeros(add(a.sum, a.sum, 1, kFloat32))) == "");
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::sparse
