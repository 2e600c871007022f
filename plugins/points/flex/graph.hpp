// The neighbourhoods as a list of links for each row of a result, so that every flex operation only gathers.
#pragma once

#include "../buckets.hpp"
#include "../point_indices.hpp"

namespace sorus::points::flex {

// Links carry the offset along three axes. Clouds with more take a pass for each three.
inline constexpr int kLinkAxes = 3;
inline constexpr int kMoments = 1 + kLinkAxes;

// A link without a source stands for a row that is all offset[0]: zero if it is skipped, NaN if it is bad.
template <class Real>
struct alignas(16) Link {
  Real offset[kLinkAxes];
  uint32_t source;
};

template <class Real>
struct alignas(16) Place {
  Real along[kLinkAxes + 1];  // the last is zero, and fills the access
};

// What the rows of the result are, and which rows they gather.
enum class Flow { kNeighborsToQuery, kNeighborsToCentre, kQueriesToNeighbor, kCentresToNeighbor };

template <class Real>
struct Links {
  uint32_t rows;
  uint32_t count;
  const Link<Real>* all;
  const uint32_t* starts;  // of each row's links, and their end
  // The row of each `span` links, or null if all rows have as many.
  const uint32_t* rows_of_spans;
  uint32_t span;

  SORUS_INLINE bool has_any(uint32_t row) const { return starts[row] != starts[row + 1]; }
};

// One entry of `neighbors`.
struct Edge {
  uint32_t cloud;
  uint32_t slot;
  uint32_t query;
};

// The group of each edge by its neighbour, or of each query by its centre. A bad index counts as point 0.
struct FindKeys {
  int64_t count;
  PointIndices neighbors;
  uint32_t slots;  // that have items: all, or just the centre's
  uint32_t* keys;

  SORUS_INLINE static Edge edge_of(uint32_t item, uint32_t slots, uint32_t queries) {
    const uint32_t line = item / queries;
    return {line / slots, line % slots, item % queries};
  }

  SORUS_INLINE void operator()(int64_t item) const {
    const auto [cloud, slot, query] = edge_of(static_cast<uint32_t>(item), slots, neighbors.queries());
    const uint32_t point = neighbors.at(cloud, 0, query) == kNone ? kNone : neighbors.at(cloud, slot, query);
    keys[item] = point == kNone ? neighbors.table.clouds * neighbors.points
                                : cloud * neighbors.points + (point == kBad ? 0 : point);
  }
};

inline FindKeys find_keys(const PointIndices& neighbors, bool by_centre, uint32_t* keys) {
  const uint32_t slots = by_centre ? smaller(neighbors.slots(), 1U) : neighbors.slots();
  return {int64_t{neighbors.table.rows()} * slots, neighbors, slots, keys};
}

// Puts a point's coordinates side by side, where one access finds them.
template <class Real>
struct FindPlaces {
  int64_t count;
  Table positions;
  Place<Real>* places;

  SORUS_INLINE void operator()(int64_t row) const {
    const int64_t first = positions.row_offset(static_cast<uint32_t>(row));
    Place<Real> place = {};
    SORUS_UNROLL
    for (uint32_t axis = 0; axis < kLinkAxes; ++axis) {
      place.along[axis] =
          axis < positions.channels ? positions.reals<Real>()[first + axis * positions.channel_stride] : 0;
    }
    places[row] = place;
  }
};

template <class Real>
struct FindLinks {
  int64_t count;
  PointIndices neighbors;
  Flow flow;
  const uint32_t* order;
  const Place<Real>* places;
  Link<Real>* links;

  SORUS_INLINE Edge edge_of(uint32_t link) const {
    const uint32_t slots = neighbors.slots();
    const uint32_t queries = neighbors.queries();
    if (flow >= Flow::kQueriesToNeighbor) return FindKeys::edge_of(order[link], slots, queries);
    const uint32_t row = flow == Flow::kNeighborsToQuery ? link / slots : order[link / slots];
    return {row / queries, link % slots, row % queries};
  }

  SORUS_INLINE void operator()(int64_t at) const {
    const auto [cloud, slot, query] = edge_of(static_cast<uint32_t>(at));
    const uint32_t centre = neighbors.at(cloud, 0, query);
    const uint32_t neighbor = neighbors.at(cloud, slot, query);
    Link<Real> link = {{0, 0, 0}, kNone};
    if (is_point(centre) && is_point(neighbor)) {
      const uint32_t first = cloud * neighbors.points;
      const Place<Real> from = places[first + centre];
      const Place<Real> to = places[first + neighbor];
      SORUS_UNROLL
      for (int axis = 0; axis < kLinkAxes; ++axis) link.offset[axis] = to.along[axis] - from.along[axis];
      link.source = flow == Flow::kQueriesToNeighbor   ? cloud * neighbors.queries() + query
                    : flow == Flow::kCentresToNeighbor ? first + centre
                                                       : first + neighbor;
    } else if (centre == kBad || (centre != kNone && neighbor == kBad)) {
      link.offset[0] = Real(NAN);
      neighbors.report(cloud, centre == kBad ? 0 : slot, query);
    }
    links[at] = link;
  }
};

struct SpaceStartsEvenly {
  int64_t count;
  uint32_t step;
  uint32_t* starts;

  SORUS_INLINE void operator()(int64_t row) const { starts[row] = static_cast<uint32_t>(row) * step; }
};

template <class Backend, class Real>
class Graph {
 public:
  Graph(const Context& context, Flow flow)
      : context_(context),
        flow_(flow),
        positions_(context.input(kPositions)),
        neighbors_(context, kNeighbors, positions_.points),
        buckets_(context, is_sorted() ? static_cast<uint32_t>(keys_into(nullptr).count) : 0, rows()),
        scratch_(context, link_count() + positions_.rows()) {}

  uint32_t rows() const { return is_sorted() ? positions_.rows() : neighbors_.table.rows(); }

  // The links with their offsets along the axes from `first_axis`, which must be 0 in the first call.
  Links<Real> along(uint32_t first_axis) const {
    static_assert(sizeof(Place<Real>) == sizeof(Link<Real>));
    auto* const places = reinterpret_cast<Place<Real>*>(scratch_.data() + link_count());
    const FindPlaces<Real> find_places = {positions_.rows(), positions_.slice(first_axis, kLinkAxes), places};
    const FindLinks<Real> find_links = {link_count(),     neighbors_, flow_,
                                        buckets_.order(), places,     scratch_.data()};
    const uint32_t span = flow_ == Flow::kNeighborsToCentre ? neighbors_.slots() : 1;
    if (is_sorted() && first_axis == 0) {
      Backend::for_each(context_, find_places, keys_into(buckets_.keys()));
      buckets_.sort(context_);
      Backend::for_each(context_, buckets_.find_starts(span), find_links);
    } else {
      const int64_t starts = is_sorted() ? 0 : int64_t{rows()} + 1;
      Backend::for_each(context_, find_places,
                        SpaceStartsEvenly{starts, neighbors_.slots(), buckets_.starts()});
      Backend::for_each(context_, find_links);
    }
    return {rows(),
            static_cast<uint32_t>(link_count()),
            scratch_.data(),
            buckets_.starts(),
            is_sorted() ? buckets_.keys() : nullptr,
            span};
  }

 private:
  bool is_sorted() const { return flow_ != Flow::kNeighborsToQuery; }
  int64_t link_count() const { return neighbors_.table.count(); }
  FindKeys keys_into(uint32_t* keys) const {
    return find_keys(neighbors_, flow_ == Flow::kNeighborsToCentre, keys);
  }

  const Context& context_;
  Flow flow_;
  Table positions_;
  PointIndices neighbors_;
  Buckets<Backend> buckets_;
  Scratch<Link<Real>> scratch_;
};

}  // namespace sorus::points::flex
