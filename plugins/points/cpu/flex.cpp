// A flex pass on the CPU: a tile of moments is gathered into the cache, and multiplied there.
#include "../flex/layer.hpp"
#include "backend.hpp"
#include "primitives/cpu/loops.hpp"
#include "product.hpp"

namespace sorus::points::cpu {
namespace {

using flex::kLinkAxes;
using flex::kMoments;
using flex::Link;
using flex::Pass;

constexpr int64_t kTileRows = 8 * kBlockRows;
constexpr int64_t kWidestPass = 96;
constexpr uint32_t kPrefetchedLinks = 16;
// The gradient of the weights is summed for each of these parts, whatever the number of threads.
constexpr int64_t kMostParts = 64;
constexpr int64_t kLeastTilesInPart = 6;

// The moments of kVectors * kLanes channels of one row, summed in registers.
template <class Value, int kVectors, class Real, class Stored>
SORUS_INLINE void gather_channels(const Link<Real>* begin, const Link<Real>* end, const Stored* source,
                                  int64_t pitch, Real* moments, int64_t width) {
  constexpr int64_t kLanes = sizeof(Value) / sizeof(Real);  // NOLINT(bugprone-sizeof-expression)
  Value sums[kVectors][kMoments] = {};
  for (const Link<Real>* link = begin; link < end; ++link) {
    if (link->source == kNone && link->offset[0] == 0) continue;
    for (int i = 0; i < kVectors; ++i) {
      Value value;
      if (link->source == kNone) {
        value = Value{} + link->offset[0];
      } else if constexpr (std::is_same_v<Stored, Real>) {
        std::memcpy(&value, source + link->source * pitch + i * kLanes, sizeof value);
      } else {
        Real widened[kLanes];
        for (int lane = 0; lane < kLanes; ++lane) {
          widened[lane] = Real(source[link->source * pitch + i * kLanes + lane]);
        }
        std::memcpy(&value, widened, sizeof value);
      }
      flex::add_moments(*link, value, sums[i]);
    }
  }
  for (int moment = 0; moment < kMoments; ++moment) {
    for (int i = 0; i < kVectors; ++i) {
      const Value sum = sums[i][moment];
      std::memcpy(moments + moment * width + i * kLanes, &sum, sizeof sum);
    }
  }
}

// One thread's tile of rows.
template <class Real>
class Tile {
 public:
  static int64_t depth_of(const Pass<Real>& pass) {
    return round_up(int64_t{kMoments} * pass.source.channels, kBlockRows);
  }
  static int64_t columns_of(const Pass<Real>& pass) {
    return round_up(pass.weights.outputs, kBlockColumns<Real>);
  }
  static int64_t size_of(const Pass<Real>& pass) {
    return kTileRows * (depth_of(pass) + 2 * columns_of(pass));
  }

  Tile(const Pass<Real>& pass, const Real* weights, Real* memory)
      : pass_(pass),
        weights_(weights),
        width_(pass.source.channels),
        depth_(depth_of(pass)),
        columns_(columns_of(pass)),
        own_(memory),
        results_(own_ + kTileRows * columns_),
        moments_(results_ + kTileRows * columns_) {
    std::fill_n(memory, size_of(pass), Real{});
  }

  // `gradient` is this tile's part's, or null.
  void run(int64_t tile, Real* gradient, bool is_first_of_part) {
    first_ = static_cast<uint32_t>(tile * kTileRows);
    count_ = smaller<uint32_t>(kTileRows, pass_.links.rows - first_);
    pass_.source.template reals<Real>().with_type(
        [&](const auto* source) { vectorized([&] { gather(source); }); });
    if (pass_.own) load_own();
    if (pass_.slopes) return add_slopes();
    if (pass_.after) write_results();
    if (gradient)
      multiply({moments_, 1, depth_, own_, gradient, depth_, columns_, count_, !is_first_of_part});
  }

 private:
  static void multiply(const Product<Real>& product) {
    vectorized([&] { Product<Real>(product).run(); });
  }

  template <class Stored>
  void gather(const Stored* source) const {
    using Vector = typename Lanes<Real>::Vector;
    constexpr int64_t kLanes = Lanes<Real>::kCount;
    const flex::Links<Real> links = pass_.links;
    const int64_t pitch = pass_.source.point_stride;
    const int64_t width = width_;
    if (width == 0) return;
    for (uint32_t row = 0; row < count_; ++row) {
      const uint32_t begin = links.starts[first_ + row];
      const uint32_t end = links.starts[first_ + row + 1];
      for (uint32_t i = begin + kPrefetchedLinks; i < smaller(end + kPrefetchedLinks, links.count); ++i) {
        if (links.all[i].source == kNone) continue;
        primitives::prefetch_row(source + links.all[i].source * pitch, width * sizeof(Stored));
      }
      // The last block overlaps the one before it, so that none reads past the row.
      const auto in_blocks = [&]<class Value, int kVectors>() {
        constexpr int64_t kBlock = kVectors * sizeof(Value) / sizeof(Real);
        for (int64_t next = 0; next < width; next += kBlock) {
          const int64_t channel = smaller(next, width - kBlock);
          gather_channels<Value, kVectors>(links.all + begin, links.all + end,
                                           source ? source + channel : nullptr, pitch,
                                           moments_ + row * depth_ + channel, width);
        }
      };
      if (width >= 2 * kLanes) {
        in_blocks.template operator()<Vector, 2>();
      } else if (width >= kLanes) {
        in_blocks.template operator()<Vector, 1>();
      } else {
        in_blocks.template operator()<Real, 1>();
      }
    }
  }

  void load(const Table& table, Real* tile) const {
    table.reals<Real>().with_type([&, columns = columns_](const auto* data) {
      visit_rows(table, first_, count_, [=](int64_t row, int64_t channel, int64_t at) {
        tile[row * columns + channel] = Real(data[at]);
      });
    });
  }

  void load_own() const {
    load(pass_.own, own_);
    for (uint32_t row = 0; row < count_; ++row) {
      if (!pass_.links.has_any(first_ + row)) std::fill_n(own_ + row * columns_, columns_, Real{});
    }
  }

  void write_results() const {
    if (pass_.before) load(pass_.before, results_);
    multiply(
        {moments_, depth_, 1, weights_, results_, count_, columns_, kMoments * width_, bool(pass_.before)});
    pass_.after.template reals<Real>().with_type([&, results = results_, columns = columns_](auto* data) {
      visit_rows(pass_.after, first_, count_, [=](int64_t row, int64_t channel, int64_t at) {
        store(data + at, results[row * columns + channel]);
      });
    });
  }

  void add_slopes() const {
    const int64_t outputs = pass_.weights.outputs;
    for (int axis = 0; axis < kLinkAxes; ++axis) {
      const Real* const theta = weights_ + (1 + axis) * width_ * columns_;
      multiply({moments_, depth_, 1, theta, results_, count_, columns_, width_, false});
      for (int64_t row = 0; row < count_; ++row) {
        Real slope = 0;
#pragma omp simd reduction(+ : slope)
        for (int64_t at = row * columns_; at < row * columns_ + outputs; ++at)
          slope += results_[at] * own_[at];
        pass_.slopes[first_ + row].along[axis] += slope;
      }
    }
  }

  const Pass<Real>& pass_;
  const Real* weights_;  // [moment, channel, columns]
  int64_t width_;
  int64_t depth_;
  int64_t columns_;
  Real* own_;
  Real* results_;
  Real* moments_;
  uint32_t first_ = 0;
  uint32_t count_ = 0;
};

template <class Real>
struct PackWeights {
  int64_t count;
  flex::Weights<Real> weights;
  int64_t columns;
  Real* packed;

  void operator()(int64_t line) const {
    const auto moment = static_cast<uint32_t>(line / weights.channels);
    const auto channel = static_cast<uint32_t>(line % weights.channels);
    Real* const row = packed + line * columns;
    std::fill_n(row, columns, Real{});
    weights.find(moment, channel, 0, [&](RealArray<Real> array, int64_t first) {
      array.with_type([&](const auto* data) {
        for (uint32_t i = 0; i < weights.outputs; ++i) row[i] = Real(data[first + i * weights.output_stride]);
      });
    });
  }
};

struct Backend : Loops {
  static int64_t widest_pass(const Context& /*context*/, bool /*has_own*/, int64_t /*real_bytes*/) {
    return kWidestPass;
  }

  template <class Real>
  static void run(const Context& context, const Pass<Real>& pass) {
    const uint32_t width = pass.source.channels;
    const int64_t lines = int64_t{kMoments} * width;
    const int64_t columns = Tile<Real>::columns_of(pass);
    const ThreadScratch<Real> weights(context, lines * columns, false);
    for_each(context, PackWeights<Real>{lines, pass.weights, columns, weights.of(0)});

    const bool has_gradient = pass.gradient.is_given() && !pass.slopes;
    const int64_t tiles = divide_up(pass.links.rows, kTileRows);
    const int64_t parts = has_gradient ? smaller(divide_up(tiles, kLeastTilesInPart), kMostParts) : tiles;
    const int64_t part_size = Tile<Real>::depth_of(pass) * columns;
    const Scratch<Real> partial(context, has_gradient ? parts * part_size : 0);
    const ThreadScratch<Real> memory(context, Tile<Real>::size_of(pass), parts > 1);
    context.parallel_for(parts, 1, [&](int64_t begin, int64_t end, int worker) {
      Tile<Real> tile(pass, weights.of(0), memory.of(worker));
      for (int64_t part = begin; part < end; ++part) {
        const int64_t first = part * tiles / parts;
        for (int64_t i = first; i < (part + 1) * tiles / parts; ++i) {
          tile.run(i, has_gradient ? partial.data() + part * part_size : nullptr, i == first);
        }
      }
    });
    if (!has_gradient) return;
    for_each(context, flex::SumGradients<Real>{lines * columns, partial.data(), parts, part_size, width,
                                               static_cast<uint32_t>(columns), pass.gradient});
  }
};

}  // namespace

void flex_forward(const Context& context, flex::Kind kind) { flex::forward<Backend>(context, kind); }
void flex_backward(const Context& context, flex::Kind kind) { flex::backward<Backend>(context, kind); }

}  // namespace sorus::points::cpu
