// Each operation's output shapes, and its kernel for either device.
#pragma once

#include "algebra.hpp"

namespace sorus::sparse {

inline void set_rows(SorusShape& shape, DLDataType dtype, int64_t entries, Extents dense_axes) {
  set_shape(shape, dtype, {{&entries, 1}, dense_axes});
}

// The indices, values and count of a result of at most `bound` entries. `axes` is empty for plain indices.
inline void set_entries(SorusShape* outputs, Extents axes, bool wide, DLDataType dtype, int64_t bound,
                        Extents dense_axes) {
  set_shape(outputs[0], wide ? dtype_of<int64_t>() : dtype_of<int32_t>(), {axes, {&bound, 1}});
  set_rows(outputs[1], dtype, bound, dense_axes);
  set_shape(outputs[2], dtype_of<int64_t>(), {});
  outputs[0].dynamic_axis = outputs[0].ndim - 1;
  outputs[1].dynamic_axis = 0;
}

inline void set_coo(SorusShape* outputs, const Operand& like, bool wide, int64_t bound) {
  const int64_t axes = like.coo.cells.axes;
  set_entries(outputs, {&axes, 1}, wide, like.type.dtype, bound, like.dense_axes());
}

// For a conversion, whose result has the input's type of index.
inline void require_room(const Tensor& indices, int64_t largest) {
  const IndexArray type = indices.indices();
  indices.require_dtype(type.wide || largest <= INT32_MAX - type.base, "int64, as the result counts up to ",
                        largest);
}

struct Coalesce {
  static void infer(const Arguments& arguments, SorusShape* outputs) {
    const Operand a = read_operand(arguments, 0, kShape);
    set_coo(outputs, a, a.coo.indices.wide, a.coo.capacity);
  }

  template <class Device>
  static void run(const Context& context) {
    const Operand a = read_operand(context, 0, kShape);
    const Algebra<Device> algebra(context, a.type, context.needs(2));
    Outputs<Device> outputs(context, 0, a.type, algebra.faults());
    if (!context.flag(kDropZeros)) return algebra.coalesce(a.coo, outputs);
    Temporary<Device> room(context, a.coo, a.type);
    algebra.drop_zeros(algebra.coalesced(a.coo, room), outputs);
  }
};

template <bool kUnites>
struct Binary {
  static void infer(const Arguments& arguments, SorusShape* outputs) {
    const Operand a = read_operand(arguments, 0, kShapeOfA);
    const Operand b = read_operand(arguments, 2, kShapeOfB);
    if (!std::ranges::equal(a.shape, b.shape)) {
      fail(SORUS_ERROR_VALUE, "b_shape: expected the shape of a, ", list_text(a.shape, arguments.raw().flags),
           ", found ", list_text(b.shape, arguments.raw().flags));
    }
    arguments.input(2).require_shape(a.coo.cells.axes == b.coo.cells.axes, "as many sparse axes as a, ",
                                     a.coo.cells.axes);
    arguments.input(3).require_dtype(a.type.dtype == b.type.dtype, "the type of a_values, ", a.type.dtype);
    if (kUnites) read_alpha(arguments, kBinaryAlpha, a.type.dtype);
    const int64_t bound = kUnites ? a.coo.capacity + b.coo.capacity : smaller(a.coo.capacity, b.coo.capacity);
    set_coo(outputs, a, a.coo.indices.wide || b.coo.indices.wide, bound);
  }

  template <class Device>
  static void run(const Context& context) {
    const Operand a = read_operand(context, 0, kShapeOfA);
    const Operand b = read_operand(context, 2, kShapeOfB);
    const Algebra<Device> algebra(context, a.type, context.needs(2));
    Outputs<Device> outputs(context, 0, a.type, algebra.faults());
    const Scale alpha = kUnites ? read_alpha(context, kBinaryAlpha, a.type.dtype) : Scale{};
    if (!kUnites || !context.flag(kBinaryDropZeros))
      return algebra.merge(a.coo, b.coo, kUnites, alpha, outputs);
    Temporary<Device> sum(context, a.coo.indices.wide ? a.coo : b.coo, a.type);
    algebra.merge(a.coo, b.coo, true, alpha, sum);
    algebra.drop_zeros(sum.coo(), outputs);
  }
};

struct AddTo {
  static void infer(const Arguments& arguments, SorusShape* outputs) {
    const Operand a = read_operand(arguments, 1, kShape);
    arguments.input(0).require_like(a.type.dtype, a.shape);
    read_alpha(arguments, kAlpha, a.type.dtype);
    set_shape(outputs[0], a.type.dtype, {a.shape});
  }

  template <class Device>
  static void run(const Context& context) {
    const Operand a = read_operand(context, 1, kShape);
    const Algebra<Device> algebra(context, a.type, false);
    const Tensor dense = context.output(0);
    if (!dense) return algebra.check(a.coo);
    if (dense.count() > 0 && (dense.data() != context.input(0).data())) {
      fail(SORUS_ERROR_VALUE, "output dense: expected the input of that name, which is changed in place");
    }
    const Scatter job{.type = a.type,
                      .values = a.coo.values,
                      .dense = rows_of(dense, a.coo.cells),
                      .adds = true,
                      .alpha = read_alpha(context, kAlpha, a.type.dtype)};
    algebra.scatter(a.coo, job, !context.flag(kDeterministic), !context.is_deferred());
  }
};

struct ToDense {
  static void infer(const Arguments& arguments, SorusShape* outputs) {
    const Operand a = read_operand(arguments, 0, kShape);
    set_shape(outputs[0], a.type.dtype, {a.shape});
  }

  template <class Device>
  static void run(const Context& context) {
    const Operand a = read_operand(context, 0, kShape);
    const Algebra<Device> algebra(context, a.type, false);
    const Tensor dense = context.output(0);
    if (!dense) return algebra.check(a.coo);
    SimpleSteps<Device>::clear(context, dense.data(), dense.count() * size_of(dense.dtype()));
    algebra.scatter(a.coo, {.type = a.type, .values = a.coo.values, .dense = rows_of(dense, a.coo.cells)},
                    false, false);
  }
};

inline void* data_of(const Tensor& output) { return output ? output.data() : nullptr; }

struct Gather {
  static void infer(const Arguments& arguments, SorusShape* outputs) {
    const Tensor source = arguments.input(0);
    const Coo queries = read_indices(arguments, 1, source.shape());
    set_rows(outputs[0], source.dtype(), queries.capacity, source.shape().subspan(queries.cells.axes));
  }

  template <class Device>
  static void run(const Context& context) {
    const Tensor source = context.input(0);
    const Coo queries = read_indices(context, 1, source.shape());
    const RowType type{source.dtype(), product(source.shape().subspan(queries.cells.axes))};
    Algebra<Device>(context, type, false).gather(source, queries, data_of(context.output(0)));
  }
};

struct GatherCoo {
  static void infer(const Arguments& arguments, SorusShape* outputs) {
    const Operand source = read_operand(arguments, 0, kShape);
    const Coo queries = read_indices(arguments, 2, source.shape);
    arguments.input(2).require_shape(queries.cells.axes == source.coo.cells.axes,
                                     "as many sparse axes as the source, ", source.coo.cells.axes);
    set_rows(outputs[0], source.type.dtype, queries.capacity, source.dense_axes());
  }

  template <class Device>
  static void run(const Context& context) {
    const Operand source = read_operand(context, 0, kShape);
    const Coo queries = read_indices(context, 2, source.shape);
    Algebra<Device>(context, source.type, true).gather(source.coo, queries, data_of(context.output(0)));
  }
};

struct ToCsr {
  static void infer(const Arguments& arguments, SorusShape* outputs) {
    const Operand a = read_operand(arguments, 0, kShape);
    const Tensor indices = arguments.input(0);
    indices.require_shape(a.coo.cells.axes == 2, "2 sparse axes");
    require_room(indices, a.coo.capacity);
    const int64_t pointers = smaller(a.shape[arguments.integer(kTargetLayout)], INT64_MAX - 1) + 1;
    set_shape(outputs[0], indices.dtype(), {{&pointers, 1}});
    set_entries(outputs + 1, {}, a.coo.indices.wide, a.type.dtype, a.coo.capacity, a.dense_axes());
  }

  template <class Device>
  static void run(const Context& context) {
    const Operand a = read_operand(context, 0, kShape);
    const Algebra<Device> algebra(context, a.type, context.needs(3));
    const bool by_columns = context.integer(kTargetLayout) == kCsc;
    if (a.coo.coalesced && !by_columns) return compress_in_order(context, algebra, a);
    const Coo matrix = by_columns ? a.coo.transposed() : a.coo;
    CompressedOutputs<Device> outputs(context, matrix, a.type, algebra.faults());
    if (by_columns) require_sortable(context.input(0));
    if (a.coo.coalesced) algebra.check(a.coo);
    algebra.coalesce(matrix, outputs);
    outputs.compress();
  }

  template <class Device>
  static void compress_in_order(const Context& context, const Algebra<Device>& algebra, const Operand& a) {
    Outputs<Device> outputs(context, 1, a.type, algebra.faults());
    const bool is_exact = outputs.is_exact();
    algebra.check(a.coo);
    const Target target = outputs.open_with_rows(a.coo.values, a.coo.capacity);
    SimpleSteps<Device>::compress(context, a.coo, primitives::index_output(context.output(0)),
                                  target.indices);
    if (is_exact) context.settle();  // as every exact result does
  }
};

struct FromCsr {
  static void infer(const Arguments& arguments, SorusShape* outputs) {
    const Compressed matrix = read_matrix(arguments);
    require_room(arguments.input(0), matrix.rows - 1);
    const int64_t axes = 2;
    set_entries(outputs, {&axes, 1}, matrix.plain.wide, arguments.input(2).dtype(), matrix.nnz,
                arguments.integers(kShape).subspan(2));
  }

  template <class Device>
  static void run(const Context& context) {
    const Compressed matrix = read_matrix(context);
    const Tensor values = context.input(2);
    const RowType type{values.dtype(), product(values.shape().subspan(1))};
    const Algebra<Device> algebra(context, type, context.needs(2));
    Outputs<Device> outputs(context, 0, type, algebra.faults());
    // A call that may wait can learn that there is nothing to sort.
    const bool is_sorted = algebra.validate(matrix, outputs.is_exact() && !matrix.by_columns);
    if (is_sorted)
      return SimpleSteps<Device>::expand(context, matrix, outputs.open_with_rows(values.data(), matrix.nnz));

    Coo like{};
    like.cells = {2, static_cast<uint64_t>(matrix.rows) * matrix.columns, {matrix.rows, matrix.columns}};
    like.indices = matrix.plain;
    CooScratch expanded(context, like, matrix.nnz, 0);
    SimpleSteps<Device>::expand(context, matrix, expanded.target);
    expanded.coo.values = values.data();
    expanded.coo.count = nullptr;
    expanded.coo.coalesced = false;
    algebra.coalesce(matrix.by_columns ? expanded.coo.transposed() : expanded.coo, outputs);
  }
};

struct Validate {
  static void infer(const Arguments& arguments, SorusShape* /*outputs*/) { read_batches(arguments); }

  template <class Device>
  static void run(const Context& context) {
    Algebra<Device>(context, {}, false).validate(read_batches(context), false);
  }
};

}  // namespace sorus::sparse
