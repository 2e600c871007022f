// What a backend searches: the tree of each cloud, and its queries in the same order.
#pragma once

#include "../table.hpp"
#include "primitives/merge_path.hpp"
#include "tree.hpp"

namespace sorus::points::knn {

// Positions or queries, as the caller stores them.
template <class Real>
struct Clouds {
  Table table;
  IndexArray lengths;  // null if the clouds are not ragged

  SORUS_INLINE bool has_bad_length(uint32_t cloud) const {
    return lengths.data && static_cast<uint64_t>(lengths.stored(cloud)) > table.points;
  }

  SORUS_INLINE uint32_t length(uint32_t cloud) const {
    if (!lengths.data) return table.points;
    return has_bad_length(cloud) ? 0 : static_cast<uint32_t>(lengths.stored(cloud));
  }

  SORUS_INLINE Real coordinate(uint32_t cloud, uint32_t axis, uint32_t point) const {
    return axis < table.channels ? table.reals<Real>()[table.offset(cloud, axis, point)] : 0;
  }

  SORUS_INLINE Point<Real> at(uint32_t cloud, uint32_t point) const {
    return {{coordinate(cloud, 0, point), coordinate(cloud, 1, point), coordinate(cloud, 2, point)}};
  }
};

template <class Real>
struct Search {
  Tree<Real> tree;
  Leaves<Real> queries;
  Clouds<Real> given_queries;
  // Without queries each point comes first by rule, and the search leaves it out.
  bool is_self;
  uint32_t k;
  uint32_t wanted;  // how many the search finds: no more than there are
  // In order, or null if either the points or the queries are not.
  const uint64_t* point_keys;
  const uint64_t* query_keys;
  uint32_t points;  // in a cloud
  PointOutput neighbors;
  Table distances;

  // The leaf in which to start, for the query at this place in the order.
  SORUS_INLINE uint32_t home_of(uint32_t cloud, uint32_t place) const {
    if (is_self) return place / kFan;
    if (!point_keys || !query_keys) return 0;
    const uint64_t key = query_keys[cloud * given_queries.table.points + place];
    const auto starts_earlier = [&](uint32_t leaf) { return point_keys[cloud * points + leaf * kFan] < key; };
    return primitives::partition_point(1U, tree.leaves.per_cloud, starts_earlier) - 1;
  }

  // Writes all k results of a query, given those that the search found.
  SORUS_INLINE void write(uint32_t cloud, uint32_t query, const Candidate<Real>* found) const {
    const bool exists = query < given_queries.length(cloud);
    for (uint32_t slot = 0; slot < k; ++slot) {
      Candidate<Real> result = Candidate<Real>::none();
      if (exists && is_self && slot == 0) {
        result = {query, Candidate<Real>::rank_of(distance_to_itself(cloud, query))};
      } else if (exists && slot - is_self < wanted) {
        result = found[slot - is_self];
      }
      if (neighbors.table) neighbors.store(neighbors.table.offset(cloud, slot, query), result.point);
      if (!distances) continue;
      static_cast<Real*>(distances.data)[distances.offset(cloud, slot, query)] =
          result.point == kNone ? Real(INFINITY) : result.distance();
    }
  }

 private:
  SORUS_INLINE Real distance_to_itself(uint32_t cloud, uint32_t query) const {
    for (uint32_t axis = 0; axis < queries.axes; ++axis) {
      if (!std::isfinite(given_queries.coordinate(cloud, axis, query))) return Real(NAN);
    }
    return 0;
  }
};

}  // namespace sorus::points::knn
