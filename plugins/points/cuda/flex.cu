// Plans and launches flex passes.
#include "../flex/layer.hpp"
#include "backend.cuh"
#include "pass_kernel.cuh"

namespace sorus::points::gpu {
namespace {

int64_t shared_bytes(int width, bool has_own, int64_t real_bytes) {
  return kTileSide * (moments_pitch(width) + (has_own ? kTilePitch : 0)) * real_bytes;
}

struct Backend : Loops {
  static int64_t widest_pass(const Context& context, int64_t real_bytes) {
    int width = kTileSide;
    while (shared_bytes(width, true, real_bytes) > context.device().shared_memory_bytes) width -= 2 * kQuad;
    return width;
  }

  template <class Real>
  static void run(const Context& context, const flex::Pass<Real>& pass) {
    const Task task = pass.slopes                ? Task::kSlopes
                      : pass.gradient.is_given() ? Task::kGradient
                                                 : Task::kResults;
    Launch<Real> job = plan(context, pass, task);
    const int64_t part_size = int64_t{job.bands} * job.depth() * kTileSide;
    const int64_t runs = pass.links.rows_of_spans ? pass.links.count / kRunLinks : 0;
    const int64_t run_size = runs * job.depth();
    const Scratch<Real> scratch(context,
                                part_size + run_size + (task == Task::kGradient ? job.parts * part_size : 0));
    Real* const run_sums = scratch.data() + part_size;
    job.weights = scratch.data();
    job.runs = runs > 0 ? run_sums : nullptr;
    job.gradients = run_sums + run_size;
    for_each(context, PackWeights<Real>{part_size, pass.weights, job.width, scratch.data()},
             SumRuns<Real>{runs * job.width / kQuad, pass, job.width, run_sums});

    const auto kernel = task == Task::kSlopes     ? run_pass<Real, Task::kSlopes>
                        : task == Task::kGradient ? run_pass<Real, Task::kGradient>
                                                  : run_pass<Real, Task::kResults>;
    const int64_t blocks = job.parts * divide_up(job.bands, job.bands_per_block);
    cuda::launch(context, kernel,
                 {blocks, kTileThreads, shared_bytes(job.width, task != Task::kResults, sizeof(Real))}, job);
    if (task != Task::kGradient) return;
    for_each(context, flex::SumGradients<Real>{part_size, job.gradients, job.parts, part_size,
                                               static_cast<uint32_t>(job.width), job.bands * kTileSide,
                                               pass.gradient});
  }

 private:
  template <class Real>
  static Launch<Real> plan(const Context& context, const flex::Pass<Real>& pass, Task task) {
    const int64_t tiles = divide_up(pass.links.rows, kTileSide);
    const int64_t bands = divide_up(pass.weights.outputs, kTileSide);
    const int64_t resident = int64_t{context.device().processors} * kPassBlocks;
    // Blocks that share a tile each gather it, which pays only if the card would otherwise be idle. But a
    // block can hold the gradient of just one band, and a row's slope is summed by one block.
    const int64_t sharers = task == Task::kGradient ? bands
                            : task == Task::kSlopes
                                ? 1
                                : std::clamp<int64_t>(resident / larger<int64_t>(tiles, 1), 1, bands);
    const int64_t parts =
        task == Task::kGradient ? smaller(tiles, larger<int64_t>(resident / sharers, 1)) : tiles;
    return {.pass = pass,
            .width = static_cast<int>(round_up(larger(pass.source.channels, 1U), 2 * kQuad)),
            .tiles = static_cast<uint32_t>(tiles),
            .parts = static_cast<uint32_t>(parts),
            .bands = static_cast<uint32_t>(bands),
            .bands_per_block = static_cast<uint32_t>(divide_up(bands, sharers))};
  }
};

}  // namespace

void flex_forward(const Context& context, flex::Kind kind) { flex::forward<Backend>(context, kind); }
void flex_backward(const Context& context, flex::Kind kind) { flex::backward<Backend>(context, kind); }

}  // namespace sorus::points::gpu
