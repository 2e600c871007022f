// Inspection on the GPU: a thread for each walk, in the order of the outputs.
#include "hinge/inspect/inspection.hpp"
#include "sorus/cuda.cuh"

namespace sorus::hinge::inspect {
namespace {

template <class Kind, class Real>
__global__ void walk_each(const __grid_constant__ Inspection<Real> inspection, bool* is_spoiled) {
  const Problem<Real>& problem = inspection.problem;
  const Sizes& sizes = problem.sizes;
  for (int64_t index = cuda::first_item(); index < sizes.walks(); index += cuda::item_stride()) {
    const int64_t row = index / sizes.positions;
    const int64_t tree = row % sizes.trees;
    const int64_t start = problem.x.offset_of(row / sizes.trees * sizes.positions + index % sizes.positions);
    const auto margin_at = [&](int, int64_t at) {
      const Node<Real> node = problem.nodes[tree * sizes.nodes + at];
      return problem.x.values[start + node.channel * problem.x.channel_stride] - node.threshold;
    };
    Routes<Real, 1> routes;
    walk<Kind, Keep::kNode>(sizes.depth, 1, margin_at, routes);
    const bool is_sound = inspection.template record<Kind>(index, tree, routes, 0);
    if (!inspection.counts) continue;
    if (!is_sound) is_spoiled[tree] = true;
    int64_t* count = inspection.counts + sizes.weight_row(tree, routes.leaf[0]);
    atomicAdd(reinterpret_cast<unsigned long long*>(count), 1ULL);
  }
}

__global__ void spoil_counts(int64_t* counts, Sizes sizes, const bool* is_spoiled) {
  for (int64_t at = cuda::first_item(); at < sizes.trees * sizes.leaves(); at += cuda::item_stride()) {
    if (is_spoiled[at >> sizes.depth]) counts[at] = kUnknownCount;
  }
}

template <class T>
void clear(const Context& context, T* data, int64_t count) {
  cuda::check(cudaMemsetAsync(data, 0, count * sizeof(T), cuda::stream_of(context)), "clearing the counts");
}

}  // namespace

template <class Kind, class Real>
void run_on_gpu(const Context& context, const Inspection<Real>& inspection) {
  const Sizes& sizes = inspection.problem.sizes;
  const int64_t counts = inspection.counts ? sizes.trees * sizes.leaves() : 0;
  const Scratch<bool> is_spoiled(context, counts > 0 ? sizes.trees : 0);
  if (counts > 0) {
    clear(context, inspection.counts, counts);
    clear(context, is_spoiled.data(), sizes.trees);
  }
  cuda::launch(context, walk_each<Kind, Real>, cuda::grid_over(sizes.walks()), inspection, is_spoiled.data());
  cuda::launch(context, spoil_counts, cuda::grid_over(counts), inspection.counts, sizes, is_spoiled.data());
}

template void run_on_gpu<Tree>(const Context&, const Inspection<float>&);
template void run_on_gpu<Tree>(const Context&, const Inspection<double>&);
template void run_on_gpu<Fern>(const Context&, const Inspection<float>&);
template void run_on_gpu<Fern>(const Context&, const Inspection<double>&);

}  // namespace sorus::hinge::inspect
