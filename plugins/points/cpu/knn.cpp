// kNN on the CPU: one query at a time, against 32 boxes or points at a time.
#include "../knn/build.hpp"
#include "backend.hpp"

namespace sorus::points::cpu {
namespace {

using knn::Candidate;
using knn::kFan;
using knn::kFanBits;

// Bit i is set unless distances[i] is beyond the limit.
template <class Real>
SORUS_INLINE uint32_t within(const Real (&distances)[kFan], Real limit) {
  static constexpr auto kBits = [] {
    std::array<uint32_t, kFan> bits{};
    for (uint32_t i = 0; i < kFan; ++i) bits[i] = 1U << i;
    return bits;
  }();
  uint32_t mask = 0;
#pragma omp simd reduction(| : mask)
  for (uint32_t i = 0; i < kFan; ++i) mask |= kBits[i] & -static_cast<uint32_t>(!(distances[i] > limit));
  return mask;
}

template <class Real>
class Query {
 public:
  Query(const knn::Search<Real>& search, uint32_t cloud, uint32_t place, Candidate<Real>* slots)
      : search_(search),
        cloud_(cloud),
        coordinates_(search.queries.coordinates_of(search.queries.number(cloud, place / kFan)) +
                     place % kFan),
        point_(search.queries.point_at(coordinates_)),
        excluded_(search.is_self ? search.queries.points_of(search.queries.number(cloud, 0))[place] : kNone),
        home_(search.home_of(cloud, place)),
        slots_(slots),
        nearest_(slots, search.wanted) {}

  // From the home leaf outwards: the rest of its node, then the rest of that node's, and so on.
  void run() {
    scan(home_);
    for (int top = 0; top < search_.tree.levels; ++top) {
      const uint32_t done = home_ >> top * kFanBits;
      open(top, done / kFan);
      levels_[top].pending &= ~(1U << done % kFan);
      descend(top);
    }
    nearest_.drain([&](uint32_t place, const Candidate<Real>& found) { slots_[place] = found; });
  }

 private:
  struct Level {
    Real distances[kFan];
    const knn::Children<Real>* children;
    uint32_t node;
    uint32_t pending;
  };

  void open(int level, uint32_t node) {
    Level& opened = levels_[level];
    const knn::Children<Real>& children = search_.tree.children(level, cloud_, node);
    const knn::Point<Real> point = point_;
    Real distances[kFan];
    for (uint32_t i = 0; i < kFan; ++i) distances[i] = children[i].distance_to(point);
    std::copy_n(distances, kFan, opened.distances);
    opened.children = &children;
    opened.node = node;
    opened.pending = within(distances, nearest_.farthest().distance());
  }

  // Visits what is pending at this level and below, nearest first.
  void descend(int top) {
    for (int level = top; level <= top;) {
      Level& current = levels_[level];
      Candidate<Real> least = Candidate<Real>::none();
      uint32_t child = 0;
      for (uint32_t left = current.pending; left != 0; left &= left - 1) {
        const int i = std::countr_zero(left);
        const Candidate<Real> bound = {current.children->least_point[i],
                                       Candidate<Real>::rank_of(current.distances[i])};
        const bool is_nearer = (bound < least) & (bound.point != kNone);
        least = is_nearer ? bound : least;
        child = is_nearer ? i : child;
      }
      if (!(least < nearest_.farthest())) {
        ++level;
        continue;
      }
      current.pending &= ~(1U << child);
      if (level == 0) {
        scan(current.node * kFan + child);
      } else {
        open(--level, current.node * kFan + child);
      }
    }
  }

  void scan(uint32_t leaf) {
    const knn::Leaves<Real>& leaves = search_.tree.leaves;
    const Real* const coordinates = leaves.coordinates_of(leaves.number(cloud_, leaf));
    const uint32_t* const points = leaves.points_of(leaves.number(cloud_, leaf));
    Real distances[kFan] = {};
    for (int64_t line = 0; line < int64_t{leaves.axes} * kFan; line += kFan) {
      const Real own = coordinates_[line];
#pragma omp simd
      for (int64_t i = 0; i < kFan; ++i)
        distances[i] = knn::add_square(distances[i], own - coordinates[line + i]);
    }
    for (uint32_t left = within(distances, nearest_.farthest().distance()); left != 0; left &= left - 1) {
      const int i = std::countr_zero(left);
      const Candidate<Real> candidate = {points[i], Candidate<Real>::rank_of(distances[i])};
      if (candidate < nearest_.farthest() && candidate.point != excluded_)
        nearest_.replace_farthest(candidate);
    }
  }

  const knn::Search<Real>& search_;
  uint32_t cloud_;
  const Real* coordinates_;
  knn::Point<Real> point_;
  uint32_t excluded_;
  uint32_t home_;
  Candidate<Real>* slots_;
  knn::Nearest<Real, 1> nearest_;
  Level levels_[knn::kMostLevels];
};

struct Backend : Loops {
  static constexpr uint32_t kLongestUnsorted = 2 * kFan;

  template <class Real>
  static void find_boxes(const Context& context, const knn::Tree<Real>& tree, int level, uint32_t clouds) {
    const uint32_t nodes = tree.nodes_per_cloud[level];
    context.parallel_for(int64_t{clouds} * nodes, 4, [&](int64_t begin, int64_t end, int) {
      for (int64_t at = begin * kFan; at < end * kFan; ++at) {
        const auto cloud = static_cast<uint32_t>(at / kFan / nodes);
        const auto child = static_cast<uint32_t>(at - int64_t{cloud} * nodes * kFan);
        knn::Box<Real> box;
        for (uint32_t part = 0; part < kFan; ++part) box.include(tree.part_of_box(level, cloud, child, part));
        tree.children(level, cloud, child / kFan).set(child % kFan, box);
      }
    });
  }

  template <class Real>
  static void search(const Context& context, const knn::Search<Real>& search) {
    constexpr int64_t kGrain = 32;
    const Table& queries = search.given_queries.table;
    const ThreadScratch<Candidate<Real>> slots(context, search.wanted, queries.rows() > kGrain);
    context.parallel_for(queries.rows(), kGrain, [&](int64_t begin, int64_t end, int worker) {
      vectorized([&] {
        for (auto row = static_cast<uint32_t>(begin); row < end; ++row) {
          const uint32_t cloud = row / queries.points;
          const uint32_t place = row % queries.points;
          const uint32_t query = search.queries.points_of(search.queries.number(cloud, 0))[place];
          if (query != kNone && search.wanted > 0) Query<Real>(search, cloud, place, slots.of(worker)).run();
          // The points past a cloud's length keep their places.
          search.write(cloud, query == kNone ? place : query, slots.of(worker));
        }
      });
    });
  }
};

}  // namespace

void find_nearest(const Context& context) { knn::find_nearest<Backend>(context); }

}  // namespace sorus::points::cpu
