// Each sum here has one owner, a warp or a thread, which takes its terms in the order of the records. Copies
// of a gradient give more owners, and are added up in order afterwards.
#include "hinge/cuda/ordered.cuh"

#include <bit>
#include <cub/block/block_reduce.cuh>

namespace sorus::hinge::gpu {
namespace {

constexpr int kSlotWarps = 4;
constexpr int kBiasThreads = 256;

// By a warp. Of the lanes that have the same slot the first gets the sum of their values, and returns true.
template <class Real>
__device__ __forceinline__ bool merge_equal_slots(uint32_t slot, int bits, bool is_present, Real& value) {
  const int lane = threadIdx.x % kWarp;
  unsigned peers = __ballot_sync(kAllLanes, is_present);
#pragma unroll 2
  for (int bit = 0; bit < bits; ++bit) {
    const bool is_set = slot >> bit & 1;
    const unsigned set = __ballot_sync(kAllLanes, is_set);
    peers &= is_set ? set : ~set;
  }
  // Each round doubles how many of the later peers a lane has summed.
  int next = __ffs(peers & (~1U << lane)) - 1;
  while (__any_sync(kAllLanes, next >= 0)) {
    const Real later = __shfl_sync(kAllLanes, value, next);
    const int after = __shfl_sync(kAllLanes, next, next);
    if (next < 0) continue;
    value += later;
    next = after;
  }
  return is_present && __ffs(peers) - 1 == lane;
}

// The records of one of the parameters, whose trees have `slots` each.
template <class Real>
struct SlotTerms {
  const uint32_t* slots;
  const Real* values;
  Real sign;
  int64_t slot_count;
  int bits;
  int bins;  // 0 if a tree's sums do not fit in shared memory
  Target<Real> target;
};

// A warp has one tree and one copy. Its additions to a slot are ordered by the barrier between them.
template <class Real>
__global__ void __launch_bounds__(kSlotWarps* kWarp) sum_slots(Sizes sizes, SlotTerms<Real> terms) {
  constexpr int kInFlight = 4;
  const int lane = threadIdx.x % kWarp;
  const int64_t owner = first_item() / kWarp;
  const int64_t tree = owner / terms.target.copies;
  const int copy = static_cast<int>(owner % terms.target.copies);
  if (tree >= sizes.trees) return;
  Real* sums = terms.target.copy_for(copy) + tree * terms.slot_count;
  Real* bins = shared_memory<Real>() + threadIdx.x / kWarp * terms.bins;
  for (int i = lane; i < terms.bins; i += kWarp) bins[i] = 0;
  __syncwarp();

  const int64_t share = round_up(divide_up(sizes.samples, terms.target.copies), kWarp);
  const int64_t end = tree * sizes.samples + smaller(sizes.samples, (copy + 1) * share);
  for (int64_t first = tree * sizes.samples + copy * share; first < end; first += kInFlight * kWarp) {
    uint32_t slots[kInFlight] = {};
    Real values[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t at = first + i * kWarp + lane;
      if (at >= end) continue;
      slots[i] = load_streaming(terms.slots + at);
      values[i] = terms.sign * load_streaming(terms.values + at);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const bool leads = merge_equal_slots(slots[i], terms.bits, first + i * kWarp + lane < end, values[i]);
      if (terms.bins > 0) {
        if (leads) bins[slots[i]] += values[i];
      } else {
        add_if(leads, sums + slots[i], values[i]);
      }
      __syncwarp();
    }
  }
  for (int i = lane; i < terms.bins; i += kWarp) add_if(bins[i] != 0, sums + i, bins[i]);
}

template <class Real>
void add_to_slots(const Context& context, const Sizes& sizes, const uint32_t* slots, const Real* values,
                  Real sign, int64_t slot_count, Target<Real> target) {
  if (!target.data) return;
  const bool has_bins =
      slot_count <= smaller<int64_t>(kTuning.ordered_bin_bytes / sizeof(Real), sizes.samples);
  const SlotTerms<Real> terms = {slots,
                                 values,
                                 sign,
                                 slot_count,
                                 static_cast<int>(std::bit_width(static_cast<uint64_t>(slot_count - 1))),
                                 has_bins ? static_cast<int>(slot_count) : 0,
                                 target};
  const cuda::Grid grid = {divide_up(sizes.trees * target.copies, kSlotWarps), kSlotWarps * kWarp,
                           int64_t{sizeof(Real)} * kSlotWarps * terms.bins};
  cuda::launch(context, sum_slots<Real>, grid, sizes, terms);
}

// A block is a warp, and a thread has one sample and one copy. With a sheet of [channel][sample] it sums
// there.
template <class Real>
__global__ void __launch_bounds__(kWarp)
    add_to_features(Sizes sizes, Records<Real> records, Target<Real> dx, bool has_sheet) {
  constexpr int kInFlight = 16;
  constexpr int kPitch = kWarp + 1;
  const int lane = threadIdx.x;
  const int copy = blockIdx.x % dx.copies;
  const int64_t first_sample = blockIdx.x / dx.copies * int64_t{kWarp};
  const int count = static_cast<int>(smaller<int64_t>(sizes.samples - first_sample, kWarp));
  const int64_t sample = first_sample + smaller(lane, count - 1);
  Real* own = dx.copy_for(copy) + sizes.start_of(sample, sizes.channels);
  Real* sheet = shared_memory<Real>();
  const int sheet_channels = has_sheet ? static_cast<int>(sizes.channels) : 0;
  for (int channel = 0; channel < sheet_channels; ++channel) sheet[channel * kPitch + lane] = 0;

  const int64_t share = divide_up(sizes.trees, dx.copies);
  const int64_t end = smaller(sizes.trees, (copy + 1) * share);
  for (int64_t first = copy * share; first < end; first += kInFlight) {
    const int trees = static_cast<int>(smaller<int64_t>(end - first, kInFlight));
    uint32_t channels[kInFlight];
    Real slopes[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t at = (first + smaller(i, trees - 1)) * sizes.samples + sample;
      channels[i] = load_streaming(records.channels + at);
      slopes[i] = load_streaming(records.slopes + at);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (!has_sheet) {
        add_if(i < trees && lane < count, own + channels[i] * sizes.positions, slopes[i]);
      } else if (i < trees) {
        sheet[channels[i] * kPitch + lane] += slopes[i];
      }
    }
  }

  if (sizes.positions > 1) {
    if (lane < count)
      emit(own, sizes.positions, sheet_channels, false, [&](int i) { return sheet[i * kPitch + lane]; });
    return;
  }
  __syncwarp();
  for (int at = 0; at < count; ++at) {
    emit(dx.copy_for(copy) + (first_sample + at) * sizes.channels + lane, kWarp,
         (sheet_channels - lane + kWarp - 1) / kWarp, false,
         [&](int i) { return sheet[(i * kWarp + lane) * kPitch + at]; });
  }
}

// With few samples there is no need to sort: a warp takes a walk and, if that is the first in its leaf, adds
// the rows of all that are.
template <class Real>
__global__ void add_few_rows(Sizes sizes, Upstream<Real> upstream, Records<Real> records, Real* dweights) {
  const int lane = threadIdx.x % kWarp;
  const int samples = static_cast<int>(sizes.samples);
  for (int64_t walk = first_item() / kWarp; walk < sizes.walks(); walk += item_stride() / kWarp) {
    const int64_t tree = walk / samples;
    const int own = static_cast<int>(walk % samples);
    const uint32_t* leaves = records.leaves + tree * samples;
    const auto sharing = [&](int first, int end) {
      return __ballot_sync(kAllLanes, first + lane < end && leaves[first + lane] == leaves[own]);
    };
    unsigned earlier = 0;
    for (int first = 0; first < own; first += kWarp) earlier |= sharing(first, own);
    if (earlier) continue;
    for (int64_t column = lane; column - lane < sizes.width; column += kWarp) {
      Real sum = 0;
      for (int first = own; first < samples; first += kWarp) {
        for (unsigned rest = sharing(first, samples); rest && column < sizes.width; rest &= rest - 1) {
          const int sample = first + __ffs(rest) - 1;
          sum += records.scales[tree * samples + sample] *
                 upstream.at(sizes, sizes.start_of(sample, upstream.rows), tree, column);
        }
      }
      add_if(column < sizes.width, dweights + sizes.weight_row(tree, leaves[own]) * sizes.width + column,
             sum);
    }
  }
}

template <class Real>
__global__ void fold_copies(Target<Real> from, Target<Real> to) {
  for (int64_t i = first_item(); i < to.copies * to.count; i += item_stride()) {
    Real sum = 0;
#pragma unroll 8
    for (int64_t at = i; at < from.copies * from.count; at += to.copies * to.count) sum += from.data[at];
    to.data[i] += sum;
  }
}

// A block has one output and one copy. grad is [batch, outputs, length].
template <class Real>
__global__ void __launch_bounds__(kBiasThreads)
    sum_rows(RealArray<Real> grad, int64_t length, int64_t terms, Target<Real> dbias) {
  const int64_t output = blockIdx.x % dbias.count;
  const int copy = static_cast<int>(blockIdx.x / dbias.count);
  Real sum = 0;
  grad.with_type([&](const auto* typed) {
#pragma unroll 4
    for (int64_t i = copy * kBiasThreads + threadIdx.x; i < terms; i += dbias.copies * kBiasThreads)
      sum += Real(typed[i + (i / length * (dbias.count - 1) + output) * length]);
  });
  sum = cub::BlockReduce<Real, kBiasThreads>().Sum(sum);
  if (threadIdx.x == 0) dbias.copy_for(copy)[output] = sum;
}

int clamp_copies(int64_t wanted) {
  return static_cast<int>(std::clamp<int64_t>(wanted, 1, kTuning.most_copies));
}

}  // namespace

template <class Real>
int Ordered<Real>::copies_of(Gradient which, const Sizes& sizes) {
  if (sizes.walks() == 0 || (which == kDWeights && sizes.width != 1)) return 1;
  if (which == kDLinear) return clamp_copies(smaller<int64_t>(sizes.samples / 512, 64));
  // A copy costs about as much as summing as many records as it has cells.
  if (which == kDx) {
    return clamp_copies(
        smaller(sizes.trees / larger<int64_t>(kTuning.ordered_trees_per_copy, sizes.channels / 32),
                kTuning.ordered_warps / divide_up(sizes.samples, kWarp)));
  }
  const int64_t slots = which == kDThresholds ? sizes.nodes : sizes.leaves();
  return clamp_copies(smaller(sizes.samples / larger(kTuning.ordered_samples_per_copy, slots),
                              divide_up(kTuning.ordered_warps, sizes.trees)));
}

template <class Real>
void Ordered<Real>::add_records(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream,
                                const Targets<Real>& targets) {
  const Records<Real>& records = targets.records;
  add_to_slots<Real>(context, sizes, records.nodes, records.slopes, -1, sizes.nodes, targets.thresholds);
  if (targets.x.data) {
    const int64_t sheet_bytes = sizes.channels * (kWarp + 1) * int64_t{sizeof(Real)};
    const bool has_sheet = sheet_bytes <= kTuning.sheet_bytes && sizes.channels <= 4 * sizes.trees;
    cuda::launch(context, add_to_features<Real>,
                 {divide_up(sizes.samples, kWarp) * targets.x.copies, kWarp, has_sheet ? sheet_bytes : 0},
                 sizes, records, targets.x, has_sheet);
  }
  if (sizes.width == 1) {
    add_to_slots<Real>(context, sizes, records.leaves, records.scales, 1, sizes.leaves(), targets.weights);
  } else if (targets.weights.count > 0 && sizes.samples > kTuning.ordered_few_samples) {
    add_sorted_rows(context, sizes, upstream, records, targets.weights.data);
  } else if (targets.weights.count > 0) {
    cuda::launch(context, add_few_rows<Real>, cuda::grid_over(sizes.walks() * kWarp), sizes, upstream,
                 records, targets.weights.data);
  }
}

template <class Real>
void Ordered<Real>::fold(const Context& context, Target<Real> from, Target<Real> to) {
  cuda::launch(context, fold_copies<Real>, cuda::grid_over(to.copies * to.count), from, to);
}

template <class Real>
int Ordered<Real>::bias_copies(const Sizes& sizes) {
  return clamp_copies(sizes.samples * sizes.width / (16 * kBiasThreads));
}

template <class Real>
void Ordered<Real>::sum_bias(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream,
                             Target<Real> dbias) {
  cuda::launch(context, sum_rows<Real>, {dbias.count * dbias.copies, kBiasThreads}, upstream.grad,
               sizes.positions * sizes.width, sizes.samples * sizes.width, dbias);
}

template struct Ordered<float>;
template struct Ordered<double>;

}  // namespace sorus::hinge::gpu
