// Thresholds that halve the rows that reach them.
#include <algorithm>
#include <atomic>
#include <optional>
#include <span>

#include "hinge/problem.hpp"
#include "hinge/setup/forest.hpp"

namespace sorus::hinge::setup {
namespace {

// One thread's work space.
class Halver {
 public:
  Halver(const Forest& forest, const Rows& rows) : forest_(forest), rows_(rows), starts_(rows.count) {
    for (int64_t row = 0; row < rows.count; ++row) starts_[row] = rows.start_of(row);
  }

  std::span<int64_t> all_rows() { return starts_; }

  // The gap on either side of the median that splits the finite values more evenly, if they differ at all.
  std::optional<double> threshold_for(std::span<const int64_t> starts, int64_t channel) {
    values_.clear();
    for (const int64_t start : starts) {
      const double value = rows_.value(start, channel);
      if (std::isfinite(value)) values_.push_back(value);
    }
    if (values_.empty()) return std::nullopt;
    const auto middle = values_.begin() + (std::ssize(values_) - 1) / 2;
    std::nth_element(values_.begin(), middle, values_.end());
    const double median = *middle;
    Side below{.nearest = -kInfinity};
    Side above{.nearest = kInfinity};
    for (auto value = values_.begin(); value < middle; ++value) {
      if (*value < median) below = {below.count + 1, std::max(below.nearest, *value)};
    }
    for (auto value = middle; value < values_.end(); ++value) {
      if (*value > median) above = {above.count + 1, std::min(above.nearest, *value)};
    }
    if (below.count > above.count) return forest_.between(below.nearest, median);
    if (above.count > 0) return forest_.between(median, above.nearest);
    return std::nullopt;
  }

 private:
  struct Side {
    int64_t count = 0;
    double nearest;
  };

  const Forest& forest_;
  const Rows& rows_;
  std::vector<int64_t> starts_;
  std::vector<double> values_;
};

class Medians {
 public:
  Medians(const Context& context, Forest& forest, const Rows& rows)
      : context_(context), forest_(forest), rows_(rows), ordinals_(forest.ordinals.indices()) {}

  bool set_trees() {
    context_.parallel_for(forest_.trees, 1, [&](int64_t begin, int64_t end, int) {
      Halver halver(forest_, rows_);
      for (int64_t tree = begin; tree < end && is_sound_; ++tree)
        descend(halver, tree, 0, 1, halver.all_rows());
    });
    return is_sound_;
  }

  // Every node of a fern sees all the rows, so each channel is halved just once.
  bool set_ferns() {
    std::vector<int64_t> channels;
    for (int64_t at = 0; at < forest_.trees * forest_.nodes; ++at) {
      if (!check_ordinal(at)) return false;
      channels.push_back(channel_of(at));
    }
    std::ranges::sort(channels);
    channels.erase(std::unique(channels.begin(), channels.end()), channels.end());
    std::vector<std::optional<double>> thresholds(channels.size());
    context_.parallel_for(std::ssize(channels), 1, [&](int64_t begin, int64_t end, int) {
      Halver halver(forest_, rows_);
      for (int64_t i = begin; i < end; ++i)
        thresholds[i] = halver.threshold_for(halver.all_rows(), channels[i]);
    });
    for (int64_t at = 0; at < forest_.trees * forest_.nodes; ++at) {
      const auto threshold =
          thresholds[std::ranges::lower_bound(channels, channel_of(at)) - channels.begin()];
      if (threshold) forest_.thresholds.set_real(at, *threshold);
    }
    return true;
  }

 private:
  int64_t channel_of(int64_t at) const { return static_cast<int64_t>(ordinals_[at]); }

  bool check_ordinal(int64_t at) {
    if (ordinals_[at] < static_cast<uint64_t>(rows_.channels)) return true;
    context_.faults().report(kOrdinals, {2, {at / forest_.nodes, at % forest_.nodes}}, ordinals_.stored(at),
                             rows_.channels);
    is_sound_ = false;
    return false;
  }

  void descend(Halver& halver, int64_t tree, int level, uint32_t path, std::span<int64_t> starts) {
    if (level == forest_.depth || starts.empty()) return;
    const int64_t at = forest_.node_at(tree, level, path);
    if (!check_ordinal(at)) return;
    const int64_t channel = channel_of(at);
    if (const auto median = halver.threshold_for(starts, channel)) forest_.thresholds.set_real(at, *median);
    const double threshold = forest_.thresholds.real(at);
    const auto right = std::partition(starts.begin(), starts.end(), [&](int64_t start) {
      return !rows_.goes_right(start, channel, threshold);
    });
    descend(halver, tree, level + 1, 2 * path, {starts.begin(), right});
    descend(halver, tree, level + 1, 2 * path + 1, {right, starts.end()});
  }

  const Context& context_;
  Forest& forest_;
  const Rows& rows_;
  IndexArray ordinals_;
  std::atomic<bool> is_sound_ = true;
};

}  // namespace

bool init_medians(const Context& context, Forest& forest, const Rows& rows) {
  if (rows.count == 0) return true;
  Medians medians(context, forest, rows);
  return forest.is_tree ? medians.set_trees() : medians.set_ferns();
}

}  // namespace sorus::hinge::setup
