// Builds a call's Search, and hands it to the backend.
#pragma once

#include "search.hpp"

namespace sorus::points::knn {

template <class Real>
struct CheckLengths {
  int64_t count;
  Clouds<Real> clouds;
  FaultSink faults;
  const char* expected = "a length from 0 to the number of points";

  SORUS_INLINE void operator()(int64_t cloud) const {
    if (!clouds.has_bad_length(static_cast<uint32_t>(cloud))) return;
    faults.report(kLengths, {1, {cloud}}, clouds.lengths.stored(cloud), 0, expected);
  }
};

// A cloud's origin is the one of its samples that has the nearest distinct other: there it is densest.
inline constexpr uint32_t kSamples = 16;

template <class Real>
struct Sample {
  Point<Real> point;
  Real spacing;
};

template <class Real>
struct TakeSamples {
  int64_t count;
  Clouds<Real> clouds;
  Sample<Real>* samples;

  SORUS_INLINE void operator()(int64_t at) const {
    const auto cloud = static_cast<uint32_t>(at / kSamples);
    const uint64_t length = clouds.length(cloud);
    const auto sample = [&](uint32_t i) {
      constexpr uint32_t kGoldenRatio = 0x9e3779b9;  // spreads them, whatever pattern the order has
      return clouds.at(cloud, static_cast<uint32_t>(i * kGoldenRatio * length >> 32));
    };
    Sample<Real> taken = {{}, Real(INFINITY)};
    if (length > 0) {
      taken.point = sample(at % kSamples);
      if (std::isfinite(separation(taken.point, taken.point))) taken.spacing = Box<Real>::kLargest;
      SORUS_UNROLL
      for (uint32_t i = 0; i < kSamples; ++i) {
        const Real gap = separation(taken.point, sample(i));
        if (gap > 0 && gap < taken.spacing) taken.spacing = gap;
      }
    }
    samples[at] = taken;
  }
};

template <class Real>
struct FindKeys {
  int64_t count;
  Clouds<Real> clouds;
  const Sample<Real>* samples;
  uint64_t* keys;

  SORUS_INLINE void operator()(int64_t at) const {
    const uint32_t cloud = static_cast<uint32_t>(at) / clouds.table.points;
    const uint32_t point = static_cast<uint32_t>(at) % clouds.table.points;
    const Sample<Real>* const of_cloud = samples + int64_t{cloud} * kSamples;
    Sample<Real> origin = {{}, Real(INFINITY)};
    for (uint32_t i = 0; i < kSamples; ++i) {
      if (of_cloud[i].spacing < origin.spacing) origin = of_cloud[i];
    }
    keys[at] = point < clouds.length(cloud) ? curve_key(clouds.at(cloud, point), origin.point) : kKeyOfAbsent;
  }
};

template <class Real>
struct FillLeaves {
  int64_t count;
  Clouds<Real> clouds;
  const uint32_t* order;  // null for the given one
  Leaves<Real> leaves;

  SORUS_INLINE void operator()(int64_t at) const {
    const int64_t leaf = at / kFan;
    const auto cloud = static_cast<uint32_t>(leaf) / leaves.per_cloud;
    const auto place = static_cast<uint32_t>(at - leaves.number(cloud, 0) * kFan);
    uint32_t point = kNone;
    if (place < clouds.length(cloud)) point = order ? order[cloud * clouds.table.points + place] : place;
    leaves.points[at] = point;
    for (uint32_t axis = 0; axis < leaves.axes; ++axis) {
      leaves.coordinates_of(leaf)[int64_t{axis} * kFan + at % kFan] =
          point == kNone ? Real(NAN) : clouds.coordinate(cloud, axis, point);
    }
  }
};

// Clouds in leaves: in the order of the curve, or as they are if `samples` is null.
template <class Backend, class Real>
class SortedClouds {
 public:
  SortedClouds(const Context& context, const Clouds<Real>& clouds, const Sample<Real>* samples)
      : leaves_{static_cast<uint32_t>(divide_up(clouds.table.points, kFan)), clouds.table.channels, {}, {}},
        places_(leaves_.number(clouds.table.clouds, 0) * kFan),
        sorted_(samples && clouds.table.points > kFan ? clouds.table.rows() : 0),
        scratch_(context, places_ * (leaves_.axes * sizeof(Real) + sizeof(uint32_t)) +
                              sorted_ * (sizeof(uint64_t) + sizeof(uint32_t))) {
    leaves_.coordinates = reinterpret_cast<Real*>(scratch_.data());
    leaves_.points = reinterpret_cast<uint32_t*>(leaves_.coordinates + places_ * leaves_.axes);
    uint32_t* order = nullptr;
    if (sorted_ > 0) {
      order = reinterpret_cast<uint32_t*>(keys() + sorted_);
      Backend::for_each(context, FindKeys<Real>{sorted_, clouds, samples, keys()});
      const int64_t length = clouds.table.points;
      primitives::RowSort problem(keys(), dtype_of<uint64_t>(), length);
      const primitives::RowLayout::Axis each_cloud = {clouds.table.clouds, {length, length, length, 0}};
      problem.rows.append(each_cloud);
      problem.values = keys();
      problem.indices.data = order;
      Backend::sort(context, problem);
    }
    Backend::for_each(context, FillLeaves<Real>{places_, clouds, order, leaves_});
  }

  const Leaves<Real>& leaves() const { return leaves_; }
  uint64_t* keys() const {
    return sorted_ > 0 ? reinterpret_cast<uint64_t*>(leaves_.points + places_) : nullptr;
  }

 private:
  Leaves<Real> leaves_;
  int64_t places_;
  int64_t sorted_;
  Scratch<char> scratch_;
};

// Sets the tree's levels, and returns how many nodes a cloud has.
template <class Real>
int64_t count_nodes(Tree<Real>& tree) {
  int64_t total = 0;
  int64_t count = larger(tree.leaves.per_cloud, 1U);
  do {
    count = divide_up(count, kFan);
    tree.nodes_per_cloud[tree.levels++] = static_cast<uint32_t>(count);
    total += count;
  } while (count > 1);
  return total;
}

template <class Backend, class Real>
void build_and_search(const Context& context) {
  const bool is_self = !context.input(kQueries);
  const Clouds<Real> points = {Table(context.input(kPositions)),
                               is_ragged(context) ? context.input(kLengths).indices() : IndexArray{}};
  const Clouds<Real> queries = is_self ? points : Clouds<Real>{Table(context.input(kQueries)), {}};
  const uint32_t clouds = points.table.clouds;
  const auto k = static_cast<uint32_t>(context.integer(kCount));
  if (is_ragged(context)) Backend::for_each(context, CheckLengths<Real>{clouds, points, context.faults()});
  if (k == 0 || queries.table.rows() == 0) return;

  const bool sorts = points.table.points > Backend::kLongestUnsorted;
  const int64_t sample_count = sorts ? int64_t{clouds} * kSamples : 0;
  const Scratch<Sample<Real>> samples(context, sample_count);
  Backend::for_each(context, TakeSamples<Real>{sample_count, points, samples.data()});
  const SortedClouds<Backend, Real> sorted_points(context, points, samples.data());
  const SortedClouds<Backend, Real> sorted_queries(context, is_self ? Clouds<Real>{} : queries,
                                                   samples.data());

  Tree<Real> tree = {sorted_points.leaves(), 0, {}, {}};
  const Scratch<Children<Real>> nodes(context, clouds * count_nodes(tree));
  Children<Real>* next = nodes.data();
  for (int level = 0; level < tree.levels; ++level) {
    tree.nodes[level] = std::exchange(next, next + int64_t{clouds} * tree.nodes_per_cloud[level]);
    Backend::find_boxes(context, tree, level, clouds);
  }
  Backend::search(context, Search<Real>{.tree = tree,
                                        .queries = (is_self ? sorted_points : sorted_queries).leaves(),
                                        .given_queries = queries,
                                        .is_self = is_self,
                                        .k = k,
                                        .wanted = smaller(k, points.table.points) - is_self,
                                        .point_keys = sorted_points.keys(),
                                        .query_keys = sorted_queries.keys(),
                                        .points = points.table.points,
                                        .neighbors = PointOutput(context.output(kNeighbors)),
                                        .distances = Table(context.output(kDistances))});
}

template <class Backend>
void find_nearest(const Context& context) {
  if (!context.output(kNeighbors) && !context.output(kDistances)) return;
  dispatch_computed(context.input(kPositions),
                    [&]<class Real>(Real) { build_and_search<Backend, Real>(context); });
}

}  // namespace sorus::points::knn
