// Where a result whose size depends on the data goes: to the call's outputs, or to scratch for a later step.
#pragma once

#include <optional>

#include "arguments.hpp"
#include "steps.hpp"

namespace sorus::sparse {

class Destination {
 public:
  // Where a tally must leave its total, if the host is to read it.
  virtual int64_t* notes() const { return nullptr; }
  // Makes room for the tally's total, which is at most `bound`.
  virtual Target open(const Tally& tally, int64_t bound) = 0;

 protected:
  ~Destination() = default;
};

// The room that a COO tensor needs in scratch, and its count on the device.
class CooScratch {
 public:
  // `like` gives the cells and the type of the indices.
  CooScratch(const Context& context, const Coo& like, int64_t capacity, int64_t row_bytes)
      : arena_(context,
               room(1, sizeof(int64_t)) + room(capacity, index_bytes(like)) + room(capacity, row_bytes)),
        count(arena_.take<int64_t>(1)),
        target{{arena_.take<char>(capacity * index_bytes(like)), like.indices.wide, like.indices.base},
               capacity,
               arena_.take<char>(capacity * row_bytes),
               capacity},
        coo{.cells = like.cells,
            .indices = {target.indices.data, like.indices.wide, like.indices.base},
            .axis_stride = capacity,
            .entry_stride = 1,
            .values = target.values,
            .capacity = capacity,
            .count = count,
            .coalesced = true} {}

 private:
  static int64_t index_bytes(const Coo& like) {
    return int64_t{like.cells.axes} * (like.indices.wide ? 8 : 4);
  }
  static int64_t room(int64_t items, int64_t bytes) {
    if (__builtin_mul_overflow(items, bytes, &bytes)) throw std::bad_alloc();
    return primitives::Arena::room_for<char>(bytes);
  }

  primitives::Arena arena_;

 public:
  int64_t* count;
  Target target;
  Coo coo;
};

template <class Device>
class Temporary final : public Destination {
 public:
  Temporary(const Context& context, const Coo& like, RowType type)
      : context_(context), like_(like), type_(type) {}

  Target open(const Tally& tally, int64_t bound) override {
    scratch_.emplace(context_, like_, bound, type_.bytes());
    SimpleSteps<Device>::write_count(context_, &tally, bound, nullptr, scratch_->count);
    return scratch_->target;
  }

  const Coo& coo() const { return scratch_.value().coo; }  // NOLINT(bugprone-unchecked-optional-access)

 private:
  const Context& context_;
  const Coo& like_;
  RowType type_;
  std::optional<CooScratch> scratch_;
};

// The three outputs from `first` on: indices, values and count. Each may be exact, a buffer, or left out.
template <class Device>
class Outputs final : public Destination {
 public:
  Outputs(const Context& context, int first, RowType type, const Faults& faults)
      : context_(context), first_(first), type_(type), spoiled_(faults.spoiled) {
    const bool has_buffer = (context.needs(first) || context.needs(first + 1)) && !is_exact();
    if (has_buffer && !context.needs(first + 2)) {
      fail(SORUS_ERROR_VALUE,
           "count: expected this output beside buffers, to tell how much of them is filled");
    }
  }

  bool is_exact() const { return context_.is_unsized(first_) || context_.is_unsized(first_ + 1); }

  int64_t* notes() const override {
    return std::is_same_v<Device, Gpu> && is_exact() ? context_.notes() : nullptr;
  }

  Target open(const Tally& tally, int64_t bound) override {
    write_count(&tally, bound);
    if (is_exact()) {
      context_.settle();
      bound = smaller(bound, tally.settled_total());
    }
    allocate(bound);
    const Tensor values = context_.output(first_ + 1);
    void* const rows =
        values ? values.data() : unwanted_values_.emplace(context_, bound * type_.bytes()).data();
    return target_of(context_, context_.output(first_), rows, bound);
  }

  // For a result that has all of an operand's rows, in their order. It leaves the indices, and does not wait.
  Target open_with_rows(const void* rows, int64_t count) {
    write_count(nullptr, count);
    allocate(count);
    if (const Tensor values = context_.output(first_ + 1))
      SimpleSteps<Device>::copy(context_, values.data(), rows, count * type_.bytes());
    return target_of(context_, context_.output(first_), nullptr, count);
  }

 private:
  void write_count(const Tally* tally, int64_t bound) const {
    if (const Tensor count = context_.output(first_ + 2))
      SimpleSteps<Device>::write_count(context_, tally, bound, spoiled_, count.data<int64_t>());
  }

  void allocate(int64_t count) const {
    for (const int output : {first_, first_ + 1}) {
      if (context_.is_unsized(output)) context_.allocate_output(output, count);
    }
  }

  const Context& context_;
  int first_;
  RowType type_;
  const int32_t* spoiled_;
  std::optional<Scratch<char>> unwanted_values_;
};

// A matrix whose values go to the outputs, and whose indices wait in scratch to be compressed.
template <class Device>
class CompressedOutputs final : public Destination {
 public:
  CompressedOutputs(const Context& context, const Coo& like, RowType type, const Faults& faults)
      : context_(context), outputs_(context, 1, type, faults), indices_(context, like, {type.dtype, 0}) {}

  int64_t* notes() const override { return outputs_.notes(); }

  Target open(const Tally& tally, int64_t bound) override {
    const Target given = outputs_.open(tally, bound);
    Target target = indices_.open(tally, given.capacity);
    target.values = given.values;
    return target;
  }

  void compress() const {
    SimpleSteps<Device>::compress(context_, indices_.coo(), primitives::index_output(context_.output(0)),
                                  primitives::index_output(context_.output(1)));
  }

 private:
  const Context& context_;
  Outputs<Device> outputs_;
  Temporary<Device> indices_;
};

}  // namespace sorus::sparse
