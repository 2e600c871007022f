// The operations, as sequences of steps that are the same on both devices.
#pragma once

#include "destinations.hpp"

namespace sorus::sparse {

class PlanScratch {
 public:
  PlanScratch(const Context& context, int64_t entries, int64_t* notes)
      : tiles_(divide_up(entries, Plan::kTile)),
        arena_(context, 2 * Arena::room_for<int64_t>(tiles_ + 1) + Arena::room_for<Pick>(entries)),
        plan_{{arena_.take<int64_t>(tiles_ + 1), tiles_, notes},
              arena_.take<int64_t>(tiles_ + 1),
              arena_.take<Pick>(entries)} {}

  const Plan& operator*() const { return plan_; }

 private:
  using Arena = primitives::Arena;

  int64_t tiles_;
  Arena arena_;
  Plan plan_;
};

template <class Device>
class Algebra {
  using Step = Steps<Device>;
  using Simple = SimpleSteps<Device>;

 public:
  // With `tracks_faults`, a deferred call's results can show that they are spoiled.
  Algebra(const Context& context, RowType type, bool tracks_faults)
      : context_(context),
        type_(type),
        spoiled_(context, tracks_faults && context.is_deferred() ? 1 : 0),
        faults_{context.faults(), spoiled_.data()} {
    if (faults_.spoiled) Simple::clear(context, faults_.spoiled, sizeof(int32_t));
  }

  const Faults& faults() const { return faults_; }

  void check(const Coo& a) const {
    if (a.input != Coo::kChecked) Step::read_keys(context_, a, faults_, {}, 0);
  }

  void coalesce(const Coo& a, Destination& to) const {
    if (a.coalesced) {
      check(a);
      return select(a, nullptr, to);
    }
    primitives::Grouping grouping(context_, a.capacity, largest_key(a));
    const Runs& runs = find_runs(a, grouping, to.notes());
    const Target target = to.open(runs.tally, a.capacity);
    const DenseRows rows(target.values, target.capacity, type_.width);
    Simple::write_run_indices(context_, runs, a.cells, target);  // first, as it needs no scratch to start
    Step::scatter_runs(context_, {.type = type_, .values = a.values, .dense = rows, .by_run = true}, runs);
  }

  // `a` is coalesced.
  void drop_zeros(const Coo& a, Destination& to) const {
    check(a);
    const Scratch<uint8_t> marks(context_, a.capacity);
    Simple::mark_nonzero(context_, a, type_, marks.data());
    select(a, marks.data(), to);
  }

  // `a` itself if it is coalesced, and else its sum in `room`.
  Coo coalesced(const Coo& a, Temporary<Device>& room) const {
    if (a.coalesced) return a;
    coalesce(a, room);
    return room.coo();
  }

  // Adds the operands, or else multiplies them.
  void merge(const Coo& a, const Coo& b, bool unites, Scale alpha, Destination& to) const {
    Temporary<Device> room_for_a(context_, a, type_);
    Temporary<Device> room_for_b(context_, b, type_);
    const Merge merge{coalesced(a, room_for_a), coalesced(b, room_for_b), unites};
    const PlanScratch plan(context_, a.capacity + b.capacity, to.notes());
    Step::plan_merge(context_, merge, faults_, *plan);
    add_up(Device{}, context_, (*plan).tally);
    const Target target =
        to.open((*plan).tally, unites ? a.capacity + b.capacity : smaller(a.capacity, b.capacity));
    Step::combine(context_, {{merge.a, merge.b}, type_, !unites, alpha, *plan, target});
  }

  // With `all_or_nothing`, it waits for the check before it writes.
  void scatter(Coo a, const Scatter& job, bool in_any_order, bool all_or_nothing) const {
    // A GPU adds whole numbers sooner in its cache than by a load and a store, and their order is of no
    // account.
    const bool prefers_atomics =
        std::is_same_v<Device, Gpu> && job.adds && !is_real(type_.dtype) && type_.width == 1;
    const bool accumulates = (a.coalesced ? prefers_atomics : in_any_order) && suits_accumulation(a);
    if (a.coalesced || accumulates) {
      if (all_or_nothing) {
        check(a);
        context_.settle();
        a.input = Coo::kChecked;
      }
      return (accumulates ? Step::accumulate : Step::scatter_entries)(context_, job, a, faults_);
    }
    primitives::Grouping grouping(context_, a.capacity, largest_key(a));
    const Runs& runs = find_runs(a, grouping, nullptr);
    if (all_or_nothing) context_.settle();
    Step::scatter_runs(context_, job, runs);
  }

  void gather(const Tensor& source, const Coo& queries, void* values) const {
    const Scratch<uint64_t> cells(context_, queries.capacity);
    Step::read_keys(context_, queries, faults_, {cells.data(), true}, kNoCell);
    fetch(rows_of(source, queries.cells, true), cells.data(), queries.capacity, values);
  }

  void gather(const Coo& any_source, const Coo& queries, void* values) const {
    Temporary<Device> room(context_, any_source, type_);
    const Coo source = coalesced(any_source, room);
    const Scratch<uint64_t> keys(context_, source.capacity + queries.capacity);
    uint64_t* const cells = keys.data() + source.capacity;
    Step::read_keys(context_, source, faults_, {keys.data(), true}, kNoCell);
    Step::read_keys(context_, queries, {faults_.sink}, {cells, true},
                    kNoCell);  // a bad one spoils itself alone
    Simple::look_up(context_, source, keys.data(), faults_.spoiled, cells, queries.capacity);
    fetch({source.values, source.capacity, words().width}, cells, queries.capacity, values);
  }

  // With `asks_order` it waits, and tells whether each row's indices rise.
  bool validate(const Compressed& indices, bool asks_order) const {
    const Scratch<Screening> found(context_, 1);
    int64_t on_host = 1;
    int64_t* const falls = !asks_order ? nullptr : std::is_same_v<Device, Gpu> ? context_.notes() : &on_host;
    Simple::clear(context_, found.data(), sizeof(Screening));
    Step::screen(context_, indices, found.data());
    Simple::report_first_fault(context_, indices, faults_, found.data(), falls);
    if (!asks_order) return false;
    context_.settle();
    return *falls == 0;
  }

 private:
  // A deferred call goes on after a bad index, whose entry must then fall in no cell.
  uint64_t largest_key(const Coo& a) const {
    return context_.is_deferred() || a.cells.count == 0 ? a.cells.count : a.cells.count - 1;
  }

  const Runs& find_runs(const Coo& a, primitives::Grouping& grouping, int64_t* notes) const {
    Step::read_keys(context_, a, faults_, grouping.keys(), largest_key(a));
    if constexpr (std::is_same_v<Device, Gpu>) {
      return grouping.find_runs(Gpu{}, notes);
    } else {
      return grouping.find_runs(Cpu{});
    }
  }

  void select(const Coo& a, const uint8_t* marks, Destination& to) const {
    const PlanScratch plan(context_, a.capacity, to.notes());
    Step::plan_selection(context_, a, marks, *plan);
    add_up(Device{}, context_, (*plan).tally);
    const Target target = to.open((*plan).tally, a.capacity);
    Step::combine(context_, {{a, a}, type_, false, {}, *plan, target});
  }

  // Sorting repays itself only on a GPU, for many wide rows, of which it makes each cell's a single update.
  bool suits_accumulation(const Coo& a) const {
    constexpr int64_t kNarrowBytes = 128;
    constexpr int64_t kFewElements = 1 << 21;
    return can_accumulate(type_.dtype) && (std::is_same_v<Device, Cpu> || type_.bytes() < kNarrowBytes ||
                                           a.capacity * type_.width <= kFewElements);
  }

  RowType words() const {
    const int parts = type_.dtype.code == kDLComplex ? 2 : 1;
    return {{kDLUInt, static_cast<uint8_t>(type_.dtype.bits / parts), 1}, type_.width * parts};
  }

  void fetch(const DenseRows& source, const uint64_t* cells, int64_t count, void* values) const {
    const uint64_t poison = type_.dtype.code == kDLBool ? 1 : UINT64_MAX;
    if (values) Step::fetch(context_, {words(), source, cells, count, values, poison});
  }

  const Context& context_;
  RowType type_;
  Scratch<int32_t> spoiled_;
  Faults faults_;
};

}  // namespace sorus::sparse
