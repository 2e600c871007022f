// The Gini impurity of rows that a threshold sweeps from its right to its left.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace sorus::hinge::setup {

// The rows of a group have taken the same turns so far. Those at a tree's node are one group; a fern's node
// splits every group at once.
struct Example {
  int64_t start;
  int64_t label;
  uint32_t group;
};

class GiniSweep {
 public:
  // The examples must be sorted by group and label.
  void assign(std::span<const Example> examples) {
    places_.clear();
    all_groups_.clear();
    all_cells_.clear();
    for (size_t i = 0; i < examples.size(); ++i) {
      const bool starts_group = i == 0 || examples[i].group != examples[i - 1].group;
      if (starts_group) all_groups_.emplace_back();
      if (starts_group || examples[i].label != examples[i - 1].label) all_cells_.emplace_back();
      all_groups_.back().right.add(all_cells_.back().right);
      places_.push_back({all_groups_.size() - 1, all_cells_.size() - 1});
    }
  }

  // Whether no group mixes classes.
  bool is_pure() const { return all_cells_.size() == all_groups_.size(); }

  void restart() {
    groups_ = all_groups_;
    cells_ = all_cells_;
    gain_ = 0;
  }

  void move_left(size_t example) {
    Sides<Tally>& group = groups_[places_[example].group];
    Sides<double>& cell = cells_[places_[example].cell];
    const double before = group.left.purity() + group.right.purity();
    group.right.remove(cell.right);
    group.left.add(cell.left);
    gain_ += group.left.purity() + group.right.purity() - before;
  }

  // The fall in impurity, times the number of rows.
  double gain() const { return gain_; }

 private:
  // Rows whose impurity is 1 - squares / rows^2, where `squares` sums each class's count squared.
  struct Tally {
    double rows = 0;
    double squares = 0;

    double purity() const { return rows > 0 ? squares / rows : 0; }
    void add(double& class_count) {
      ++rows;
      squares += 2 * class_count++ + 1;
    }
    void remove(double& class_count) {
      --rows;
      squares -= 2 * --class_count + 1;
    }
  };

  template <class T>
  struct Sides {
    T left{};
    T right{};
  };

  // A cell is one class in one group.
  struct Place {
    size_t group;
    size_t cell;
  };

  std::vector<Place> places_;
  std::vector<Sides<Tally>> all_groups_, groups_;
  std::vector<Sides<double>> all_cells_, cells_;
  double gain_ = 0;
};

}  // namespace sorus::hinge::setup
