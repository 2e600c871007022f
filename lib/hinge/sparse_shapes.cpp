#include "hinge/sparse.hpp"

namespace sorus::hinge {

void make_shapes_sparse(const Arguments& arguments, SorusShape* outputs) {
  const Tensor x = arguments.input(kX);
  const int64_t trees = arguments.input(kThresholds).shape()[0];
  for (const Gradient which : kWalkedGradients) {
    if (arguments.flag(kFirstDense + int{which})) continue;
    const int indices = kFirstIndices + int{which};
    if (arguments.needs(which) != arguments.needs(indices)) {
      const SorusArgument* names = arguments.raw().operation->outputs;
      fail(SORUS_ERROR_VALUE, "needs: expected both ", names[which].name, " and ", names[indices].name,
           " or neither, found only one");
    }
    if (!arguments.needs(which)) continue;
    const SorusShape dense = outputs[which];
    const int64_t axes = which == kDx ? dense.ndim : 2;
    const int64_t walks = x.shape()[0] * product(x.shape().subspan(2)) * trees;
    const int64_t bound = smaller(walks, product(extents_of(dense).first(axes)));
    set_shape(outputs[which], dense.dtype, {{&bound, 1}, extents_of(dense).subspan(axes)});
    set_shape(outputs[indices], dtype_of<int64_t>(), {{&axes, 1}, {&bound, 1}});
    outputs[which].dynamic_axis = 0;
    outputs[indices].dynamic_axis = 1;
  }
  constexpr int64_t kGradients = std::size(kWalkedGradients);
  set_shape(outputs[kCounts], dtype_of<int64_t>(), {{&kGradients, 1}});
}

}  // namespace sorus::hinge
