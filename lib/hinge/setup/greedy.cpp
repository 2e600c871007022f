// Growing each tree as a random forest does (Breiman, Machine Learning 45, 2001), with no bootstrap.
#include <algorithm>
#include <optional>
#include <tuple>

#include "hinge/setup/forest.hpp"
#include "hinge/setup/gini.hpp"

namespace sorus::hinge::setup {
namespace {

constexpr size_t kMostRowsTried = 1000;

// SplitMix64 (Steele, Lea and Flood, 2014). The standard distributions differ from one library to the next.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  // Swaps one of the items from `place` on into that place, and returns it.
  template <class Items>
  auto draw(Items& items, size_t place) {
    std::swap(items[place], items[place + next() % (items.size() - place)]);
    return items[place];
  }

 private:
  uint64_t state_;
};

struct Split {
  int64_t channel;
  double threshold;
  double gain;
};

// Grows one tree, from a generator of its own.
class Grower {
 public:
  Grower(Forest& forest, const Rows& rows, IndexArray labels, int64_t tree, uint64_t seed)
      : forest_(forest),
        rows_(rows),
        tree_(tree),
        random_(Random(Random(seed).next() + tree).next()),
        examples_(rows.count),
        channels_(rows.channels) {
    for (int64_t row = 0; row < rows.count; ++row)
      examples_[row] = {rows.start_of(row), labels.stored(row), 0};
    std::iota(channels_.begin(), channels_.end(), 0);
  }

  void grow() {
    const std::optional<Split> root = find_split(examples_);
    if (!root) fail(SORUS_ERROR_VALUE, "x: expected a channel with two different finite values, found none");
    if (forest_.is_tree) return grow_tree(0, 1, *root, examples_);
    grow_fern(*root);
  }

 private:
  // A node with nothing to split repeats its parent's test. That margin is never the nearest, since the
  // shallower wins a tie, so the tree acts as if it ended there.
  void grow_tree(int level, uint32_t path, const Split& split, std::span<Example> examples) {
    write(level, path, split);
    if (level + 1 == forest_.depth) return;
    const auto right = std::partition(examples.begin(), examples.end(),
                                      [&](const Example& example) { return !goes_right(example, split); });
    const std::span<Example> sides[] = {{examples.begin(), right}, {right, examples.end()}};
    for (const uint32_t turn : {0U, 1U}) {
      const std::optional<Split> next = find_split(sides[turn]);
      grow_tree(level + 1, 2 * path + turn, next.value_or(split),
                sides[turn].first(next ? sides[turn].size() : 0));
    }
  }

  void grow_fern(Split split) {
    std::span<Example> examples = examples_;
    write(0, 1, split);
    for (int level = 1; level < forest_.depth; ++level) {
      for (Example& example : examples) example.group = 2 * example.group + goes_right(example, split);
      const std::optional<Split> next = find_split(examples);
      if (!next) examples = {};
      split = next.value_or(split);
      write(level, 1, split);
    }
  }

  bool goes_right(const Example& example, const Split& split) const {
    return rows_.goes_right(example.start, split.channel, split.threshold);
  }

  void write(int level, uint32_t path, const Split& split) {
    const int64_t at = forest_.node_at(tree_, level, path);
    forest_.thresholds.set_real(at, split.threshold);
    forest_.ordinals.set_index(at, split.channel);
  }

  // A sample can miss a rare class or value, so only all the rows can show that there is no split.
  std::optional<Split> find_split(std::span<Example> examples) {
    if (examples.size() > kMostRowsTried) {
      for (size_t place = 0; place < kMostRowsTried; ++place) random_.draw(examples, place);
      if (const auto split = best_split(examples.first(kMostRowsTried))) return split;
    }
    return best_split(examples);
  }

  // Tries the square root of the number of channels, and more for as long as none of them varies.
  std::optional<Split> best_split(std::span<Example> examples) {
    std::ranges::sort(examples, {},
                      [](const Example& each) { return std::tie(each.group, each.label, each.start); });
    sweep_.assign(examples);
    if (sweep_.is_pure()) return std::nullopt;
    const auto fewest = static_cast<size_t>(std::sqrt(channels_.size()));
    std::optional<Split> best;
    for (size_t tried = 0; tried < channels_.size() && (tried < fewest || !best); ++tried) {
      try_channel(examples, random_.draw(channels_, tried), best);
    }
    return best;
  }

  void try_channel(std::span<const Example> examples, int64_t channel, std::optional<Split>& best) {
    column_.resize(examples.size());
    for (size_t i = 0; i < examples.size(); ++i) {
      const double value = rows_.value(examples[i].start, channel);
      column_[i] = {std::isnan(value) ? -kInfinity : value, i};  // both go left of any threshold
    }
    std::ranges::sort(column_);
    sweep_.restart();
    for (size_t i = 0; i + 1 < column_.size(); ++i) {
      sweep_.move_left(column_[i].second);
      const double low = column_[i].first;
      const double high = column_[i + 1].first;
      if (low == high || std::isinf(low) || std::isinf(high)) continue;
      if (!best || sweep_.gain() > best->gain) best = {channel, forest_.between(low, high), sweep_.gain()};
    }
  }

  Forest& forest_;
  const Rows& rows_;
  int64_t tree_;
  Random random_;
  std::vector<Example> examples_;
  std::vector<int64_t> channels_;
  std::vector<std::pair<double, size_t>> column_;
  GiniSweep sweep_;
};

void require_two_classes(IndexArray labels, int64_t count) {
  for (int64_t row = 1; row < count; ++row) {
    if (labels.stored(row) != labels.stored(0)) return;
  }
  fail(SORUS_ERROR_VALUE, "labels: expected at least two classes, found ", smaller<int64_t>(count, 1));
}

}  // namespace

void init_greedy(const Context& context, Forest& forest, const Rows& rows, IndexArray labels, uint64_t seed) {
  require_two_classes(labels, rows.count);
  context.parallel_for(forest.trees, 1, [&](int64_t begin, int64_t end, int) {
    for (int64_t tree = begin; tree < end; ++tree) Grower(forest, rows, labels, tree, seed).grow();
  });
}

}  // namespace sorus::hinge::setup
