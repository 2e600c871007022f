// Plans and launches flex passes.
#include "../flex/layer.hpp"
#include "backend.cuh"
#include "pass_kernel.cuh"

namespace sorus::points::gpu {
namespace {

int64_t shared_bytes(Task task, int width, int64_t real_bytes) {
  return rows_of_tile(task) * (moments_pitch(width) + (task == Task::kResults ? 0 : kTilePitch)) * real_bytes;
}

// Blocks that share a tile each gather it, which pays only if the card would otherwise be idle. But a block
// can hold the gradient of just one band, and a row's slope is summed by one block.
int64_t blocks_sharing_tile(Task task, int64_t tiles, int64_t bands, int64_t resident) {
  if (task == Task::kResults) return std::clamp<int64_t>(resident / larger<int64_t>(tiles, 1), 1, bands);
  return task == Task::kGradient ? bands : 1;
}

template <class Real>
Launch<Real> plan(const Context& context, const flex::Pass<Real>& pass, Task task) {
  const int64_t tiles = divide_up(pass.links.rows, rows_of_tile(task));
  const int64_t bands = divide_up(pass.weights.outputs, widest(task));
  const int64_t resident = int64_t{context.device().processors} * kPassBlocks;
  const int64_t sharers = blocks_sharing_tile(task, tiles, bands, resident);
  const int64_t parts =
      task == Task::kGradient ? smaller(tiles, larger<int64_t>(resident / sharers, 1)) : tiles;
  return {.pass = pass,
          .width = static_cast<int>(round_up(larger(pass.source.channels, 1U), 2 * kQuad)),
          .band = static_cast<int>(round_up(divide_up(pass.weights.outputs, bands), kBlockColumns)),
          .bands = static_cast<uint32_t>(bands),
          .bands_per_block = static_cast<uint32_t>(divide_up(bands, sharers)),
          .tiles = static_cast<uint32_t>(tiles),
          .parts = static_cast<uint32_t>(parts)};
}

struct Backend : Loops {
  static int64_t widest_pass(const Context& context, bool has_own, int64_t real_bytes) {
    const Task task = has_own ? Task::kGradient : Task::kResults;
    int width = widest(task);
    while (shared_bytes(task, width, real_bytes) > context.device().shared_memory_bytes) width -= 2 * kQuad;
    return width;
  }

  template <class Real>
  static void run(const Context& context, const flex::Pass<Real>& pass) {
    const Task task = pass.slopes                ? Task::kSlopes
                      : pass.gradient.is_given() ? Task::kGradient
                                                 : Task::kResults;
    Launch<Real> job = plan(context, pass, task);
    const uint32_t columns = job.bands * job.band;
    const int64_t weights = int64_t{columns} * job.depth();
    const int64_t runs = pass.links.rows_of_spans ? pass.links.count / kRunLinks : 0;
    const int64_t gradients = task == Task::kGradient ? job.parts * weights : 0;
    const Scratch<Real> scratch(context, weights + runs * job.depth() + gradients);
    Real* const run_sums = scratch.data() + weights;
    job.weights = scratch.data();
    job.runs = runs > 0 ? run_sums : nullptr;
    job.gradients = run_sums + runs * job.depth();
    for_each(context, PackWeights<Real>{weights, pass.weights, job.width, job.band, scratch.data()},
             SumRuns<Real>{runs * job.width / kQuad, pass, job.width, run_sums});

    const auto kernel = task == Task::kSlopes     ? run_pass<Real, Task::kSlopes>
                        : task == Task::kGradient ? run_pass<Real, Task::kGradient>
                                                  : run_pass<Real, Task::kResults>;
    const int64_t blocks = job.parts * divide_up(job.bands, job.bands_per_block);
    launch_in_chain(context, kernel,
                    {blocks, rows_of_tile(task) * kWarpsAcross, shared_bytes(task, job.width, sizeof(Real))},
                    job);
    if (task != Task::kGradient) return;
    for_each(context, flex::SumGradients<Real>{weights, job.gradients, job.parts, weights,
                                               static_cast<uint32_t>(job.width), columns, pass.gradient});
  }
};

}  // namespace

void flex_forward(const Context& context, flex::Kind kind) { flex::forward<Backend>(context, kind); }
void flex_backward(const Context& context, flex::Kind kind) { flex::backward<Backend>(context, kind); }

}  // namespace sorus::points::gpu
