// kNN on the GPU.
#include "../knn/build.hpp"
#include "backend.cuh"
#include "warp_search.cuh"

namespace sorus::points::gpu {
namespace {

// A warp for each child of each node of the level.
template <class Real>
__global__ void find_level(const __grid_constant__ knn::Tree<Real> tree, int level) {
  join_chain();
  const int64_t at = cuda::first_item() / cuda::kWarp;
  const uint32_t cloud = static_cast<uint32_t>(at / kFan) / tree.nodes_per_cloud[level];
  const auto child = static_cast<uint32_t>(at - int64_t{cloud} * tree.nodes_per_cloud[level] * kFan);
  const knn::Box<Real> box = box_of_warp(tree.part_of_box(level, cloud, child, threadIdx.x % cuda::kWarp));
  if (threadIdx.x % cuda::kWarp == 0) tree.children(level, cloud, child / kFan).set(child % kFan, box);
}

// Leaves what it finds as [query, wanted]: writing the outputs from here would scatter single words.
template <class Real, bool kOnChip>
__global__ void __launch_bounds__(kSearchThreads, sizeof(Real) == 4 ? kSearchBlocks : 1)
    search_leaves(const __grid_constant__ knn::Search<Real> search, int64_t leaves, Candidate<Real>* found) {
  const int64_t leaf = cuda::first_item() / cuda::kWarp;
  if (leaf >= leaves) return;
  __shared__ Staged<Real> stages[kSearchThreads];
  const uint32_t lane = threadIdx.x % cuda::kWarp;
  const uint32_t cloud = static_cast<uint32_t>(leaf) / search.queries.per_cloud;
  const uint32_t query = search.queries.points_of(leaf)[lane];
  if (query != kNone) found += (int64_t{cloud} * search.given_queries.table.points + query) * search.wanted;
  Candidate<Real>* const slots =
      kOnChip ? shared_memory<Candidate<Real>>() + (threadIdx.x - lane) * search.wanted + lane : found;
  const uint32_t first = static_cast<uint32_t>(leaf) % search.queries.per_cloud * kFan;
  const uint32_t middle = (first + smaller(first + kFan, search.given_queries.table.points)) / 2;
  WarpSearch<Real, kOnChip ? cuda::kWarp : 1>(search, leaf, query, stages + threadIdx.x - lane, slots)
      .run(search.home_of(cloud, middle))
      .drain([&](uint32_t place, const Candidate<Real>& candidate) { found[place] = candidate; });
}

template <class Real>
struct WriteResults {
  int64_t count;
  knn::Search<Real> search;
  const Candidate<Real>* found;

  __device__ void operator()(uint32_t row) const {
    const uint32_t queries = search.given_queries.table.points;
    search.write(row / queries, row % queries, found + int64_t{row} * search.wanted);
  }
};

struct Backend : Loops {
  static constexpr uint32_t kLongestUnsorted = kLongestUnsortedCloud;

  template <class Real>
  static void find_boxes(const Context& context, const knn::Tree<Real>& tree, int level, uint32_t clouds) {
    constexpr int kWarps = 8;
    const int64_t blocks = int64_t{clouds} * tree.nodes_per_cloud[level] * (kFan / kWarps);
    launch_in_chain(context, find_level<Real>, {blocks, kWarps * cuda::kWarp}, tree, level);
  }

  template <class Real>
  static void search(const Context& context, const knn::Search<Real>& search) {
    const Table& queries = search.given_queries.table;
    const Scratch<Candidate<Real>> found(context, int64_t{queries.rows()} * search.wanted);
    const int64_t leaves = search.wanted > 0 ? search.queries.number(queries.clouds, 0) : 0;
    const int64_t heap_bytes = int64_t{search.wanted} * cuda::kWarp * sizeof(Candidate<Real>);
    const bool on_chip = heap_bytes <= kMostHeapBytesOnChip;
    constexpr int kWarps = kSearchThreads / cuda::kWarp;
    cuda::launch(context, on_chip ? search_leaves<Real, true> : search_leaves<Real, false>,
                 {divide_up(leaves, kWarps), kSearchThreads, on_chip ? kWarps * heap_bytes : 0}, search,
                 leaves, found.data());
    for_each(context, WriteResults<Real>{queries.rows(), search, found.data()});
  }
};

}  // namespace

void find_nearest(const Context& context) { knn::find_nearest<Backend>(context); }

}  // namespace sorus::points::gpu
