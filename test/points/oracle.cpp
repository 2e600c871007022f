#include "points/oracle.hpp"

#include <algorithm>
#include <sstream>
#include <tuple>

namespace sorus::test::points {
namespace {

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Calls visit(cloud, query, centre, neighbor) on each edge that is not skipped.
template <class Visit>
void for_each_edge(const Sizes& sizes, const Values& neighbors, const Visit& visit) {
  for (int64_t cloud = 0; cloud < sizes.clouds; ++cloud) {
    const double* const of_cloud = neighbors.data() + cloud * sizes.neighbors * sizes.queries;
    for (int64_t query = 0; query < sizes.queries; ++query) {
      for (int64_t slot = 0; slot < sizes.neighbors && of_cloud[query] >= 0; ++slot) {
        const auto neighbor = static_cast<int64_t>(of_cloud[slot * sizes.queries + query]);
        if (neighbor >= 0) visit(cloud, query, static_cast<int64_t>(of_cloud[query]), neighbor);
      }
    }
  }
}

// The most edges that have one point at an end.
int64_t busiest(const Sizes& sizes, const Values& neighbors) {
  std::vector<int64_t> counts(sizes.clouds * sizes.points + 1);
  for_each_edge(sizes, neighbors, [&](int64_t cloud, int64_t, int64_t centre, int64_t neighbor) {
    ++counts[cloud * sizes.points + centre];
    ++counts[cloud * sizes.points + neighbor];
  });
  return std::ranges::max(counts);
}

// Wider than float64, whose own rounding would add up over the repeated terms of a hub.
class WideSums {
 public:
  explicit WideSums(const Shape& shape) : sums_(count_of(shape)) {}

  void add(int64_t index, double term, double magnitude) {
    sums_[index].first += term;
    sums_[index].second += magnitude;
  }
  void add(int64_t index, double term) { add(index, term, std::abs(term)); }

  [[nodiscard]] Expected expected(int64_t terms) const {
    Expected result(std::ssize(sums_), terms);
    for (int64_t i = 0; i < std::ssize(sums_); ++i)
      result.add(i, static_cast<double>(sums_[i].first), sums_[i].second);
    return result;
  }

 private:
  std::vector<std::pair<long double, double>> sums_;
};

template <class Real>
double squared_distance(const Search& search, int64_t cloud, int64_t query, int64_t point) {
  const Values& queries = search.query_count < 0 ? search.positions : search.queries;
  const int64_t count = search.query_count < 0 ? search.shape[2] : search.query_count;
  Real sum = 0;
  for (int64_t line = cloud * search.shape[1]; line < (cloud + 1) * search.shape[1]; ++line) {
    const Real difference =
        Real(queries[line * count + query]) - Real(search.positions[line * search.shape[2] + point]);
    sum = std::fma(difference, difference, sum);
  }
  return sum;
}

}  // namespace

Values draw(Random& random, DLDataType type, int64_t count) {
  Values values(count);
  for (double& value : values)
    value = random.signed_fraction(type.bits == 16 ? 7 : type.bits == 32 ? 23 : 52);
  return values;
}

Values plus(Values values, double offset) {
  for (double& value : values) value += offset;
  return values;
}

bool same(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return same(x, y); });
}

std::string Sizes::name() const {
  std::ostringstream text;
  text << "B " << clouds << ", N " << points << ", Q " << queries << ", K " << neighbors << ", Din " << inputs
       << ", Dout " << outputs << ", P " << axes << ", wiring " << static_cast<int>(wiring);
  return text.str();
}

Values draw_neighbors(Random& random, const Sizes& sizes) {
  Values neighbors(count_of(sizes.neighbor_shape()), -1);
  for (double& neighbor : neighbors) {
    if (sizes.points == 0 || (sizes.wiring != Wiring::kRandom && random.below(8) == 0)) continue;
    const bool is_hub = sizes.wiring == Wiring::kHubs && random.below(8) > 0;
    neighbor = static_cast<double>(is_hub ? random.below(3) * 7 % sizes.points : random.below(sizes.points));
  }
  return neighbors;
}

Layer::Layer(const Sizes& layer_sizes, bool conv, DLDataType data, DLDataType parameters, uint64_t seed)
    : sizes(layer_sizes), is_conv(conv) {
  Random random(seed);
  const auto shapes = gradient_shapes();
  features = draw(random, data, count_of(shapes[0]));
  theta = draw(random, parameters, count_of(shapes[1]));
  bias = draw(random, parameters, count_of(shapes[2]));
  // Far from the origin, where multiplying before subtracting would lose the offsets.
  positions = plus(draw(random, parameters, count_of(shapes[3])), parameters.bits == 16 ? 0 : 4096);
  positions = decode(parameters, encode(parameters, positions));
  neighbors = draw_neighbors(random, sizes);
  grad = draw(random, data, count_of(out_shape()));
}

std::array<Shape, 4> Layer::gradient_shapes() const {
  return {Shape{sizes.clouds, sizes.inputs, sizes.points}, Shape{sizes.axes, sizes.inputs, sizes.outputs},
          Shape{sizes.inputs, sizes.outputs}, Shape{sizes.clouds, sizes.axes, sizes.points}};
}

LayerAnswer solve(const Layer& layer) {
  const Sizes& sizes = layer.sizes;
  const auto shapes = layer.gradient_shapes();
  const int64_t matrix = sizes.inputs * sizes.outputs;
  const int64_t edges = count_of(sizes.neighbor_shape());
  const int64_t terms =
      busiest(sizes, layer.neighbors) + (sizes.axes + 1) * std::max(sizes.inputs, sizes.outputs);
  WideSums out(layer.out_shape());
  WideSums dfeatures(shapes[0]);
  WideSums dtheta(shapes[1]);
  WideSums dbias(shapes[2]);
  WideSums dpositions(shapes[3]);
  const int64_t out_points = layer.out_shape()[2];
  for_each_edge(sizes, layer.neighbors, [&](int64_t cloud, int64_t query, int64_t centre, int64_t neighbor) {
    for (int64_t i = 0; i < sizes.inputs; ++i) {
      for (int64_t o = 0; o < sizes.outputs; ++o) {
        const int64_t from = (cloud * sizes.inputs + i) * sizes.points + (layer.is_conv ? neighbor : centre);
        const int64_t to = (cloud * sizes.outputs + o) * out_points + (layer.is_conv ? query : neighbor);
        const double both = layer.features[from] * layer.grad[to];
        double weight = layer.bias[i * sizes.outputs + o];
        double magnitude = std::abs(weight);
        dbias.add(i * sizes.outputs + o, both);
        for (int64_t axis = 0; axis < sizes.axes; ++axis) {
          const int64_t line = (cloud * sizes.axes + axis) * sizes.points;
          const double offset = layer.positions[line + neighbor] - layer.positions[line + centre];
          const int64_t at = axis * matrix + i * sizes.outputs + o;
          weight += layer.theta[at] * offset;
          magnitude += std::abs(layer.theta[at] * offset);
          dtheta.add(at, both * offset);
          dpositions.add(line + neighbor, both * layer.theta[at]);
          dpositions.add(line + centre, -both * layer.theta[at]);
        }
        out.add(to, weight * layer.features[from], magnitude * std::abs(layer.features[from]));
        dfeatures.add(from, weight * layer.grad[to], magnitude * std::abs(layer.grad[to]));
      }
    }
  });
  return {
      out.expected(terms),
      {dfeatures.expected(terms), dtheta.expected(edges), dbias.expected(edges), dpositions.expected(terms)}};
}

Chosen pool(const Sizes& sizes, const Values& features, const Values& neighbors) {
  const int64_t count = sizes.clouds * sizes.inputs * sizes.queries;
  Chosen chosen = {Values(count, 0), Values(count, -1)};
  for_each_edge(sizes, neighbors, [&](int64_t cloud, int64_t query, int64_t, int64_t neighbor) {
    for (int64_t line = cloud * sizes.inputs; line < (cloud + 1) * sizes.inputs; ++line) {
      const double value = features[line * sizes.points + neighbor];
      const int64_t at = line * sizes.queries + query;
      if (std::isnan(chosen.values[at])) continue;
      if (chosen.points[at] < 0 || value > chosen.values[at] || std::isnan(value)) {
        chosen.values[at] = value;
        chosen.points[at] = static_cast<double>(neighbor);
      }
    }
  });
  return chosen;
}

std::string nearest_mismatch(const Search& search, bool in_float64, const Chosen& found, int64_t step) {
  const int64_t queries = search.result_shape()[2];
  if (std::ssize(found.points) != count_of(search.result_shape())) return "the results have the wrong size";
  const bool is_self = search.query_count < 0;
  const auto distance_of = in_float64 ? squared_distance<double> : squared_distance<float>;
  // Class (itself, a number, NaN), distance and point.
  std::vector<std::tuple<int, double, int64_t>> ranked;
  for (int64_t row = 0; row < search.shape[0] * queries; row += step) {
    const int64_t cloud = row / queries;
    const int64_t query = row % queries;
    const auto length =
        search.lengths.empty() ? search.shape[2] : static_cast<int64_t>(search.lengths[cloud]);
    ranked.clear();
    for (int64_t point = 0; point < length && (!is_self || query < length); ++point) {
      const double distance = distance_of(search, cloud, query, point);
      const int rank = is_self && point == query ? 0 : std::isnan(distance) ? 2 : 1;
      ranked.emplace_back(rank, std::isnan(distance) ? 0 : distance, point);
    }
    std::ranges::partial_sort(ranked, ranked.begin() + std::min(search.k, std::ssize(ranked)));
    for (int64_t slot = 0; slot < search.k; ++slot) {
      const int64_t point = slot < std::ssize(ranked) ? std::get<2>(ranked[slot]) : -1;
      const double distance = point < 0 ? INFINITY : distance_of(search, cloud, query, point);
      const int64_t at = (cloud * search.k + slot) * queries + query;
      if (found.points[at] == static_cast<double>(point) && same(found.values[at], distance)) continue;
      std::ostringstream report;
      report.precision(17);
      report << "[" << cloud << ", " << slot << ", " << query << "]: expected " << point << " at " << distance
             << ", found " << found.points[at] << " at " << found.values[at];
      return report.str();
    }
  }
  return "";
}

}  // namespace sorus::test::points
