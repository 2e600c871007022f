// A plugin with one operation, for the CPU and the GPU. Without nvcc it compiles as C++.
#include <cmath>
#include <sorus/sdk.hpp>

using namespace sorus;
enum Input { kTable, kBags };

static void infer(const Arguments& arguments, SorusShape* outputs) {
  const Tensor table = arguments.input(kTable), bags = arguments.input(kBags);
  table.require_real();
  table.require_shape(table.ndim() == 2, "a row axis and a column axis");
  bags.require_index();
  bags.require_shape(bags.ndim() == 2, "a bag axis and a member axis");
  set_shape(outputs[0], table.dtype(), {bags.shape().first(1), table.shape().last(1)});
}

template <class Real>
struct SumOneElement {
  RealArray<Real> table, sums;
  IndexArray bags;
  int64_t rows, columns, members;
  FaultSink faults;

  SORUS_INLINE Real sum(int64_t bag, int64_t column) const {
    Real total = 0;
    for (int64_t member = 0, at = bag * members; member < members; ++member, ++at) {
      if (bags[at] >= static_cast<uint64_t>(rows)) {
        faults.report(kBags, {2, {bag, member}}, bags.stored(at), rows);
        return NAN;
      }
      total += table[bags[at] * columns + column];
    }
    return total;
  }

  SORUS_INLINE void operator()(int64_t at) const {
    sums.with_type([&](auto* typed) { store(typed + at, sum(at / columns, at % columns)); });
  }
};

template <class Device>
static void run(const Context& context) {
  const Tensor table = context.input(kTable), bags = context.input(kBags), sums = context.output(0);
  dispatch_computed(table, [&]<class Real>(Real) {
    const SumOneElement<Real> step = {table.reals<Real>(), sums.reals<Real>(), bags.indices(),
                                      table.shape()[0],    table.shape()[1],   bags.shape()[1],
                                      context.faults()};
    for_each(Device{}, context, sums.count(), step, step.members);
  });
}

SORUS_PLUGIN("bag", Operation{.name = "bag.sum",
                              .summary = "For each bag of indices, the sum of the rows that they name.",
                              .inputs = {{"table"}, {"bags"}},
                              .outputs = {{"sums"}},
                              .flags = SORUS_CHECKS_INDICES,
                              .infer = infer,
                              .cpu = run<Cpu>,
                              .cuda = SORUS_IF_CUDA(run<Gpu>)})
